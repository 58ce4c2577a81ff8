package replay_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// A client that started its sequence numbers again would have the broker drop the next command as a repeat.
func TestACommandArrivesAfterAPassingUnknownTopicID(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	rig.Start("shop")
	replaytest.AwaitLeaders(rig, "shop")
	client := replaytest.Client(rig)
	cancel := func() error {
		_, err := client.Run(t.Context(), replay.Command{Type: replay.TypeCancel, Service: rig.Name("shop"), Job: "no such job"}, nil)
		return err
	}
	require.NoError(t, cancel())
	fault := rig.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: rig.ControlTopic(), Err: kerr.UnknownTopicID, Count: -1})
	require.ErrorIs(t, cancel(), kerr.UnknownTopicID)
	fault.Remove()
	require.NoError(t, cancel())
}

func TestClosingTheClientEndsACallThatWaits(t *testing.T) {
	s := openShop(t, 0)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	client, err := control.NewClient(ctx, control.Config{Brokers: s.Brokers, ControlTopic: s.ControlTopic(), Wait: time.Hour})
	require.NoError(t, err)
	ended := make(chan error, 1)
	go func() {
		_, err := client.Run(ctx, replay.Command{Type: replay.TypeCancel, Service: "absent", Job: "job"}, nil)
		ended <- err
	}()
	s.Await("the command is published", func() bool {
		return slices.ContainsFunc(s.ReadAll(s.ControlTopic()), func(msg message.Message) bool { return string(msg.Key) == "absent" })
	})
	client.Close()
	require.ErrorIs(t, <-ended, kgo.ErrClientClosed)
}
