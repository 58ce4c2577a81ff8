package replay_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/deadletter"
)

func forward(in, out message.TopicOf[[]byte]) dispatcher.Part {
	return dispatcher.Handle("forward", in, func(_ context.Context, req *dispatcher.Request[[]byte]) error {
		return req.Post(out.New(string(req.Message.Key), req.Body))
	})
}

func (s *shop) deleteOut() {
	_, err := s.Admin().DeleteTopic(s.T.Context(), s.out.Name())
	require.NoError(s.T, err)
}

func TestARefusedResendIsReportedAsParkedAndSoIsItsRelease(t *testing.T) {
	s := openShop(t, 0)
	body := make([]byte, 200_000)
	_, _ = rand.Read(body)
	_, err := s.worker.Store().Deposit(t.Context(), s.out.New("k", body))
	require.NoError(t, err)
	s.Consume(s.out.Name(), 1)
	replaytest.Deposit(s.Rig, s.worker.Store(), s.out, 1)
	s.deleteOut()
	s.Topic("out", 1, map[string]string{"max.message.bytes": "100000"})

	result := s.replay(s.everything("r", 0))
	assert.Equal(t, replay.Report{Matched: 2, Resent: 1, LeftOut: map[string]int{"parked": 1}}, result.Report)
	assert.False(t, result.Complete())
	summary, err := deadletter.Release(t.Context(), s.client, deadletter.Request{Filter: deadletter.Filter{Service: s.name}})
	require.NoError(t, err)
	assert.Equal(t, deadletter.Summary{Matched: 1}, summary)
	assert.Len(t, s.resent("r"), 1)
}

func TestAReplayToAMissingTopicEndsAndSaysSo(t *testing.T) {
	s := openShop(t, 600)
	s.deleteOut()
	command := s.everything("", 0)
	for _, command.DryRun = range []bool{false, true} {
		result := s.replay(command)
		assert.Equal(t, replay.Done, result.State)
		assert.Equal(t, map[string]int{"topic_unavailable": 600}, result.LeftOut)
		assert.Zero(t, result.Resent)
	}
}

func TestAReplayKeepsEachKeysOrderWhenTheBrokerFailsSomeRequests(t *testing.T) {
	const n, keys = 300, 10
	for _, by := range []string{"window", "id", "header"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			r := workertest.Embedded(t)
			// The low limit makes several batches of one call, of which the broker fails some.
			in, out := r.Topic("in", 1), r.Topic("out", 1, map[string]string{"max.message.bytes": "4000"})
			r.Start("s", forward(in, out))
			inputs := func(headers ...string) (records []*kgo.Record) {
				for i := range n {
					records = append(records, workertest.Record(in.Name(), strconv.Itoa(i), fmt.Sprint("k", i%keys), strconv.Itoa(i), headers...))
				}
				return records
			}
			r.Produce(inputs()...)
			r.AwaitCommitted("s", in.Name(), n)
			command := replay.Command{Type: replay.TypeReplay, Service: r.Name("s"), Topics: []string{out.Name()}}
			for _, msg := range r.ReadAll(out.Name()) {
				if by == "id" {
					command.MessageIDs = append(command.MessageIDs, msg.ID)
				}
			}
			r.Lose(out.Name())
			// A refused batch goes again one record at a time, and the first of those fails too.
			var requests atomic.Int64
			produce := []kmsg.Key{kmsg.Produce}
			r.Fake.Fault(kfake.Fault{Keys: produce, Topic: out.Name(), Err: kerr.RecordListTooLarge, Count: 1})
			r.Fake.Fault(kfake.Fault{Keys: produce, Topic: out.Name(), Err: kerr.UnknownServerError, Count: 3,
				When: func(kmsg.Request) bool { return requests.Add(1)%4 == 2 }})

			if by == "header" {
				r.Produce(inputs(wire.HeaderReplay, "r")...)
			} else {
				result, err := replaytest.Client(r, "s").Run(t.Context(), command, func(replay.Result) {})
				require.NoError(t, err)
				assert.Equal(t, n, result.Resent)
			}
			var firstSeen map[string][]int
			r.Await("all have arrived", func() bool {
				seen := make(map[int]bool)
				firstSeen = make(map[string][]int)
				for _, msg := range r.ReadAll(out.Name()) {
					if i, _ := strconv.Atoi(string(msg.Body)); !seen[i] {
						seen[i], firstSeen[string(msg.Key)] = true, append(firstSeen[string(msg.Key)], i)
					}
				}
				return len(seen) == n
			})
			for key, order := range firstSeen {
				assert.True(t, slices.IsSorted(order), "%s: %v", key, order)
			}
		})
	}
}

