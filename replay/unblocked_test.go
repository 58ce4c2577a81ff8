package replay_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/audit"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/control/server"
	"github.com/reprise/reprise/internal/engine"
	"github.com/reprise/reprise/internal/testenv/faults"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/replay"
)

// hookedDriver lets a test step into the calls that the server makes.
type hookedDriver struct {
	boxes.Driver
	boxes.CausationTracker
	// beforeGet and beforePut fail the call by returning an error.
	beforeGet func(boxes.ItemKey) error
	beforePut func(inner boxes.Driver, item boxes.Item) error
}

func (d hookedDriver) Item(ctx context.Context, key boxes.ItemKey) (boxes.Item, error) {
	if d.beforeGet != nil {
		if err := d.beforeGet(key); err != nil {
			return boxes.Item{}, err
		}
	}
	return d.Driver.Item(ctx, key)
}

func (d hookedDriver) PutItem(ctx context.Context, item boxes.Item, expect boxes.Token) error {
	if d.beforePut != nil {
		if err := d.beforePut(d.Driver, item); err != nil {
			return err
		}
	}
	return d.Driver.PutItem(ctx, item, expect)
}

// restartWith replaces the shop's worker with one on hooks.
func (s *shop) restartWith(hooks hookedDriver) {
	s.worker.Stop()
	config := s.Config("shop")
	config.Open = func(ctx context.Context, location boxes.Location) (boxes.Driver, error) {
		inner, err := s.Open(ctx, location)
		hooks.Driver, hooks.CausationTracker = inner, inner.(boxes.CausationTracker)
		return hooks, err
	}
	s.worker = s.StartWith(config)
}

// serve runs a server without a worker, until the test ends.
func (s *shop) serve(pressed func() bool) {
	producer := replaytest.Producer(s.Rig)
	store, err := engine.Open(s.T.Context(), s.Open, s.StoreURL, engine.Options{Service: s.name, Producer: producer})
	require.NoError(s.T, err)
	auditor := audit.New(audit.Config{Mode: audit.Off, Reader: &audit.Reader{Store: store}, LeaseTTL: time.Minute})
	var serving sync.WaitGroup
	serving.Go(func() { auditor.Run(s.T.Context()) })
	serving.Go(func() {
		_ = server.Serve(s.T.Context(), server.Config{
			Auditor: auditor, Store: store, Producer: producer, Logger: s.Config("shop").Logger, ControlTopic: s.ControlTopic(), Busy: pressed,
			Wake: func([]boxes.PostID) {}, Leader: func(context.Context) (boxes.Token, error) { return boxes.Token{}, nil },
		})
	})
	s.T.Cleanup(func() {
		serving.Wait()
		assert.NoError(s.T, store.Close())
	})
}

func itemKey(kind, name string) boxes.ItemKey {
	return boxes.ItemKey{Kind: kind, Name: boxes.DigestOf(name).String()}
}

// store writes a item's raw value.
func (s *shop) store(key boxes.ItemKey, value string) {
	ctx := s.T.Context()
	driver, err := s.Open(ctx, boxes.Location{URL: s.StoreURL, Service: s.name})
	require.NoError(s.T, err)
	defer driver.Close()
	stored, err := driver.Item(ctx, key)
	require.NoError(s.T, err)
	require.NoError(s.T, driver.PutItem(ctx, boxes.Item{Key: key, Token: boxes.NewToken(), Value: []byte(value)}, stored.Token))
}

// status fails the test unless the leader answers a status query.
func (s *shop) status() *replay.Status {
	s.T.Helper()
	services, err := s.client.Status(s.T.Context(), s.name)
	require.NoError(s.T, err)
	require.Empty(s.T, services[0].Problem)
	return services[0].Status
}

// finalResult waits for the end of the command with the given id.
func (s *shop) finalResult(id string) (final replay.Result) {
	s.T.Helper()
	s.Await(id+" has ended", func() bool {
		return slices.ContainsFunc(s.Results(), func(result replay.Result) bool {
			final = result
			return result.ID == id && result.State != replay.Running
		})
	})
	return final
}

