package replay_test

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/cmdline"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/tracer"
)

func trace(r *workertest.Rig, client *control.Client, id string) *tracer.Flow {
	r.T.Helper()
	flow, err := tracer.Trace(r.T.Context(), client, replay.ID(id))
	require.NoError(r.T, err)
	return flow
}

// chain lists the hops of a flow that has no branch.
func chain(t *testing.T, flow *tracer.Flow) (hops []*tracer.Hop) {
	for next := flow.Roots; len(next) > 0; next = next[0].Children {
		require.Len(t, next, 1)
		hops = append(hops, next[0])
	}
	return hops
}

func TestATraceFromAnyIDShowsTheWholeFlowAndItsStall(t *testing.T) {
	t.Parallel()
	const id = " place\x00\xff'42"
	rig := workertest.Embedded(t)
	stalled, client := replaytest.Stall(rig, id), replaytest.Client(rig)

	flow := trace(rig, client, id)
	hops := chain(t, flow)
	require.Len(t, hops, 3)
	assert.Equal(t, []replay.ID{id, replay.ID(stalled.Paid.ID), replay.ID(stalled.Lost.ID)}, []replay.ID{hops[0].ID, hops[1].ID, hops[2].ID})
	assert.Equal(t, "take-payment", hops[1].Handlings[0].Handler)
	assert.True(t, hops[2].Post.Sent)
	require.Len(t, flow.Stalls(), 1)
	assert.Equal(t, tracer.StopMissed, hops[2].Stops[0].Kind)
	assert.Equal(t, "reprise replay --service="+rig.Name("payment")+" --message-id="+stalled.Lost.ID+" --for="+rig.Name("shipping"), hops[2].Stops[0].Remedy.Command)
	for _, other := range []string{stalled.Paid.ID, stalled.Lost.ID, strings.ToUpper(stalled.Lost.ID)} {
		assert.Equal(t, flow.Roots, trace(rig, client, other).Roots)
	}
	assert.Empty(t, trace(rig, client, "unheard-of").Roots)
	for _, result := range rig.ReadAll(protocol.ResultsTopic(rig.ControlTopic())) {
		assert.NotContains(t, string(result.Body), "order-42", "neither key nor body")
	}

	_, err := client.Run(t.Context(), replay.Command{Type: replay.TypeReplay, Service: rig.Name("payment"), MessageIDs: []string{stalled.Lost.ID}}, func(replay.Result) {})
	require.NoError(t, err)
	rig.AwaitCommitted("shipping", stalled.Lost.Topic, 2)
	flow = trace(rig, client, id)
	assert.Empty(t, flow.Stalls())
	assert.Equal(t, tracer.StopUnread, chain(t, flow)[3].Stops[0].Kind)
}

func TestAReaderThatDoesNotAnswerIsNamed(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	replaytest.Stall(rig, "place-1").Shipper.Stop()
	client := impatient(rig, time.Second)
	var flow *tracer.Flow
	rig.Await("the others have answered in time", func() bool {
		flow, _ = tracer.Trace(t.Context(), client, "place-1")
		return flow != nil && len(flow.Asked) == 2
	})
	assert.Equal(t, []string{rig.Name("shipping")}, flow.Silent)
	require.Len(t, flow.Stalls(), 1)
	assert.Equal(t, tracer.StopSilent, flow.Stalls()[0].Kind)
}

