package replay_test

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/deadletter"
)

// indexed is a service with dead letters, and an index of them.
type indexed struct {
	*workertest.Rig
	fragile *replaytest.Fragile
	service string
	client  *control.Client
	index   deadletter.Index
	// fetched counts the dead letters that the client has read from Kafka.
	fetched atomic.Int64
}

func (x *indexed) OnFetchRecordUnbuffered(record *kgo.Record, polled bool) {
	if polled && record.Topic == x.service+".dead" {
		x.fetched.Add(1)
	}
}

func startIndexed(t *testing.T) *indexed {
	t.Parallel()
	rig := workertest.Embedded(t)
	x := &indexed{Rig: rig, fragile: replaytest.StartFragile(rig, "declined"), service: rig.Name("fragile")}
	var err error
	x.client, err = control.NewClient(t.Context(), control.Config{
		Brokers: rig.Brokers, ControlTopic: rig.ControlTopic(), Wait: workertest.Patience, Options: []kgo.Opt{kgo.WithHooks(x)},
	})
	require.NoError(t, err)
	t.Cleanup(x.client.Close)
	return x
}

func (x *indexed) list() []deadletter.DeadLetter {
	x.T.Helper()
	services, err := x.client.Status(x.T.Context(), x.service)
	require.NoError(x.T, err)
	letters, err := x.index.List(x.T.Context(), x.client, services[0], deadletter.Filter{})
	require.NoError(x.T, err)
	return letters
}

func (x *indexed) ids() (ids []replay.ID) {
	x.T.Helper()
	for _, letter := range x.list() {
		ids = append(ids, letter.ID)
	}
	return ids
}

// writeLetters writes dead letters that no handler has seen.
func (x *indexed) writeLetters(prefix string, n int) {
	x.T.Helper()
	records := make([]message.Record, n)
	for i := range records {
		records[i] = wire.DeadLetter{
			Original: message.Record{Topic: x.fragile.Topic, Value: []byte("{}")}, Service: x.service, Handler: "take", ID: fmt.Sprint(prefix, i), FailedAt: time.Now(),
		}.Record(x.service + ".dead")
	}
	for _, err := range replaytest.Producer(x.Rig).Produce(x.T.Context(), records) {
		require.NoError(x.T, err)
	}
}

func TestAnIndexFollowsWhatBecomesOfEachLetter(t *testing.T) {
	x := startIndexed(t)
	assert.Empty(t, x.list())
	for _, id := range []string{"again", "discarded", "copied", "redriven"} {
		x.Produce(workertest.Record(x.fragile.Topic, id, "key", ""))
	}
	x.AwaitCommitted("fragile", x.fragile.Topic, 4)
	assert.Equal(t, []replay.ID{"again", "discarded", "copied", "redriven"}, x.ids())

	request := func(id replay.ID) deadletter.Request {
		return deadletter.Request{Filter: deadletter.Filter{Service: x.service, IDs: []replay.ID{id}}, Reason: "r"}
	}
	_, err := deadletter.Redrive(t.Context(), x.client, request("again"))
	require.NoError(t, err)
	_, err = deadletter.Discard(t.Context(), x.client, request("discarded"))
	require.NoError(t, err)
	x.AwaitCommitted("fragile", wire.RedriveTopic(x.service), 2)
	assert.Equal(t, []replay.ID{"copied", "redriven", "again"}, x.ids())

	x.fragile.Fixed.Store(true)
	_, err = deadletter.Redrive(t.Context(), x.client, request("redriven"))
	require.NoError(t, err)
	x.Produce(workertest.Record(x.fragile.Topic, "copied", "key", ""))
	x.AwaitCommitted("fragile", x.fragile.Topic, 5)
	assert.Equal(t, []replay.ID{"again"}, x.ids())
}

func TestAnIndexReadsEachRecordOnceAndVerifiesInTurn(t *testing.T) {
	x := startIndexed(t)
	x.writeLetters("first-", 700)
	assert.Equal(t, deadletter.Unverified, x.list()[699].State)
	x.writeLetters("second-", 5)
	letters := x.list()
	require.Len(t, letters, 705)
	for _, letter := range letters {
		require.Equal(t, deadletter.Open, letter.State)
	}
	assert.EqualValues(t, 705, x.fetched.Load())
}

// traces counts the queries that the inbox has had.
func (x *indexed) traces() (n int) {
	for _, command := range x.ReadAll(x.ControlTopic()) {
		if bytes.Contains(command.Body, []byte(`"type":"trace"`)) {
			n++
		}
	}
	return n
}

func TestAnIndexAsksAgainOnlyWhileTheServiceReadsAndThenSeldom(t *testing.T) {
	x := startIndexed(t)
	x.writeLetters("old-", 200)
	for range 5 {
		require.Len(t, x.list(), 200)
	}
	assert.Equal(t, 2, x.traces(), "nothing was read, so each letter is asked about once")

	services, err := x.client.Status(t.Context(), x.service)
	require.NoError(t, err)
	for range 50 {
		services[0].Status.Committed[x.fragile.Topic]++
		_, err := x.index.List(t.Context(), x.client, services[0], deadletter.Filter{})
		require.NoError(t, err)
	}
	assert.Greater(t, x.traces(), 2)
	assert.Less(t, x.traces(), 20, "where asking each time would take 100")
}

func TestAnIndexFindsAHandledCopyThoughTheOffsetsAreHeldBack(t *testing.T) {
	x := startIndexed(t)
	x.Produce(workertest.Record(x.fragile.Topic, "copied", "key", ""))
	x.AwaitCommitted("fragile", x.fragile.Topic, 1)
	require.Len(t, x.list(), 1)
	services, err := x.client.Status(t.Context(), x.service)
	require.NoError(t, err)

	x.fragile.Fixed.Store(true)
	x.Produce(workertest.Record(x.fragile.Topic, "copied", "key", ""))
	x.AwaitCommitted("fragile", x.fragile.Topic, 2)
	services[0].Status.Lag[x.fragile.Topic] = 2 // as if a stuck record came before the copy
	letters, err := x.index.List(t.Context(), x.client, services[0], deadletter.Filter{})
	require.NoError(t, err)
	assert.Empty(t, letters)
}

func TestAnIndexForgetsTheLettersThatKafkaHasLost(t *testing.T) {
	x := startIndexed(t)
	x.writeLetters("expired-", 2)
	require.Len(t, x.list(), 2)
	x.Lose(x.service + ".dead")
	x.writeLetters("kept-", 1)
	assert.Equal(t, []replay.ID{"kept-0"}, x.ids())

	_, err := x.Admin().DeleteTopic(t.Context(), x.service+".dead")
	require.NoError(t, err)
	x.Topic("fragile.dead", 1)
	x.writeLetters("new-", 4)
	x.Await("the client sees the new topic", func() bool { return len(x.list()) == 4 })
	assert.NotContains(t, x.ids(), replay.ID("kept-0"))
}