// flood writes n records to the control topic.
func (s *shop) flood(n int, value func(i int) string) {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: s.ControlTopic(), Value: []byte(value(i))}
	}
	s.Produce(records...)
}

func (s *shop) count(matches func(replay.Result) bool) int {
	return len(slices.DeleteFunc(s.Results(), func(result replay.Result) bool { return !matches(result) }))
}

func isRefused(result replay.Result) bool { return result.State == replay.Refused }

func TestACommandWithSeveralByteOrderMarksRunsInItsServiceAlone(t *testing.T) {
	s := openShop(t, 1)
	s.Start("other")
	s.Command("\ufeff\ufeff" + fmt.Sprintf(`{"type":"replay","service":%q,"id":"marked","message_ids":[%q]}`, s.name, s.ids[0]))
	assert.Equal(t, 1, s.finalResult("marked").Resent)

	services, err := s.client.Status(t.Context(), s.Name("other"))
	require.NoError(t, err)
	assert.Empty(t, services[0].Problem)
	assert.Zero(t, s.count(func(result replay.Result) bool { return result.ID == "marked" && result.Service != s.name }))
}

func TestALateCheckpointOfTheLastLeaderDoesNotStopItsJob(t *testing.T) {
	s := openShop(t, 3)
	var late sync.Once
	s.restartWith(hookedDriver{beforePut: func(inner boxes.Driver, item boxes.Item) (err error) {
		if item.Key.Kind == "job" {
			item.Token = boxes.NewToken()
			late.Do(func() { err = inner.PutItem(t.Context(), item, boxes.Token{}) })
		}
		return err
	}})
	assert.Equal(t, 3, s.replay(s.everything("incident", 0)).Resent)
	s.Await("the checkpoint is gone", func() bool { return len(s.status().Jobs) == 0 })
}

func TestAPanicFailsItsCommandAlone(t *testing.T) {
	s := openShop(t, 1)
	s.restartWith(hookedDriver{beforeGet: func(key boxes.ItemKey) error {
		if key == itemKey("command", "id fatal") {
			panic("a bug in the driver")
		}
		return nil
	}})
	result := s.replay(s.everything("fatal", 0))
	assert.Equal(t, replay.Failed, result.State)
	assert.Contains(t, result.Cause, "a bug in the driver")
	assert.Equal(t, 1, s.replay(s.everything("next", 0)).Resent)
}

func TestAPanicFailsItsJobAlone(t *testing.T) {
	s := openShop(t, 1)
	s.worker.Stop()
	var broken atomic.Bool
	s.serve(func() bool {
		if broken.Load() {
			panic("a bug in a job")
		}
		return false
	})
	broken.Store(true)
	result := s.replay(s.everything("fatal", 0))
	assert.Equal(t, replay.Failed, result.State)
	assert.Contains(t, result.Cause, "a bug in a job")

	broken.Store(false)
	assert.Equal(t, 1, s.replay(s.everything("next", 0)).Resent)
	s.Await("no job is left to resume", func() bool { return len(s.status().Jobs) == 0 })
}

func TestADamagedBookmarkIsReplacedAndNothingRunsTwice(t *testing.T) {
	for name, value := range map[string]string{"not JSON": "\x00", "no offsets": `{"topic_id":"ID","next":null}`} {
		t.Run(name, func(t *testing.T) {
			s := openShop(t, 1)
			s.replay(s.everything("before", 0))
			s.Await("the job is gone", func() bool { return len(s.status().Jobs) == 0 })
			s.worker.Stop()
			topics, err := s.Admin().ListTopics(t.Context(), s.ControlTopic())
			require.NoError(t, err)
			s.store(itemKey("bookmark", s.ControlTopic()), strings.Replace(value, "ID", topics[s.ControlTopic()].ID.String(), 1))
			s.Start("shop")
			assert.Equal(t, 1, s.replay(s.everything("after", 0)).Resent)
			assert.Equal(t, s.ids, s.resent("before"))
		})
	}
}