func TestATraceTellsTheKindsOfStopApart(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	in, tiny := rig.Topic("in", 1), rig.Topic("tiny", 1, map[string]string{"max.message.bytes": "1000"})
	unrecorded, typed := rig.Topic("unrecorded", 1), rig.Topic("typed", 1)
	handle := func(ctx context.Context, req *dispatcher.Request[[]byte]) error {
		switch string(req.Body) {
		case "fail":
			return errors.New("the bank is closed")
		case "hang":
			select {
			case <-t.Context().Done():
			case <-ctx.Done():
			}
		}
		return nil
	}
	w := rig.StartWith(rig.Config("shop", "RETRY_BACKOFF=1h", "MAX_RETRY_BACKOFF=1h"),
		dispatcher.Handle("take", in, handle), dispatcher.Handle("skim", unrecorded, handle, dispatcher.WithoutInbox()),
		dispatcher.Handle("typed", typed.WithType("Known"), handle, dispatcher.MaxAttempts(1)))
	client := replaytest.Client(rig, "shop")
	large := noise(4000)

	for _, test := range []struct {
		draft          message.Draft
		kind           tracer.StopKind
		detail, action string
	}{
		{in.New("a", []byte("fail")), tracer.StopFailing, "the bank is closed", ""},
		{in.New("a", []byte("waits for its key")), tracer.StopBehind, "so it may yet", "replay"},
		{in.New("b", []byte("hang")), tracer.StopClaimed, "has not finished", ""},
		{typed.WithType("Known").New("", []byte("fail")), tracer.StopDead, "the bank is closed", "redrive"},
		{typed.WithType("Strange").New("", nil), tracer.StopDead, "Strange", "redrive"},
		{tiny.New("", large), tracer.StopParked, "MESSAGE_TOO_LARGE", "release"},
		{message.Topic[[]byte]("absent").New("", nil), tracer.StopUnsent, "topic absent does not exist", ""},
		{unrecorded.New("", nil), tracer.StopUntraced, "keeps no inbox entry", ""},
	} {
		ids, err := w.Store().Deposit(t.Context(), test.draft)
		require.NoError(t, err)
		var stop tracer.Stop
		rig.Await("the trace shows "+string(test.kind), func() bool {
			stops := trace(rig, client, ids[0].String()).Roots[0].Stops
			i := slices.IndexFunc(stops, func(stop tracer.Stop) bool {
				return stop.Kind == test.kind && strings.Contains(stop.Detail, test.detail)
			})
			if i >= 0 {
				stop = stops[i]
			}
			return i >= 0
		})
		if assert.Equal(t, test.action != "", stop.Remedy != nil, test.kind) && stop.Remedy != nil {
			assert.Equal(t, test.action, stop.Remedy.Action)
		}
	}
}

func TestAMessageThatItsReaderMayHaveForgottenIsNotCalledMissed(t *testing.T) {
	s := openShop(t, 1)
	s.Lose(s.out.Name())
	s.StartWith(s.Config("reader", "RETENTION=1s"),
		dispatcher.Handle("read", s.out, func(context.Context, *dispatcher.Request[[]byte]) error { return nil }))
	flow := trace(s.Rig, replaytest.Client(s.Rig, "reader"), s.ids[0])
	assert.Empty(t, flow.Stalls())
	assert.Contains(t, flow.Roots[0].Stops[0].Detail, "forgets messages this old")
}

func TestAHugeFlowIsCutShortAndSaysSo(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	in, out := rig.Topic("in", 1), rig.Topic("out", 1)
	rig.Start("fan", dispatcher.Handle("fan", in, func(_ context.Context, req *dispatcher.Request[[]byte]) error {
		return req.Post(slices.Repeat([]message.Draft{out.New("", nil)}, 600)...)
	}))
	root := strings.Repeat("\x01", 2000) // each post names it, so their answer would take megabytes
	rig.Produce(workertest.Record(in.Name(), root, "", ""))
	last := rig.Consume(out.Name(), 600)[599].ID

	flow := trace(rig, replaytest.Client(rig, "fan"), last)
	assert.True(t, flow.Truncated)
	require.Len(t, flow.Roots, 1)
	assert.True(t, slices.ContainsFunc(flow.Roots[0].Children, func(hop *tracer.Hop) bool { return string(hop.ID) == last }))
	for _, result := range rig.ReadAll(protocol.ResultsTopic(rig.ControlTopic())) {
		assert.Less(t, len(result.Body), 600<<10)
	}
}

func TestAnIDPassesThroughAShellUnharmed(t *testing.T) {
	shell := testenv.Tool(t, "sh")
	for _, id := range []replay.ID{"plain", "it's", "$(echo no) `echo no` $HOME", "a b;c|d&e>f", "*", "~", "line\nend", "\x00\xff", `"quoted"`, `back\slash`, "#"} {
		word, err := exec.CommandContext(t.Context(), shell, "-c", "printf %s "+cmdline.Quote(id.String())).Output()
		require.NoError(t, err)
		read, err := replay.ParseID(string(word))
		require.NoError(t, err)
		assert.Equal(t, id, read)
	}
}