func TestAJobThatWaitsForTheBrokerCanBeCancelled(t *testing.T) {
	s := openShop(t, 10)
	fault := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.out.Name(), Err: kerr.NotEnoughReplicas, Count: -1})
	command := s.everything("stuck", 0)
	value, err := json.Marshal(command)
	require.NoError(t, err)
	s.Command(string(value))
	s.Await("the job is sending", func() bool { return fault.Hits() > 0 })
	_, err = s.client.Run(t.Context(), replay.Command{Type: replay.TypeCancel, Service: s.name, Job: "stuck"}, nil)
	require.NoError(t, err)

	result := s.replay(command)
	assert.Equal(t, replay.Cancelled, result.State)
	assert.Equal(t, replay.Report{Matched: 10, LeftOut: map[string]int{"not_acknowledged": 10}}, result.Report)
}

func TestAReplayEndsAndBlocksNoKeyOnABrokerThatCannotDescribeConfigs(t *testing.T) {
	t.Parallel()
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.DescribeConfigs), -1)
	r := workertest.Embedded(t, kfake.MaxVersions(versions))
	in, out := r.Topic("in", 1), r.Topic("out", 1)
	for _, own := range []string{"control", "control.results", "s.dead", "s.redrive"} {
		r.Topic(own, 1)
	}
	r.Start("s", forward(in, out))
	r.Produce(workertest.Record(in.Name(), "m", "k", "first"),
		workertest.Record(in.Name(), "m", "k", "first", wire.HeaderReplay, "by-header"),
		workertest.Record(in.Name(), "next", "k", "next"))
	r.AwaitCommitted("s", in.Name(), 3)
	r.AwaitLog("cleanup_policy_hidden=1")

	client, command := replaytest.Client(r, "s"), replay.Command{Type: replay.TypeReplay, Service: r.Name("s"), CausationIDs: []string{"m"}}
	result, err := client.Run(t.Context(), command, func(replay.Result) {})
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"cleanup_policy_hidden": 1}, result.LeftOut)
	command.Force = true
	result, err = client.Run(t.Context(), command, func(replay.Result) {})
	require.NoError(t, err)
	assert.True(t, result.Complete())
}

func TestAReplayWhoseCascadeReturnsToItsServiceCountsAllAsResent(t *testing.T) {
	t.Parallel()
	r := workertest.Embedded(t)
	ping, pong := r.Topic("ping", 1), r.Topic("pong", 1)
	w := r.Start("s", forward(ping, pong))
	_, err := w.Store().Deposit(t.Context(), ping.New("k", []byte("x")))
	require.NoError(t, err)
	r.AwaitCommitted("s", ping.Name(), 1)
	// A copy under the job's replay id stands for its cascade, and so surely comes before the job reads the post.
	r.Produce(workertest.Record(ping.Name(), r.ReadAll(ping.Name())[0].ID, "k", "x", wire.HeaderReplay, "loop"))
	r.Consume(pong.Name(), 2)

	command := replay.Command{Type: replay.TypeReplay, Service: r.Name("s"), ID: "loop", Topics: []string{ping.Name(), pong.Name()}}
	result, err := replaytest.Client(r, "s").Run(t.Context(), command, func(replay.Result) {})
	require.NoError(t, err)
	assert.Equal(t, replay.Report{Matched: 2, Resent: 2}, result.Report)
}

