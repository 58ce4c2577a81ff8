// Package pace waits: between retries, and for a while, but never past a context.
package pace

import (
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Backoff gives delays that double from First up to Max, with jitter.
// It costs nothing until the first delay is asked for.
type Backoff struct {
	First, Max time.Duration
	delays     *backoff.ExponentialBackOff
}

// Next returns the next delay.
func (b *Backoff) Next() time.Duration {
	if b.delays == nil {
		b.delays = &backoff.ExponentialBackOff{
			InitialInterval: min(b.First, b.Max), MaxInterval: b.Max, Multiplier: 2, RandomizationFactor: 0.25,
		}
	}
	return b.delays.NextBackOff()
}

// Reset makes the next delay the first again.
func (b *Backoff) Reset() { b.delays = nil }

// Wait sleeps for the next delay.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Sleep waits for d. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// WhileBusy is the back-off for looking again at something that is in another's hands.
func WhileBusy() Backoff { return Backoff{First: 10 * time.Millisecond, Max: time.Second} }

// Await reports whether the group finished before ctx ended.
func Await(ctx context.Context, group *sync.WaitGroup) bool {
	finished := make(chan struct{})
	go func() {
		group.Wait()
		close(finished)
	}()
	select {
	case <-finished:
		return true
	case <-ctx.Done():
		return false
	}
}
