package worker

import (
	"context"
	"slices"
	"sync"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/sweeper"
)

// lead does the leader's duties for one term: sweeping, and obeying the control topic.
func (w *Worker) lead(ctx context.Context) error {
	w.log.Info("this worker leads")
	ctx, cancel := context.WithCancel(ctx)
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	defer cancel()
	sweeping.Go(func() { w.sweeper.Run(ctx) })
	return replay.Serve(ctx, replay.Config{
		Store: w.store, Producer: w.producer, Logger: w.log, ControlTopic: w.settings.ControlTopic,
		Profile: w.profile(),
		Leader:  func(ctx context.Context) (boxes.Token, error) { return sweeper.Leader(ctx, w.store) },
		Wake:    w.sweeper.Wake,
		Pressed: func() bool { return w.consumer.Held() >= min(boxes.MaxBatch, w.settings.MaxHeld) },
	})
}

func (w *Worker) profile() replay.Profile {
	profile := replay.Profile{Topics: w.dispatcher.Topics(), DeadLetterTopic: w.settings.DeadLetters(), RetentionSeconds: w.settings.Retention.Seconds()}
	ownIDs := w.settings.IDHeader != "" || w.settings.IDField != ""
	for _, pipeline := range w.dispatcher.Describe() {
		if (ownIDs || !pipeline.HasInbox) && !slices.Contains(profile.Untraced, pipeline.Topic) {
			profile.Untraced = append(profile.Untraced, pipeline.Topic)
		}
	}
	return profile
}