func TestWhatAReaderHasForgottenIsCountedAsTooOldAndStillSentForOtherReaders(t *testing.T) {
	s := openShop(t, 1)
	ignore := dispatcher.Handle("read", s.out, func(context.Context, *dispatcher.Request[[]byte]) error { return nil })
	s.StartWith(s.Config("forgets", "RETENTION=1s"), ignore)
	s.Start("remembers", ignore)
	s.client = replaytest.Client(s.Rig, "shop", "forgets", "remembers")
	s.Await("the post is too old", func() bool { return time.Since(timeOf(t, s.ids[0]).Time) > time.Second })

	command := s.everything("r", 0)
	for _, command.DryRun = range []bool{true, false} {
		result := s.replay(command)
		counts, err := json.Marshal(result.Report)
		require.NoError(t, err)
		assert.JSONEq(t, `{"matched": 1, "resent": 0, "left_out": {"older_than_retention": 1}, "sent_too_old": 1}`, string(counts))
		assert.False(t, result.Complete())
	}
	assert.Equal(t, s.ids, s.resent("r"))

	command.ReaderRetention = map[string]float64{s.out.Name(): 7}
	assert.True(t, s.replay(command).Repeat, "other readers do not make it another command")
	command = s.everything("forced", 0)
	command.Force = true
	assert.Equal(t, replay.Report{Matched: 1, Resent: 1}, s.replay(command).Report)
}

func TestOneKeysDepositsAndReplayShareRequests(t *testing.T) {
	const n = 400
	s := openShop(t, 0)
	var requests atomic.Int64
	s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.out.Name(), Err: kerr.UnknownServerError, Count: -1,
		When: func(kmsg.Request) bool { requests.Add(1); return false }})
	var bodies []string
	for range n / 100 {
		var drafts []message.Draft
		for range 100 {
			bodies = append(bodies, strconv.Itoa(len(bodies)))
			drafts = append(drafts, s.out.New("hot", []byte(bodies[len(bodies)-1])))
		}
		_, err := s.worker.Store().Deposit(t.Context(), drafts...)
		require.NoError(t, err)
	}
	s.Consume(s.out.Name(), n)
	assert.Less(t, requests.Swap(0), int64(n/10), "requests for the deposits")
	assert.Equal(t, n, s.replay(s.everything("r", 0)).Resent)
	assert.Less(t, requests.Load(), int64(n/10), "requests for the replay")

	var sent []string
	for _, msg := range s.ReadAll(s.out.Name()) {
		sent = append(sent, string(msg.Body))
	}
	assert.Equal(t, slices.Concat(bodies, bodies), sent)
}

func TestARefusalAmongOneKeysDepositsParksThatOneAndKeepsTheOthersInOrder(t *testing.T) {
	s := openShop(t, 0)
	small := s.Topic("small", 1, map[string]string{"max.message.bytes": "100000"})
	var drafts []message.Draft
	var want, sent []string
	for i := range 20 {
		want, drafts = append(want, strconv.Itoa(i)), append(drafts, small.New("hot", []byte(strconv.Itoa(i))))
	}
	large := make([]byte, 200_000)
	_, _ = rand.Read(large)
	_, err := s.worker.Store().Deposit(t.Context(), slices.Insert(drafts, 10, small.New("hot", large))...)
	require.NoError(t, err)
	replaytest.Deposit(s.Rig, s.worker.Store(), s.out, 1)

	for _, msg := range s.ReadAll(small.Name()) {
		sent = append(sent, string(msg.Body))
	}
	assert.Equal(t, want, sent)
	backlog, err := s.worker.Store().Backlog(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, backlog.Parked)
}
