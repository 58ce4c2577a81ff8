package replay_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/tracer"
)

func TestBadCommandsAreAnsweredAndBlockNothing(t *testing.T) {
	s := openShop(t, 3)
	command := func(id, rest string) []byte {
		return fmt.Appendf(nil, `{"service":%q,"id":%q,"topics":[%q],%s}`, s.name, id, s.out.Name(), rest)
	}
	s.Produce(
		&kgo.Record{Topic: s.ControlTopic(), Value: []byte("\x00 not JSON")},
		&kgo.Record{Topic: s.ControlTopic()},
		&kgo.Record{Topic: s.ControlTopic(), Value: []byte(`{"service":"another","type":"nonsense"}`)},
		&kgo.Record{Topic: s.ControlTopic(), Value: command("typo", `"type":"replay","dryrun":true`)},
		&kgo.Record{Topic: s.ControlTopic(), Value: command("unknown", `"type":"rewind"`)},
		&kgo.Record{Topic: s.ControlTopic(), Value: command("old", `"type":"replay"`), Timestamp: time.Now().Add(-protocol.MaxAge - time.Minute)},
		&kgo.Record{Topic: s.ControlTopic(), Value: command("good", `"type":"replay","reason":"lost an hour"`)},
	)

	answers := make(map[string]string)
	for _, result := range s.FinalResults(5) {
		if result.ID == result.Position {
			result.ID = "anonymous"
		}
		answers[result.ID] = fmt.Sprint(result.State, ": ", result.Cause, result.Reason)
	}
	assert.Len(t, answers, 5)
	assert.Regexp(t, `^refused: .*not valid JSON`, answers["anonymous"])
	assert.Regexp(t, `^refused: unknown field "dryrun"`, answers["typo"])
	assert.Regexp(t, `^refused: "type" is "rewind"`, answers["unknown"])
	assert.Regexp(t, `^expired: .*send it again`, answers["old"])
	assert.Equal(t, "done: lost an hour", answers["good"])
	assert.Len(t, s.ReadAll(s.out.Name()), 6)
}

func TestAnIDRunsOnceAndADryRunDoesNotUseItUp(t *testing.T) {
	s := openShop(t, 3)
	command := s.everything("incident-7", 0)
	command.DryRun = true
	assert.Equal(t, 3, s.replay(command).Resent)
	assert.Empty(t, s.resent("incident-7"))

	command.DryRun = false
	first := s.replay(command)
	assert.True(t, first.Complete())
	assert.False(t, first.Repeat)

	s.worker.Stop()
	s.Start("shop")
	command.Reason = "in case the first was lost"
	again := s.replay(command)
	assert.True(t, again.Repeat)
	assert.Equal(t, first.Report, again.Report)

	command.MessageIDs = s.ids[:1]
	other := s.replay(command)
	assert.Equal(t, replay.Refused, other.State)
	assert.Contains(t, other.Cause, "used by a different command")
	assert.Equal(t, s.ids, s.resent("incident-7"))
}

func TestACommandWithoutAnIDRunsOnceForEachRecord(t *testing.T) {
	s := openShop(t, 1)
	command := fmt.Sprintf(`{"type":"replay","service":%q,"message_ids":[%q]}`, s.name, s.ids[0])
	s.Command(command)
	s.FinalResults(1)
	s.worker.Stop()
	s.Command(command)
	s.Start("shop")
	s.Consume(s.out.Name(), 3)
	s.replay(s.everything("last", 0))
	assert.Len(t, s.ReadAll(s.out.Name()), 4, "the deposit, the two records, and the last")
}

func TestAStaleQueryIsNotAnswered(t *testing.T) {
	s := openShop(t, 0)
	query := func(id string, age time.Duration) *kgo.Record {
		return &kgo.Record{Topic: s.ControlTopic(), Value: fmt.Appendf(nil, `{"type":"status","service":"*","id":%q}`, id), Timestamp: time.Now().Add(-age)}
	}
	s.Produce(query("stale", 5*time.Minute), query("fresh", 0))
	s.FinalResults(1)
	s.replay(s.everything("later", 0))
	answered := func(id string) bool {
		return slices.ContainsFunc(s.Results(), func(result replay.Result) bool { return result.ID == id })
	}
	assert.True(t, answered("fresh"))
	assert.False(t, answered("stale"))
}

func TestAReplayNeedsNoResultsTopic(t *testing.T) {
	s := openShop(t, 40)
	_, err := s.Admin().DeleteTopic(t.Context(), protocol.ResultsTopic(s.ControlTopic()))
	require.NoError(t, err)
	value, err := json.Marshal(s.everything("unheard", 20))
	require.NoError(t, err)
	s.Command(string(value))
	assert.Len(t, s.Consume(s.out.Name(), 80), 80)
}

func TestStatusShowsWorkersLeaderAndJobs(t *testing.T) {
	s := openShop(t, 500)
	s.Start("shop")
	s.begin(s.everything("slow", 2))

	services, err := s.client.Status(t.Context())
	require.NoError(t, err)
	require.Len(t, services, 1)
	status := services[0].Status
	require.Len(t, status.Workers, 2)
	assert.Equal(t, status.Workers[0].ID, status.Leader)
	require.Len(t, status.Jobs, 1)
	assert.Equal(t, "slow", status.Jobs[0].ID)
	assert.Equal(t, 500, status.Jobs[0].Total)
}

// impatient is for waiting on a service that is known to be down.
func impatient(r *workertest.Rig, wait time.Duration) *control.Client {
	client, err := control.NewClient(r.T.Context(), control.Config{Brokers: r.Brokers, ControlTopic: r.ControlTopic(), Wait: wait})
	require.NoError(r.T, err)
	r.T.Cleanup(client.Close)
	return client
}

func TestTheClientSaysWhenNoWorkerAnswers(t *testing.T) {
	s := openShop(t, 1)
	s.worker.Stop()
	client := impatient(s.Rig, 50*time.Millisecond)

	services, err := client.Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, s.name, services[0].Name)
	assert.Nil(t, services[0].Status)

	_, err = client.Run(t.Context(), s.everything("waiting", 0), func(replay.Result) {})
	require.ErrorIs(t, err, control.ErrNoAnswer)
	assert.ErrorContains(t, err, "waiting stays on the topic")
	_, err = tracer.Trace(t.Context(), client, "any")
	require.ErrorIs(t, err, control.ErrNoAnswer)
	_, err = control.NewClient(t.Context(), control.Config{Brokers: s.Brokers, ControlTopic: "mistyped"})
	require.ErrorIs(t, err, control.ErrNoAnswer)

	s.Start("shop")
	assert.Equal(t, "waiting", s.Consume(s.out.Name(), 2)[1].Replay.ID)
}

func TestACommandOfTheLargestSizeRuns(t *testing.T) {
	s := openShop(t, 1)
	head := fmt.Sprintf(`{"type":"replay","service":%q,"message_ids":[%q,"`, s.name, s.ids[0])
	const tail = `"]}`
	s.Command(head + strings.Repeat("<", protocol.MaxCommandBytes-len(head)-len(tail)) + tail)
	result := s.FinalResults(1)[0]
	assert.Equal(t, replay.Done, result.State)
	assert.Equal(t, 1, result.Resent)
}
