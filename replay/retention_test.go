package replay_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/replay"
)

func TestAReplayIsSentAgainWithoutReaderRetentionToALeaderThatRefusesTheField(t *testing.T) {
	t.Parallel()
	r := workertest.Embedded(t)
	r.Topic("control", 1)
	results := r.Topic("control.results", 1).Name()
	publish := func(result replay.Result) {
		value, err := json.Marshal(result)
		require.NoError(t, err)
		r.Produce(&kgo.Record{Topic: results, Value: value})
	}
	for service, seconds := range map[string]float64{"brief": 60, "long": 3600, "for-ever": 0} {
		publish(replay.Result{Service: service, Type: replay.TypeLeader, Profile: &replay.Profile{Topics: []string{"out", "other"}, RetentionSeconds: seconds}})
	}
	client, final := replaytest.Client(r), make(chan replay.Result, 1)
	go func() {
		result, err := client.Run(t.Context(), replay.Command{Type: replay.TypeReplay, Service: "old", ID: "r", Topics: []string{"out"}}, func(replay.Result) {})
		assert.NoError(t, err)
		final <- result
	}()
	answer := func(offset int, state replay.State, cause string) replay.Command {
		var command replay.Command
		require.NoError(t, json.Unmarshal(testenv.Consume(t, r.Brokers, r.ControlTopic(), offset+1)[offset].Value, &command))
		publish(replay.Result{ID: "r", Service: "old", State: state, Cause: cause, Position: fmt.Sprintf("%s:0:%d:0", r.ControlTopic(), offset)})
		return command
	}

	first := answer(0, replay.Refused, `unknown field "reader_retention": the fields are type, service`)
	assert.Equal(t, map[string]float64{"out": 60}, first.ReaderRetention)
	assert.Nil(t, answer(1, replay.Done, "").ReaderRetention)
	assert.Equal(t, replay.Done, (<-final).State)
}
