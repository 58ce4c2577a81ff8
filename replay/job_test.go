package replay_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/control/server"
	"github.com/reprise/reprise/internal/engine"
	"github.com/reprise/reprise/internal/engine/sender"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
)

func timeOf(t *testing.T, id string) replay.Time {
	post, err := boxes.ParsePostID(id)
	require.NoError(t, err)
	return replay.Time{Time: post.Time()}
}

func TestSelectorsCombineWithAnd(t *testing.T) {
	s := openShop(t, 0)
	other := s.Topic("other", 1)
	var ids []string
	for range 3 {
		ids = append(ids, replaytest.Deposit(s.Rig, s.worker.Store(), s.out, 1)...)
		last := timeOf(t, replaytest.Deposit(s.Rig, s.worker.Store(), other, 1)[0])
		s.Await("the clock has moved on", func() bool { return time.Since(last.Time) > time.Millisecond })
	}
	topics := []string{s.out.Name()}
	for id, test := range map[string]struct {
		command replay.Command
		want    []string
	}{
		"topic":     {replay.Command{Topics: topics}, ids},
		"half-open": {replay.Command{Topics: topics, From: timeOf(t, ids[1]), To: timeOf(t, ids[2])}, ids[1:2]},
		"by id":     {replay.Command{MessageIDs: []string{strings.ToUpper(ids[2]), ids[0], ids[0]}}, []string{ids[0], ids[2]}},
		"id, time":  {replay.Command{MessageIDs: ids, From: timeOf(t, ids[1])}, ids[1:]},
		"id, topic": {replay.Command{MessageIDs: ids, Topics: []string{other.Name()}}, nil},
	} {
		test.command.ID = id
		result := s.replay(test.command)
		assert.Equal(t, test.want, s.resent(id), id)
		assert.Equal(t, len(test.want), result.Resent, id)
		assert.Equal(t, test.want == nil, result.State == replay.Skipped, id)
	}
	assert.Len(t, s.ReadAll(other.Name()), 3)

	result := s.replay(replay.Command{MessageIDs: []string{ids[0], "no-uuid", boxes.NewPostID().String()}})
	assert.Equal(t, map[string]int{"not_found": 2}, result.LeftOut)
	assert.False(t, result.Complete())
}

func TestACausationOfAnyBytesIsReplayedFromAListOfAnyLength(t *testing.T) {
	t.Parallel()
	const id = "place\x00\xff 42"
	rig := workertest.Embedded(t)
	stalled := replaytest.Stall(rig, id)
	causations := []string{id}
	for i := range 300 {
		causations = append(causations, fmt.Sprintf("%01000d", i))
	}
	var jobs []string
	result, err := replaytest.Client(rig).Run(t.Context(), replay.Command{Type: replay.TypeReplay, Service: rig.Name("order"), ID: "many", CausationIDs: causations},
		func(progress replay.Result) { jobs = append(jobs, progress.ID) })
	require.NoError(t, err)

	assert.Equal(t, []string{"many.1", "many.2"}, slices.Compact(jobs))
	assert.Equal(t, replay.Done, result.State)
	assert.Equal(t, replay.Report{Matched: 1, Resent: 1}, result.Report)
	assert.Equal(t, 300, result.UnknownCausations)
	rig.Consume(stalled.Shipping.To.Name(), 1)
	assert.Equal(t, [3]int64{1, 1, 1}, stalled.Runs())
}

func TestACompactedTopicIsLeftOutUnlessForced(t *testing.T) {
	s := openShop(t, 0)
	prices := s.Topic("prices", 1, map[string]string{"cleanup.policy": "compact"})
	_, err := s.worker.Store().Deposit(t.Context(), prices.New("tea", []byte("3")))
	require.NoError(t, err)
	s.Consume(prices.Name(), 1)

	command := replay.Command{Topics: []string{prices.Name()}}
	assert.Equal(t, replay.Report{Matched: 1, LeftOut: map[string]int{"compacted_topic": 1}}, s.replay(command).Report)
	command.Force = true
	assert.Equal(t, replay.Report{Matched: 1, Resent: 1}, s.replay(command).Report)
}

func TestWhatIsOlderThanTheRetentionIsLeftOutUnlessForced(t *testing.T) {
	s := openShop(t, 1) // stored with no retention, so that it cannot expire under the test
	s.worker.Stop()
	s.StartWith(s.Config("shop", "RETENTION=1s"))
	s.Await("the post is too old", func() bool { return time.Since(timeOf(t, s.ids[0]).Time) > time.Second })
	command := s.everything("", 0)
	assert.Equal(t, map[string]int{"older_than_retention": 1}, s.replay(command).LeftOut)
	command.Force = true
	assert.Equal(t, 1, s.replay(command).Resent)
}

