package audit_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/control/peer"
	"github.com/reprise/reprise/internal/testenv/faults"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
)

func TestALossIsReportedExactlyAndLastsThroughRestartsUntilItIsRepaired(t *testing.T) {
	p := newPair(t)
	p.startDepot(nil)
	all := p.post(10)
	p.AwaitCommitted("depot", p.orders.Name(), 10)
	lost := p.loseOrders(peer.MaxPagePosts + 300)
	all = slices.Concat(all, lost, p.post(10))
	p.awaitAudit(last(all))
	require.Equal(t, lost, p.missing())
	loss := p.status().Losses[0]
	assert.Equal(t, lost[:5], texts(loss.FirstIDs))
	assert.Empty(t, p.ReadAll(wire.RedriveTopic(p.Name("depot"))), "the default only reports")

	// The next leader has the loss, and reads nothing of the poster's again.
	p.depot.Stop()
	var reads atomic.Int64
	p.shopStore.Set(faults.On(func(call faults.Call) error { reads.Add(int64(call.Size)); return call.Do() }, "Posts"))
	p.startDepot(nil)
	next := p.post(1)
	p.awaitAudit(next[0])
	assert.Equal(t, len(lost), p.lost())
	assert.Less(t, reads.Load(), int64(100))

	window := replay.Command{From: replay.Time{Time: loss.From}, To: replay.Time{Time: loss.To}, Repair: true, DryRun: true}
	report := p.audit(window)
	assert.Equal(t, [2]int{len(lost), len(lost)}, [2]int{report.Missing, report.Repaired})
	assert.Len(t, p.runs(), 21)

	window.DryRun = false
	report = p.audit(window)
	assert.Equal(t, [2]int{0, len(lost)}, [2]int{report.Missing, report.Repaired})
	assert.Equal(t, append(all, next...), p.runs())
	assert.Empty(t, p.status().Losses)
}

func TestALossClearsWhenItsMessagesArriveByAReplay(t *testing.T) {
	p := newPair(t)
	lost := p.loseOrders(6)
	p.awaitAudit(last(lost))
	_, err := p.client.Run(t.Context(), replay.Command{Type: replay.TypeReplay, Service: p.Name("shop"), MessageIDs: lost[:4]}, nil)
	require.NoError(t, err)
	p.Await("four have arrived", func() bool { return p.lost() == 2 })
	assert.Equal(t, lost[4:], p.missing())
}

func TestAnAcceptedLossIsNotRaisedOrRepairedAgain(t *testing.T) {
	p := newPair(t)
	var kept []string
	var between time.Time
	accepted := p.lose(func() []string {
		ids := p.post(4)
		between = time.Now().Add(time.Millisecond)
		time.Sleep(3 * time.Millisecond)
		kept = p.post(3)
		return ids
	}, nil)
	p.awaitAudit(last(kept))
	report := p.audit(replay.Command{To: replay.Time{Time: between}, Accept: true, Reason: "test orders"})
	assert.Equal(t, &replay.AuditReport{Accepted: len(accepted)}, report)
	assert.Equal(t, kept, p.missing())

	p.depot.Stop()
	p.startDepot([]string{"AUDIT=repair"})
	p.Await("the rest is repaired", func() bool { return p.lost() == 0 })
	assert.Equal(t, &replay.AuditReport{Received: 3, Accepted: 4}, p.audit(replay.Command{Repair: true}))
	assert.Equal(t, kept, p.runs())

	jobs, err := p.client.Jobs(t.Context(), p.Name("depot"))
	require.NoError(t, err)
	require.Len(t, jobs.Jobs, 2)
	first := jobs.Jobs[1]
	assert.Equal(t, [2]string{"test orders", "audit"}, [2]string{first.Result.Reason, string(first.Command.Type)})
	assert.True(t, first.Command.Accept && first.Command.To.Equal(between) && first.Result.Audit.Accepted == 4)
}

func TestWithTheAuditOffOnlyAJobLooks(t *testing.T) {
	p := newPair(t)
	lost := p.loseOrders(3, "AUDIT=off")
	assert.Equal(t, 3, p.audit(replay.Command{DryRun: true}).Missing)
	assert.Empty(t, p.status().Losses)
	assert.Empty(t, p.status().AuditedBefore)
	assert.Equal(t, 3, p.audit(replay.Command{}).Missing)
	assert.Equal(t, lost, p.missing())
}

func TestAMessageThatWasFailingWhenItsRecordWentIsLost(t *testing.T) {
	p := newPair(t)
	p.startDepot(nil, dispatcher.Handle("store", p.orders, func(context.Context, *dispatcher.Request[[]byte]) error { return io.EOF }))
	lost := p.post(1)
	p.AwaitLog("a handler failed")
	p.depot.Stop()
	p.Lose(p.orders.Name())
	p.startDepot([]string{"AUDIT=repair"})
	p.Await("it is handled", func() bool { return slices.Equal(lost, p.runs()) })
}

func TestAPostThatIsCommittedLongAfterItsIDWasMadeIsAuditedToo(t *testing.T) {
	p := newPair(t)
	p.startDepot(nil)
	store := p.shop.Store()
	lost, err := store.DepositWith(t.Context(), []message.Draft{p.orders.New("a", nil)}, func(rows []boxes.OutboxRow) error {
		p.awaitAudit(p.post(1)[0]) // the transaction stays open while the audit passes its id
		p.depot.Stop()
		return store.Driver().Commit(t.Context(), []boxes.Change{{Posts: rows}})[0]
	})
	require.NoError(t, err)
	p.awaitSent()
	p.Lose(p.orders.Name())
	p.startDepot(nil)
	p.Await("the loss is found", func() bool { return p.lost() > 0 })
	assert.Equal(t, texts(lost), p.missing())
}

