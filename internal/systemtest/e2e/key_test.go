package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/storage"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/tracer"
)

func (s *shop) traceKey(key string) (ids []string, cause string) {
	id := boxes.NewToken().String()
	s.Command(fmt.Sprintf(`{"type":"trace","id":%q,"service":%q,"key_digest":%q}`, id, s.Name("shop"), replay.KeyDigest([]byte(key))))
	var answer replay.Result
	s.Await("the trace is answered", func() bool {
		return slices.ContainsFunc(s.Results(), func(result replay.Result) bool { answer = result; return result.ID == id })
	})
	require.Equal(s.T, replay.Done, answer.State, answer.Cause)
	for _, match := range answer.KeyMatches {
		ids = append(ids, string(match.ID))
	}
	return ids, answer.Cause
}

func TestATraceByKeyDrawsTheLatestFlowsHoweverManyMessagesTheKeyHas(t *testing.T) {
	t.Parallel()
	s := openShop(workertest.Embedded(t))
	latest := func(limit int) (roots []replay.ID, more bool) {
		found, err := tracer.TraceKey(t.Context(), s.client, []byte("ann"), limit)
		require.NoError(t, err)
		assert.Empty(t, found.Unsearched)
		for _, flow := range found.Flows {
			roots = append(roots, flow.Roots[0].ID)
		}
		return roots, found.More
	}
	s.place("first", "ann", "small")
	s.place("second", "ann", "small")
	s.place("third", "ann", "many")
	roots, more := latest(2)
	assert.Equal(t, []replay.ID{"third", "second"}, roots, "one flow has more messages than were first asked for")
	assert.True(t, more)
	roots, more = latest(3)
	assert.Equal(t, []replay.ID{"third", "second", "first"}, roots)
	assert.False(t, more)

	ids, err := s.worker.Store().Deposit(t.Context(), slices.Repeat([]message.Draft{s.out.New("ann", nil)}, 300)...)
	require.NoError(t, err)
	roots, more = latest(1)
	assert.Equal(t, []replay.ID{replay.ID(ids[299].String())}, roots)
	assert.True(t, more)
}

func TestATraceByKeyNamesTheLatestMessagesAndSaysWhatItLeavesOut(t *testing.T) {
	t.Parallel()
	s := openShop(workertest.Embedded(t))
	s.place("first", "ann", "small")
	s.place("second", "ann", "reject")
	s.place("other", "bob", "small")
	timer, err := s.worker.Store().Deposit(t.Context(), s.out.New("ann", nil).After(time.Hour))
	require.NoError(t, err)

	ids, cause := s.traceKey("ann")
	assert.Equal(t, []string{timer[0].String(), "second", s.Consume(s.out.Name(), 1)[0].ID, "first"}, ids)
	assert.Empty(t, cause)

	many, err := s.worker.Store().Deposit(t.Context(), slices.Repeat([]message.Draft{s.out.New("cy", nil)}, 300)...)
	require.NoError(t, err)
	ids, cause = s.traceKey("cy")
	require.Len(t, ids, 100)
	assert.Equal(t, [2]string{many[299].String(), many[200].String()}, [2]string{ids[0], ids[99]})
	assert.Equal(t, "older messages with this key are left out", cause)

	// An older release that finishes a failed message leaves the entry in the index, and drops its id.
	nameless := boxes.InboxRow{Token: boxes.NewToken(), RecordKey: boxes.DigestOf("dee"), Sequence: boxes.NewPostID(), Data: storage.Encode(&map[int]int{1: 2})}
	_, err = s.worker.Store().Driver().Claim(t.Context(), []boxes.InboxRow{nameless})
	require.NoError(t, err)
	content := map[int][]byte{1: []byte("dee")}
	unindexed := boxes.OutboxRow{ID: boxes.PostIDAt(time.Now().Add(-time.Hour)), Topic: s.out.Name(), Content: storage.Encode(&content)}
	require.NoError(t, s.worker.Store().Driver().Commit(t.Context(), []boxes.Change{{Posts: []boxes.OutboxRow{unindexed}}})[0])
	ids, cause = s.traceKey("dee")
	assert.Empty(t, ids)
	assert.Contains(t, cause, "stored before the index")
}