func TestAJobKeepsItsRateAndReportsProgress(t *testing.T) {
	s := openShop(t, 110)
	var scanned []int
	began := time.Now()
	result, err := s.client.Run(t.Context(), s.everything("paced", 50), func(progress replay.Result) { scanned = append(scanned, progress.Scanned) })
	require.NoError(t, err)
	assert.GreaterOrEqual(t, time.Since(began), 2*time.Second, "no load can make a job faster")
	assert.Equal(t, 110, result.Resent)
	assert.True(t, slices.IsSorted(scanned))
	assert.Positive(t, slices.Max(scanned))
	assert.Equal(t, s.ids, s.resent("paced"))
}

func TestACancelledJobStaysCancelled(t *testing.T) {
	s := openShop(t, 500)
	s.begin(s.everything("mistake", 4))
	result, err := s.client.Run(t.Context(), replay.Command{Type: replay.TypeCancel, Service: s.name, Job: "mistake"}, nil)
	require.NoError(t, err)
	assert.Equal(t, replay.Done, result.State)

	s.worker.Stop()
	s.Start("shop")
	job := s.replay(s.everything("mistake", 4))
	assert.Equal(t, replay.Cancelled, job.State)
	assert.Less(t, job.Resent, 500)
	assert.Len(t, s.resent("mistake"), job.Resent)

	result, err = s.client.Run(t.Context(), replay.Command{Type: replay.TypeCancel, Service: s.name, Job: "mistake"}, nil)
	require.NoError(t, err)
	assert.Equal(t, replay.Refused, result.State)
}

func TestAJobResumesUnderTheNextLeaderAndCanBeFollowedAgain(t *testing.T) {
	s := openShop(t, 300, "LEASE_TTL=5s")
	command := s.everything("long", 100)
	s.begin(command)
	s.worker.Stop()
	s.Start("shop")

	result := s.replay(command)
	assert.True(t, result.Complete())
	assert.Equal(t, 300, result.Matched)
	assert.Equal(t, s.ids, slices.Compact(slices.Sorted(slices.Values(s.resent("long")))))
}

// slowProducer makes each step of a job take a known time at least.
type slowProducer struct {
	sender.Producer
	began, ended []time.Time
}

const stepTime = 30 * time.Millisecond

func (p *slowProducer) Produce(ctx context.Context, records []message.Record) []error {
	p.began = append(p.began, time.Now())
	defer func() { p.ended = append(p.ended, time.Now()) }()
	time.Sleep(stepTime)
	return p.Producer.Produce(ctx, records)
}

func TestAJobYieldsToLiveTraffic(t *testing.T) {
	s := openShop(t, 1200)
	s.worker.Stop()
	producer := replaytest.Producer(s.Rig)
	slow := &slowProducer{Producer: producer}
	store, err := engine.Open(t.Context(), s.Open, s.StoreURL, engine.Options{Service: s.name, Producer: slow})
	require.NoError(t, err)
	defer store.Close()
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = server.Serve(ctx, server.Config{
			Store: store, Producer: producer, Logger: slog.New(slog.DiscardHandler), ControlTopic: s.ControlTopic(),
			Wake: func([]boxes.PostID) {}, Busy: func() bool { return true },
		})
	})
	assert.Equal(t, 1200, s.replay(s.everything("polite", 0)).Resent)
	cancel()
	serving.Wait()

	require.Greater(t, len(slow.began), 1)
	for i, began := range slow.began[1:] {
		assert.GreaterOrEqual(t, began.Sub(slow.ended[i]), 3*stepTime)
	}
}

func TestAJobThatWasCancelledWhileItsServiceWasStoppedSendsNothing(t *testing.T) {
	s := openShop(t, 20)
	s.worker.Stop()
	s.Command(fmt.Sprintf(`{"type":"replay","service":%q,"id":"late","from":"2020-01-01T00:00:00Z"}`, s.name))
	s.Command(fmt.Sprintf(`{"type":"cancel","service":%q,"job":"late"}`, s.name))
	s.Start("shop")
	results := s.FinalResults(2)
	job := results[slices.IndexFunc(results, func(result replay.Result) bool { return result.ID == "late" })]
	assert.Equal(t, replay.Cancelled, job.State)
	assert.Zero(t, job.Matched)
}

func TestAReplayByCausationCountsAPostThatWasErased(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	in, out := rig.Topic("in", 1), rig.Topic("out", 1)
	rig.Start("shop", dispatcher.Handle("split", in, func(_ context.Context, request *dispatcher.Request[[]byte]) error {
		return request.Post(out.New("ann", nil), out.New("bob", nil))
	}))
	rig.Produce(workertest.Record(in.Name(), "order-1", "a", ""))
	rig.AwaitCommitted("shop", in.Name(), 1)
	client := replaytest.Client(rig, "shop")
	_, err := client.Run(t.Context(), replay.Command{Type: replay.TypeErase, Service: rig.Name("shop"), KeyDigest: replay.KeyDigest([]byte("ann"))}, nil)
	require.NoError(t, err)
	result, err := client.Run(t.Context(), replay.Command{Type: replay.TypeReplay, Service: rig.Name("shop"), CausationIDs: []string{"order-1"}}, nil)
	require.NoError(t, err)
	assert.Equal(t, replay.Report{Matched: 2, Resent: 1, LeftOut: map[string]int{"not_found": 1}}, result.Report)
}