func TestACommandWhoseRowIsDamagedFailsAlone(t *testing.T) {
	s := openShop(t, 500)
	s.begin(s.everything("slow", 2))
	s.worker.Stop()
	s.store(itemKey("command", "id slow"), "\x00")
	s.Start("shop")
	assert.Equal(t, replay.Failed, s.finalResult("slow").State)

	again := s.replay(s.everything("slow", 0))
	assert.Equal(t, replay.Failed, again.State)
	assert.Contains(t, again.Cause, "damaged")
	assert.Empty(t, s.status().Jobs)
}

func TestAJobWhoseCheckpointIsDamagedRunsWhenItsCommandIsSentAgain(t *testing.T) {
	s := openShop(t, 40)
	s.begin(s.everything("slow", 10))
	s.worker.Stop()
	s.store(itemKey("job", "id slow"), "\x00")
	s.Start("shop")
	s.status()
	assert.Contains(t, s.Log.String(), "checkpoint is damaged")

	assert.Equal(t, replay.Done, s.replay(s.everything("slow", 0)).State)
	assert.Equal(t, s.ids, slices.Compact(slices.Sorted(slices.Values(s.resent("slow")))))
}

func TestACommandWhoseRowTheStoreCannotReadFailsAlone(t *testing.T) {
	s := openShop(t, 1)
	s.restartWith(hookedDriver{beforeGet: func(key boxes.ItemKey) error {
		if key == itemKey("command", "id unreadable") {
			return faults.ErrInjected
		}
		return nil
	}})
	result := s.replay(s.everything("unreadable", 0))
	assert.Equal(t, replay.Failed, result.State)
	assert.Contains(t, result.Cause, faults.ErrInjected.Error())
	s.status()
}

// stick starts a job whose step never ends, since the store refuses its checkpoints after the first.
func (s *shop) stick(id string) {
	var writes atomic.Int64
	s.restartWith(hookedDriver{beforePut: func(_ boxes.Driver, item boxes.Item) error {
		if item.Key == itemKey("job", "id "+id) && writes.Add(1) > 1 {
			return faults.ErrInjected
		}
		return nil
	}})
	value, err := json.Marshal(s.everything(id, 2))
	require.NoError(s.T, err)
	s.Command(string(value))
	s.Await("the job is stuck", func() bool { return writes.Load() > 1 })
}

func TestACancelEndsAStuckJobAndBlocksNothing(t *testing.T) {
	s := openShop(t, 500)
	s.stick("stuck")
	s.Command(fmt.Sprintf(`{"type":"cancel","service":%q,"id":"stop","job":"stuck"}`, s.name))
	s.status()
	assert.Equal(t, replay.Done, s.finalResult("stop").State)
	assert.Equal(t, replay.Cancelled, s.finalResult("stuck").State)
	s.Await("no job is left", func() bool { return len(s.status().Jobs) == 0 })
}

func TestTheNextLeaderDoesNotResumeAJobThatWasBeingCancelled(t *testing.T) {
	s := openShop(t, 500)
	s.stick("stuck")
	s.Command(fmt.Sprintf(`{"type":"cancel","service":%q,"job":"stuck"}`, s.name))
	s.status()
	s.worker.Stop()
	s.Start("shop")
	assert.Equal(t, replay.Cancelled, s.finalResult("stuck").State)
	assert.NotContains(t, s.Log.String(), "resuming a replay")
	assert.Empty(t, s.status().Jobs)
}

func TestAFloodThatNamesNoServiceGetsFewRefusalsAndFewLogLines(t *testing.T) {
	s := openShop(t, 0)
	const flood = 20_000
	s.flood(flood, func(int) string { return "{}" })
	s.Command(fmt.Sprintf(`{"type":"rewind","service":%q,"id":"named"}`, s.name))
	assert.Equal(t, replay.Refused, s.finalResult("named").State)
	assert.Less(t, s.count(isRefused), flood/100)
	assert.Less(t, strings.Count(s.Log.String(), "level=WARN"), flood/100)
}

