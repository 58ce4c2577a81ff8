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
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/internal/strictjson"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/deadletter"
	"github.com/reprise/reprise/replay/tracer"
)

// answerAsOlder answers for the service "old", which reads topic, and refuses what the first release does in its words.
func answerAsOlder(t *testing.T, rig *workertest.Rig, topic string) {
	producer, profile := replaytest.Producer(rig), &replay.Profile{Topics: []string{topic}, DeadLetterTopic: "old.dead"}
	publish := func(result replay.Result) {
		result.Service = "old"
		value, _ := json.Marshal(result)
		record, _ := kafka.Detach(&kgo.Record{Topic: protocol.ResultsTopic(rig.ControlTopic()), Value: value})
		_ = producer.Send(t.Context(), record) // it fails once the test has ended
	}
	answer := func(record *kgo.Record) {
		var command replay.Command
		if json.Unmarshal(record.Value, &command) != nil || command.Service != "old" && command.Service != "*" {
			return
		}
		result := replay.Result{ID: command.ID, State: replay.Refused, Position: fmt.Sprintf("%s:%d:%d:0", record.Topic, record.Partition, record.Offset)}
		fields, _ := strictjson.Fields(record.Value)
		if !slices.Contains(strings.Fields("replay cancel status trace parked release"), string(command.Type)) {
			result.Cause = fmt.Sprintf(`"type" is %q, and must be replay, cancel, status, trace, parked or release`, command.Type)
		} else if err := strictjson.Check(fields, "type", "service", "id", "reason", "topics", "job", "ids"); err != nil {
			result.Cause = err.Error()
		} else {
			result.State, result.Profile, result.Status = replay.Done, profile, new(replay.Status)
			result.Sightings = make([]replay.TraceResult, len(command.IDs))
		}
		publish(result)
	}
	publish(replay.Result{Type: replay.TypeLeader, Profile: profile})
	ended := make(chan struct{})
	t.Cleanup(func() { <-ended })
	go func() {
		defer close(ended)
		follower := producer.Follow(rig.ControlTopic(), kafka.Offsets{})
		defer follower.Close()
		for t.Context().Err() == nil {
			records, _ := follower.Poll(t.Context())
			for _, record := range records {
				answer(record)
			}
		}
	}()
}

func TestAnOlderServiceTakesWhatItKnowsAndIsCalledTooOldForTheRest(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	fragile := replaytest.StartFragile(rig, "declined")
	answerAsOlder(t, rig, fragile.Topic)
	client, ctx := replaytest.Client(rig), t.Context()
	from := replay.Time{Time: time.Now().Add(-time.Hour)}

	for _, command := range []replay.Command{{Type: replay.TypeReplay, Topics: []string{"out"}}, {Type: replay.TypeCancel, Job: "j"}} {
		command.Service, command.By = "old", "ada"
		result, err := client.Run(ctx, command, nil)
		require.NoError(t, err)
		assert.Equal(t, replay.Done, result.State, command.Type)
	}
	for _, command := range []replay.Command{
		{Type: replay.TypeReplay, Topics: []string{fragile.Topic}, For: rig.Name("fragile")}, {Type: replay.TypeAudit, From: from},
		{Type: replay.TypeRerun, Handler: "h", From: from}, {Type: replay.TypePause}, {Type: replay.TypeResume},
		{Type: replay.TypeErase, KeyDigest: replay.KeyDigest([]byte("k"))}, {Type: replay.TypePrune, Before: from},
	} {
		command.Service = "old"
		_, err := client.Run(ctx, command, nil)
		require.ErrorIs(t, err, control.ErrTooOld, command.Type)
	}
	require.ErrorIs(t, client.Missing(ctx, "old", nil), control.ErrTooOld)
	_, err := deadletter.Discard(ctx, client, deadletter.Request{Filter: deadletter.Filter{Service: "old"}, Reason: "r"})
	require.ErrorIs(t, err, control.ErrTooOld)
	_, err = deadletter.Redrive(ctx, client, deadletter.Request{Filter: deadletter.Filter{Service: "old"}, Body: []byte("b")})
	require.ErrorIs(t, err, control.ErrTooOld)

	jobs, err := client.Jobs(ctx)
	require.NoError(t, err)
	assert.Contains(t, jobs.Problems["old"], "too old")
	flows, err := tracer.TraceKey(ctx, client, []byte("k"), 1)
	require.NoError(t, err)
	assert.Contains(t, flows.Unsearched["old"], "too old")

	audits, err := client.Audit(ctx, replay.Command{From: from}, nil)
	require.NoError(t, err)
	require.Len(t, audits, 2)
	assert.Equal(t, replay.Skipped, audits[0].State, "as a reader")
	assert.Contains(t, audits[1].Audit.Unchecked, replay.Unchecked{Poster: "old", Why: audits[0].Cause}, "as a poster")

	services, err := client.Status(ctx)
	require.NoError(t, err)
	report, err := stalled.Find(ctx, client, services, nil)
	require.NoError(t, err)
	assert.Empty(t, report.Findings)
	require.Len(t, report.Unchecked, 2)
	assert.Contains(t, report.Unchecked[0].Why, "too old")
	assert.Equal(t, "dead letters", report.Unchecked[1].What, "its topic does not exist")
}
