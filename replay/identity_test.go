package replay_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/engine/inbox"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/deadletter"
	"github.com/reprise/reprise/replay/tracer"
)

type bytesHandler = func(context.Context, *dispatcher.Request[[]byte]) error

func forwardTo(out message.TopicOf[[]byte]) bytesHandler {
	return func(_ context.Context, req *dispatcher.Request[[]byte]) error {
		return req.Post(out.New("key", req.Body))
	}
}

func acceptAll(context.Context, *dispatcher.Request[[]byte]) error { return nil }

func TestAReplayResendsNoPostOfAnotherMessageWithItsID(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	in, other, unrecorded, out := rig.Topic("in", 1), rig.Topic("other", 1), rig.Topic("unrecorded", 1), rig.Topic("out", 1)
	w := rig.Start("shop", dispatcher.Handle("in", in, forwardTo(out)), dispatcher.Handle("other", other, forwardTo(out)),
		dispatcher.Handle("unrecorded", unrecorded, forwardTo(out), dispatcher.WithoutInbox()))
	rig.Produce(
		workertest.Record(in.Name(), "1", "key", "A", "ce_source", "/a"), workertest.Record(in.Name(), "1", "key", "A", "ce_source", "/b"),
		workertest.Record(other.Name(), "1", "key", "A", "ce_source", "/a"), workertest.Record(unrecorded.Name(), "1", "key", "A", "ce_source", "/a"),
	)
	rig.Consume(out.Name(), 4)
	rig.Produce(workertest.Record(in.Name(), "1", "key", "A", "ce_source", "/b", wire.HeaderReplay, "again"))
	rig.AwaitCommitted("shop", in.Name(), 3)
	rig.Await("the replay is sent", func() bool {
		backlog, err := w.Store().Backlog(t.Context())
		require.NoError(t, err)
		return backlog.Outstanding == 0
	})

	entries, err := w.Store().Entries(t.Context(), "1")
	require.NoError(t, err)
	fromB := entries[slices.IndexFunc(entries, func(entry inbox.Entry) bool { return entry.Source == "/b" })]
	resent := rig.ReadAll(out.Name())[4:]
	require.Len(t, resent, 1)
	assert.Equal(t, fromB.Posts[0].String(), resent[0].ID)
}

func TestATraceKeepsApartMessagesThatShareAnID(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	in, out := rig.Topic("in", 1), rig.Topic("out", 1)
	rig.Start("shop", dispatcher.Handle("take", in, forwardTo(out)))
	rig.Produce(workertest.Record(in.Name(), "1", "key", "A", "ce_source", "/a"), workertest.Record(in.Name(), "1", "key", "B", "ce_source", "/b"))
	posts, client := rig.Consume(out.Name(), 2), replaytest.Client(rig, "shop")

	assert.Len(t, trace(rig, client, "1").Roots, 2)
	for i, source := range []replay.ID{"/a", "/b"} {
		hops := chain(t, trace(rig, client, posts[i].ID))
		require.Len(t, hops, 2)
		require.Len(t, hops[0].Handlings, 1)
		assert.Equal(t, source, hops[0].Handlings[0].Source)
		assert.EqualValues(t, posts[i].ID, hops[1].ID)
	}
}

func TestALostMessageIsNotHiddenByAnotherTopicsMessageWithItsID(t *testing.T) {
	s := openShop(t, 1)
	s.Lose(s.out.Name())
	other := s.Topic("other", 1)
	s.Start("reader", dispatcher.Handle("out", s.out, acceptAll), dispatcher.Handle("other", other, acceptAll))
	s.Produce(workertest.Record(other.Name(), s.ids[0], "key", "an answer that reuses the id"))
	s.AwaitCommitted("reader", other.Name(), 1)
	stalls := trace(s.Rig, replaytest.Client(s.Rig, "reader"), s.ids[0]).Stalls()
	require.Len(t, stalls, 1)
	assert.Equal(t, tracer.StopMissed, stalls[0].Kind)
}

