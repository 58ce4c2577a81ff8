package replay_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// shop is one service that has deposited and sent some messages.
type shop struct {
	*workertest.Rig
	worker *workertest.Running
	client *control.Client
	name   string
	out    message.TopicOf[[]byte]
	ids    []string
}

func openShop(t *testing.T, messages int, settings ...string) *shop {
	t.Parallel()
	return openShopOn(workertest.Embedded(t), messages, settings...)
}

func openShopOn(rig *workertest.Rig, messages int, settings ...string) *shop {
	s := &shop{Rig: rig}
	s.name, s.out = s.Name("shop"), s.Topic("out", 1)
	s.worker = s.StartWith(s.Config("shop", settings...))
	s.client, s.ids = replaytest.Client(s.Rig, "shop"), replaytest.Deposit(s.Rig, s.worker.Store(), s.out, messages)
	return s
}

// everything selects all of the shop's messages, at a rate unless that is 0.
func (s *shop) everything(id string, rate float64) replay.Command {
	command := replay.Command{Type: replay.TypeReplay, Service: s.name, ID: id, Topics: []string{s.out.Name()}}
	if rate > 0 {
		command.Rate = &rate
	}
	return command
}

func (s *shop) replay(command replay.Command) replay.Result {
	s.T.Helper()
	command.Type, command.Service = replay.TypeReplay, s.name
	result, err := s.client.Run(s.T.Context(), command, func(replay.Result) {})
	require.NoError(s.T, err)
	return result
}

// begin returns once the job has reported progress.
func (s *shop) begin(command replay.Command) {
	s.T.Helper()
	value, err := json.Marshal(command)
	require.NoError(s.T, err)
	s.Command(string(value))
	s.Await("the job has a checkpoint", func() bool {
		return slices.ContainsFunc(s.Results(), func(result replay.Result) bool { return result.ID == command.ID && result.Resent > 0 })
	})
}

// resent lists the ids that a replay has sent to the shop's topic.
func (s *shop) resent(replayID string) (ids []string) {
	for _, msg := range s.ReadAll(s.out.Name()) {
		if msg.Replay.ID == replayID {
			ids = append(ids, msg.ID)
		}
	}
	return ids
}
