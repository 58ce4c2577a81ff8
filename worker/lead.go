package worker

import (
	"context"
	"sync"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/replay"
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
		Wake:    w.sweeper.Wake,
		Pressed: func() bool { return w.consumer.Held() >= min(boxes.MaxBatch, w.settings.MaxHeld) },
	})
}
