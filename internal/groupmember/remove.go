package groupmember

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/kv"
	"github.com/reprise/reprise/internal/kafka"
)

const (
	// removeTimeout bounds one pass over the members.
	removeTimeout = 10 * time.Second
	// logInterval is the least time between two warnings.
	logInterval = 10 * time.Second
)

// Store is what [RemoveLost] needs of the engine.
type Store interface {
	kv.Client
	Service() string
	Alive(ctx context.Context, owner boxes.Token) (bool, error)
	NextHeartbeat() <-chan struct{}
}

// RemoveLost runs on the leader until ctx ends. It removes from the consumer group the members whose
// workers have lost the store or the broker, so that their partitions move at once.
func RemoveLost(ctx context.Context, store Store, producer *kafka.Producer, log *slog.Logger) {
	warnings := rate.Sometimes{Interval: logInterval}
	for {
		heartbeat := store.NextHeartbeat()
		if err := removeLost(ctx, store, producer); err != nil && ctx.Err() == nil {
			warnings.Do(func() {
				log.Warn("could not remove a lost worker from the consumer group; it will be tried again", "error", err)
			})
		}
		select {
		case <-heartbeat:
		case <-ctx.Done():
			return
		}
	}
}

func removeLost(ctx context.Context, store Store, producer *kafka.Producer) error {
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	items, damaged, err := Bucket(store).ListReadable(ctx)
	if err != nil {
		return err
	}
	for _, item := range items {
		alive, err := store.Alive(ctx, item.Value.Owner)
		if err != nil {
			return err
		}
		if alive && !item.Value.Ended {
			continue
		}
		if err := producer.RemoveMember(ctx, store.Service(), item.Value.ID); err != nil {
			return err
		}
		if err := Bucket(store).Delete(ctx, item.Value.Session.String(), item.Token); err != nil {
			return err
		}
	}
	return errors.Join(damaged...)
}