func TestAnswersDoNotPileUpWhileTheResultsTopicRefusesThem(t *testing.T) {
	s := openShop(t, 1)
	results := protocol.ResultsTopic(s.ControlTopic())
	fault := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: results, Err: kerr.NotEnoughReplicas, Count: -1})
	const flood = 20_000
	s.flood(flood, func(i int) string {
		return fmt.Sprintf(`{"type":%q,"service":%q}`, []string{"status", "rewind"}[i%2], s.name)
	})
	s.Command(fmt.Sprintf(`{"type":"replay","service":%q,"id":"last","message_ids":[%q]}`, s.name, s.ids[0]))
	s.Consume(s.out.Name(), 2)

	fault.Remove()
	client := impatient(s.Rig, time.Second) // a query may be dropped while the queue is full
	s.Await("queries are answered again", func() bool {
		services, err := client.Status(t.Context(), s.name)
		return err == nil && services[0].Status != nil
	})
	s.Command(fmt.Sprintf(`{"type":"cancel","service":%q,"id":"queued","job":"none"}`, s.name))
	s.finalResult("queued")
	assert.Less(t, len(s.Results()), flood/2, "the rest were dropped, and not held in memory")
	assert.Less(t, strings.Count(s.Log.String(), "\n"), flood/100)
}

func TestReplaysPastTheBoundAreRefusedAndOthersStillRun(t *testing.T) {
	for name, size := range map[string]struct{ commands, topics int }{"many": {600, 0}, "large": {60, 950}} {
		t.Run(name, func(t *testing.T) {
			s := openShop(t, 5)
			padding := strings.Repeat(`,"`+strings.Repeat("t", 200)+`"`, size.topics)
			s.flood(size.commands, func(i int) string {
				return fmt.Sprintf(`{"type":"replay","service":%q,"id":"slow-%d","rate":0.0001,"topics":[%q%s]}`, s.name, i, s.out.Name(), padding)
			})
			last := s.finalResult(fmt.Sprint("slow-", size.commands-1))
			assert.Equal(t, replay.Refused, last.State)
			assert.Contains(t, last.Cause, "too many jobs")
			assert.Equal(t, 1, s.replay(replay.Command{MessageIDs: s.ids[:1]}).Resent, "a replay by id does not wait for windows")
		})
	}
}

func TestABatchThatDecompressesWithoutEndIsSkipped(t *testing.T) {
	s := openShop(t, 0)
	s.worker.Stop()
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Brokers...), kgo.ProducerBatchMaxBytes(64<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	require.NoError(t, err)
	defer client.Close()
	// The small ones are within the bound for a batch, and together over the bound for a fetch.
	for _, mebibytes := range []int{3, 3, 3, 3, 32} {
		record := &kgo.Record{Topic: s.ControlTopic(), Value: bytes.Repeat([]byte("x"), mebibytes<<20)}
		require.NoError(t, client.ProduceSync(t.Context(), record).FirstErr())
	}
	s.Command(fmt.Sprintf(`{"type":"rewind","service":%q,"id":"after"}`, s.name))
	s.Start("shop")
	s.finalResult("after")
	assert.Equal(t, 5, s.count(isRefused))
	assert.Contains(t, s.Log.String(), "skipping a batch")
}

func TestAControlTopicThatCannotBeReadIsRetriedWithBackOff(t *testing.T) {
	s := openShop(t, 0)
	s.status()
	fault := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: s.ControlTopic(), Err: kerr.TopicAuthorizationFailed, Count: -1})
	s.Command("") // ends the fetch that is waiting
	s.AwaitLog("TOPIC_AUTHORIZATION_FAILED")
	began := time.Now()
	require.NoError(t, fault.Wait(t.Context(), 4))
	fault.Remove()
	s.status()
	// The bounds grow with the time taken, so that a slow machine cannot fail them.
	seconds := 1 + int(time.Since(began).Seconds())
	assert.LessOrEqual(t, fault.Hits(), 10*seconds)
	assert.LessOrEqual(t, strings.Count(s.Log.String(), "TOPIC_AUTHORIZATION_FAILED"), 1+seconds/10)
}

