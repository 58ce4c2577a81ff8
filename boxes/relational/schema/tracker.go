package schema

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/reprise/reprise/boxes"
)

// Tracker remembers a store's shape, so that a message costs no look at the schema.
type Tracker struct {
	store Inspector
	// turn keeps an older answer from replacing a newer.
	turn *semaphore.Weighted
	last atomic.Pointer[layout]
}

type layout struct {
	Shape
	inbox, outbox Table
	installed     bool
}

// Track inspects the store for the first time.
func Track(ctx context.Context, store Inspector) (*Tracker, error) {
	tracker := &Tracker{store: store, turn: semaphore.NewWeighted(1)}
	_, err := tracker.Refresh(ctx)
	return tracker, err
}

// Refresh inspects the live store.
func (t *Tracker) Refresh(ctx context.Context) (Shape, error) {
	if err := t.turn.Acquire(ctx, 1); err != nil {
		return Shape{}, err
	}
	defer t.turn.Release(1)
	shape, err := Inspect(ctx, t.store)
	if err != nil {
		return Shape{}, err
	}
	t.last.Store(&layout{
		Shape: shape, inbox: shape.Of(Inbox), outbox: shape.Of(Outbox),
		installed: shape.HasTable(Inbox) && shape.HasTable(Outbox),
	})
	return shape, nil
}

// Boxes returns both tables with the columns that they had when last seen.
// It asks the store only while they have never been seen.
func (t *Tracker) Boxes(ctx context.Context) (inbox, outbox Table, err error) {
	if !t.last.Load().installed {
		_, err = t.Refresh(ctx)
	}
	last := t.last.Load()
	if err == nil && !last.installed {
		err = errors.New("the store has no inbox or no outbox: run `reprise provision`")
	}
	return last.inbox, last.outbox, err
}

// Probe asks the live store which boxes can track causation.
func (t *Tracker) Probe(ctx context.Context) (boxes.Tracking, error) {
	shape, err := t.Refresh(ctx)
	if err != nil {
		return boxes.Tracking{}, err
	}
	return shape.Tracking(), nil
}

// FindsCauses reports whether [ByCausation] can be read. Only a no is asked again.
func (t *Tracker) FindsCauses(ctx context.Context) (bool, error) {
	if t.last.Load().has(Outbox, ByCausation.Name) {
		return true, nil
	}
	tracking, err := t.Probe(ctx)
	return tracking.Outbox, err
}