func TestATypeThatAReaderIgnoresIsNoStall(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	events := rig.Topic("events", 1)
	placed, paid := events.WithType("Placed"), events.WithType("Paid")
	rig.Start("order", dispatcher.Handle("pay", placed, forwardTo(paid)), dispatcher.IgnoreOthers(events.Name()))
	rig.Produce(workertest.Record(events.Name(), "place-1", "key", "", "ce_type", "Placed"))
	rig.AwaitCommitted("order", events.Name(), 2)
	flow := trace(rig, replaytest.Client(rig, "order"), "place-1")
	assert.Empty(t, flow.Stalls())
	assert.Contains(t, chain(t, flow)[1].Stops[0].Detail, "no answering service handles this type")

	rig.Lose(events.Name())
	rig.Start("shipping", dispatcher.Handle("ship", paid, acceptAll), dispatcher.IgnoreOthers(events.Name()))
	stalls := trace(rig, replaytest.Client(rig, "shipping"), "place-1").Stalls()
	require.Len(t, stalls, 1, "a type that is handled can still be missed")
	assert.Contains(t, stalls[0].Detail, "shipping")
}

// emptyOutbox is a store whose posts have all been deleted.
type emptyOutbox struct{ boxes.Driver }

func (emptyOutbox) Posts(context.Context, []boxes.PostID) ([]boxes.OutboxRow, error) { return nil, nil }

func TestATraceSaysThatAPostIsMissingFromItsOutboxAndFollowsIt(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	in, out := rig.Topic("in", 1), rig.Topic("out", 1)
	first := rig.Start("shop", dispatcher.Handle("take", in, forwardTo(out)))
	rig.Start("reader", dispatcher.Handle("read", out, acceptAll))
	rig.Produce(workertest.Record(in.Name(), "1", "key", ""))
	rig.AwaitCommitted("shop", in.Name(), 1)
	rig.AwaitCommitted("reader", out.Name(), 1)
	first.Stop()
	config := rig.Config("shop")
	config.Open = func(ctx context.Context, location boxes.Location) (boxes.Driver, error) {
		driver, err := rig.Open(ctx, location)
		return emptyOutbox{driver}, err
	}
	rig.StartWith(config)

	hops := chain(t, trace(rig, replaytest.Client(rig, "shop", "reader"), "1"))
	require.Len(t, hops, 2)
	assert.Contains(t, hops[1].Stops[0].Detail, "missing from that outbox")
	assert.Equal(t, "read", hops[1].Handlings[0].Handler)
}

func TestADeadLetterIsNotHiddenByAnotherMessageWithItsID(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	orders, refunds := rig.Topic("orders", 1), rig.Topic("refunds", 1)
	rig.Start("shop", dispatcher.Handle("order", orders, acceptAll), dispatcher.Handle("refund", refunds.WithType("Refund"), acceptAll))
	rig.Produce(
		workertest.Record(orders.Name(), "42", "key", "{}"), workertest.Record(refunds.Name(), "42", "key", "{}", "ce_type", "RefundV2"),
		workertest.Record(refunds.Name(), "43", "key", "{}", "ce_type", "Refund"), workertest.Record(refunds.Name(), "43", "key", "{}", "ce_type", "RefundV2"),
	)
	rig.AwaitCommitted("shop", orders.Name(), 1)
	rig.AwaitCommitted("shop", refunds.Name(), 3)
	summary, err := deadletter.Redrive(t.Context(), replaytest.Client(rig, "shop"), deadletter.Request{Filter: deadletter.Filter{Service: rig.Name("shop")}, DryRun: true})
	require.NoError(t, err)
	assert.Equal(t, 2, summary.Matched)
}

func TestAMessageThatFailsAgainInAReplayIsListedAndRedrivenOnce(t *testing.T) {
	m := openFailing(t, "not yet")
	m.Produce(
		workertest.Record(m.Fragile.Topic, "1", "key", "A", "ce_source", "/a"), workertest.Record(m.Fragile.Topic, "1", "key", "B", "ce_source", "/b"),
		workertest.Record(m.Fragile.Topic, "1", "key", "A", "ce_source", "/a", wire.HeaderReplay, "again"),
	)
	m.AwaitCommitted("fragile", m.Fragile.Topic, 3)
	require.Equal(t, []string{"1 open", "1 open"}, m.list(m.all))

	assert.Equal(t, 2, m.redrive(deadletter.Request{Filter: m.all}).Sent)
	m.AwaitCommitted("fragile", m.all.Service+".redrive", 2)
	assert.Equal(t, []string{"1 superseded", "1 redriven", "1 redriven", "1 open", "1 open"}, m.list(deadletter.Filter{Service: m.all.Service, Closed: true}))
}