func TestCommandsWorkAgainAfterBothTopicsAreDeleted(t *testing.T) {
	s := openShop(t, 1)
	s.replay(s.everything("before", 0))
	topics := []string{s.ControlTopic(), protocol.ResultsTopic(s.ControlTopic())}
	for _, topic := range topics {
		require.NoError(t, s.Fake.DeleteTopic(topic))
	}
	s.Await("both exist again", func() bool { return s.Fake.TopicInfo(topics[0]) != nil && s.Fake.TopicInfo(topics[1]) != nil })
	assert.Equal(t, 1, s.replay(s.everything("after", 0)).Resent, "through a client that was open all along, as the console's is")
	assert.Less(t, strings.Count(s.Log.String(), "level=WARN"), 20)
}

func TestRowsOfTheFirstReleaseAreResumedAndItsBookmarkHolds(t *testing.T) {
	s := openShop(t, 3)
	s.worker.Stop()
	s.Command(fmt.Sprintf(`{"type":"rewind","service":%q,"id":"already-read"}`, s.name))
	topics, err := s.Admin().ListTopics(t.Context(), s.ControlTopic())
	require.NoError(t, err)
	end := len(s.ReadAll(s.ControlTopic()))
	result := fmt.Sprintf(`{"id":"old","position":"c:0:0:1","service":%q,"type":"replay","state":"running","time":"0001-01-01T00:00:00Z","matched":0,"resent":0,"scanned":0,"total":0}`, s.name)
	s.store(itemKey("bookmark", s.ControlTopic()), fmt.Sprintf(`{"topic_id":%q,"next":{"0":%d}}`, topics[s.ControlTopic()].ID, end))
	s.store(itemKey("command", "id old"), fmt.Sprintf(`{"command":{"type":"replay","service":%q,"id":"old","topics":[%q]},"fingerprint":"f","at":%q,"result":%s}`,
		s.name, s.out.Name(), time.Now().Format(time.RFC3339Nano), result))
	s.store(itemKey("job", "id old"), fmt.Sprintf(`{"result":%s,"after":%q}`, result, boxes.PostID{}))

	s.Start("shop")
	assert.Equal(t, 3, s.finalResult("old").Resent)
	s.Command(fmt.Sprintf(`{"type":"rewind","service":%q,"id":"new"}`, s.name))
	s.finalResult("new")
	assert.Equal(t, 1, s.count(isRefused))
}

// A leader of the first release drops a job whose stored command has a field that it does not know.
func TestAJobIsStoredSoThatTheFirstReleaseCanResumeIt(t *testing.T) {
	s := openShop(t, 20)
	command := s.everything("slow", 5)
	command.ReaderRetention = map[string]float64{s.out.Name(): 0.000001}
	value, err := json.Marshal(command)
	require.NoError(t, err)
	s.Command(string(value))
	s.Await("the job runs", func() bool { return len(s.status().Jobs) == 1 })
	s.worker.Stop()

	driver, err := s.Open(t.Context(), boxes.Location{URL: s.StoreURL, Service: s.name})
	require.NoError(t, err)
	defer driver.Close()
	item, err := driver.Item(t.Context(), itemKey("command", "id slow"))
	require.NoError(t, err)
	var stored struct{ Command json.RawMessage }
	require.NoError(t, json.Unmarshal(item.Value, &stored))
	assert.JSONEq(t, fmt.Sprintf(`{"type":"replay","service":%q,"id":"slow","topics":[%q],"rate":5}`, s.name, s.out.Name()), string(stored.Command))

	s.Start("shop")
	assert.Zero(t, s.finalResult("slow").Resent, "a current leader still counts them as too old")
}