func TestARepairWaitsForAPosterThatIsDown(t *testing.T) {
	p := newPair(t)
	lost := p.loseOrders(8)
	p.awaitAudit(last(lost))
	p.depot.Stop()
	p.shop.Stop()
	p.startDepot([]string{"AUDIT=repair"})
	p.Await("the status says why", func() bool { return strings.Contains(p.status().Losses[0].RepairError, "does not answer") })
	p.startShop()
	p.Await("they are handled", func() bool { return p.lost() == 0 })
	assert.Equal(t, lost, p.runs())
}

func TestAnIdleAuditWritesNothingAndReadsNoPostOrEntry(t *testing.T) {
	p := newPair(t)
	p.startDepot(nil)
	p.awaitAudit(last(p.post(5)))
	var sweeps, work atomic.Int64
	count := func(call faults.Call) error {
		if call.Method == "Queued" {
			sweeps.Add(1)
		} else if slices.Contains([]string{"Posts", "Entries", "Commit", "Update"}, call.Method) {
			work.Add(1)
		}
		return call.Do()
	}
	// Under load the posts may have been late, which has them audited once more.
	p.shopStore.Set(count)
	p.depotStore.Set(count)
	pass := func() { // about three of the audit's intervals
		until := sweeps.Load() + 160
		p.Await("some time has passed", func() bool { return sweeps.Load() >= until })
	}
	pass()
	stored, err := p.depot.Store().Items(t.Context(), "audit")
	require.NoError(t, err)
	require.Len(t, stored, 1)
	work.Store(0)
	pass()
	assert.Zero(t, work.Load())
	after, err := p.depot.Store().Items(t.Context(), "audit")
	require.NoError(t, err)
	assert.Equal(t, stored, after)
}

func TestAReplayForOneServiceReachesNoOtherAndWalksForward(t *testing.T) {
	p := newPair(t)
	shipped := p.Topic("shipped", 1)
	ship := dispatcher.Handle("store", p.orders, func(ctx context.Context, request *dispatcher.Request[[]byte]) error {
		return errors.Join(p.record(ctx, request), request.Post(shipped.New("", request.Body)))
	})
	p.startDepot(nil, ship)
	handled := p.post(3)
	p.AwaitCommitted("depot", p.orders.Name(), 3)
	lost := p.lose(func() []string { return p.post(2) }, nil, ship)
	p.send(p.Topic("unread", 1).New("a", nil))

	result, err := p.client.Run(t.Context(), replay.Command{
		Type: replay.TypeReplay, Service: p.Name("shop"), For: p.Name("depot"), From: replay.Time{Time: time.Now().Add(-time.Hour)},
	}, nil)
	require.NoError(t, err)
	assert.True(t, result.Complete() && result.Resent == 5, "%+v", result)
	resent := slices.DeleteFunc(p.Consume(shipped.Name(), 3+3+2), func(msg message.Message) bool { return msg.Replay.ID == "" })
	assert.Len(t, resent, 3, "what it had handled, it resends")
	assert.Equal(t, append(handled, lost...), p.runs())
	assert.Empty(t, p.ReadAll(p.orders.Name()))
}

func TestANoticeFromTheFutureHidesNoLaterLoss(t *testing.T) {
	p := newPair(t)
	p.startDepot(nil)
	first := p.post(1)
	p.awaitAudit(first[0])
	checked := p.status().AuditedBefore[p.Name("shop")]
	p.Await("the notice is taken", func() bool {
		p.Produce(&kgo.Record{Topic: peer.Topic(p.ControlTopic()), Key: []byte("*"), Value: fmt.Appendf(nil,
			`{"type":"notice","from":%q,"notice":{"topics":[%q],"before":"ffffffff-ffff-7fff-bfff-ffffffffffff"}}`, p.Name("shop"), p.orders.Name())})
		return p.status().AuditedBefore[p.Name("shop")].After(checked)
	})
	lost := p.loseOrders(5)
	p.awaitAudit(last(lost))
	assert.Equal(t, lost, p.missing())
}

func TestARepairCountsWhatItSentAndWhatIsStillMissing(t *testing.T) {
	p := newPair(t)
	lost := p.loseOrders(100)
	p.awaitAudit(last(lost))
	p.run(replay.Command{Type: replay.TypeErase, Service: p.Name("shop"), KeyDigest: replay.KeyDigest([]byte("key-1"))})
	preview := p.audit(replay.Command{Repair: true, DryRun: true})
	assert.Equal(t, [2]int{100, 80}, [2]int{preview.Missing, preview.Repaired}, "an erased post cannot be sent")

	p.Command(fmt.Sprintf(`{"type":"audit","service":%q,"id":"slow","from":"2020-01-01T00:00:00Z","repair":true,"rate":2}`, p.Name("depot")))
	p.Await("some are repaired", func() bool { return len(p.runs()) >= 3 })
	_, err := p.client.Run(t.Context(), replay.Command{Type: replay.TypeCancel, Service: p.Name("depot"), Job: "slow"}, nil)
	require.NoError(t, err)
	results := p.Results()
	cancelled := results[slices.IndexFunc(results, func(result replay.Result) bool { return result.ID == "slow" && result.State == replay.Cancelled })].Audit
	assert.GreaterOrEqual(t, cancelled.Repaired, 2)
	assert.GreaterOrEqual(t, cancelled.Missing, 20)

	report := p.audit(replay.Command{Repair: true})
	assert.Equal(t, 20, report.Missing)
	assert.Contains(t, report.Losses[0].RepairError, "not_found=20")
	assert.Len(t, p.runs(), 80)
}