func TestEachRemedyOfATraceRedrivesItsOwnMessageAlone(t *testing.T) {
	m := openFailing(t, "not yet")
	topic := m.Fragile.Topic
	m.Produce(
		workertest.Record(topic, "1", "key", "A", "ce_source", "/a"), workertest.Record(topic, "1", "key", "A", "ce_source", "/b"),
		workertest.Record(topic, "1", "key", "a conflict", "ce_source", "/a"),
	)
	m.AwaitCommitted("fragile", topic, 3)
	m.Fixed.Store(true)

	roots := trace(m.Rig, m.client, "1").Roots
	require.Len(t, roots, 3)
	for _, root := range roots {
		remedy := root.Stops[0].Remedy
		assert.Contains(t, remedy.Command, " --ref="+remedy.Ref)
		filter := deadletter.Filter{Service: remedy.Service, IDs: []replay.ID{remedy.ID}, Ref: remedy.Ref}
		require.Equal(t, 1, m.redrive(deadletter.Request{Filter: filter}).Sent)
		handled := <-m.Handled
		assert.EqualValues(t, root.Source, handled.Source)
		assert.Equal(t, root.Handlings[0].Fingerprint, handled.Fingerprint)
	}
}

func TestATraceOffersNoRemedyForALetterThatIsGone(t *testing.T) {
	m := openFailing(t, "not yet")
	m.Produce(workertest.Record(m.Fragile.Topic, "1", "key", "A", "ce_source", "/a"))
	m.AwaitCommitted("fragile", m.Fragile.Topic, 1)
	m.Lose(m.all.Service + ".dead")
	m.Produce(workertest.Record(m.Fragile.Topic, "1", "key", "A", "ce_source", "/b"))
	m.AwaitCommitted("fragile", m.Fragile.Topic, 2)

	stalls := trace(m.Rig, m.client, "1").Stalls()
	require.Len(t, stalls, 2)
	gone := slices.DeleteFunc(stalls, func(stop tracer.Stop) bool { return stop.Remedy != nil })
	require.Len(t, gone, 1)
	assert.Contains(t, gone[0].Detail, "its dead letter was not found")
}

func TestAReplayByCausationNamesTheIDsThatSeveralMessagesShare(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	in, out := rig.Topic("in", 1), rig.Topic("out", 1)
	rig.Start("shop", dispatcher.Handle("take", in, forwardTo(out)))
	rig.Produce(
		workertest.Record(in.Name(), "shared", "key", "A", "ce_source", "/a"), workertest.Record(in.Name(), "shared", "key", "B", "ce_source", "/b"),
		workertest.Record(in.Name(), "single", "key", "C"),
	)
	rig.AwaitCommitted("shop", in.Name(), 3)
	command := replay.Command{Type: replay.TypeReplay, Service: rig.Name("shop"), CausationIDs: []string{"shared", "single"}, DryRun: true}
	result, err := replaytest.Client(rig, "shop").Run(t.Context(), command, func(replay.Result) {})
	require.NoError(t, err)
	assert.Equal(t, 3, result.Resent)
	assert.Equal(t, 1, result.SharedCausations)
	assert.Equal(t, []replay.ID{"shared"}, result.SharedCausationIDs)
}

func TestATraceDoesNotResendAPostForAnotherMessageWithItsID(t *testing.T) {
	s := openShop(t, 1)
	other := s.Topic("other", 1)
	reader := s.Start("reader", dispatcher.Handle("other", other, func(context.Context, *dispatcher.Request[[]byte]) error { return assert.AnError }))
	_, err := reader.Dispatcher().Dispatch(t.Context(), other.New("key", nil), dispatcher.Identity{ID: s.ids[0]})
	require.ErrorIs(t, err, assert.AnError)
	stalls := trace(s.Rig, replaytest.Client(s.Rig, "reader"), s.ids[0]).Stalls()
	require.Len(t, stalls, 1)
	assert.Equal(t, tracer.StopFailing, stalls[0].Kind)
	assert.Nil(t, stalls[0].Remedy)
}
