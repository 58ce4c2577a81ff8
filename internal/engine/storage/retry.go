package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/batcher"
	"github.com/reprise/reprise/internal/retry"
	"github.com/reprise/reprise/internal/tracing"
)

const (
	// CallTimeout bounds one driver call, so that a connection that has gone silent is given up.
	CallTimeout = 30 * time.Second
	// LogInterval is how often a failure that goes on is logged.
	LogInterval = 10 * time.Second
)

// OutageBackoff is the back-off for a store or a broker that is failing.
func OutageBackoff() retry.Backoff {
	return retry.Backoff{First: 10 * time.Millisecond, Max: 2 * time.Second}
}

// Transient reports whether an error is the store's trouble, which costs a message no attempt.
// A missing permission counts: it is the deployment's fault, and hits every message alike.
func (c *Client) Transient(err error) bool { return c.Driver.Classify(err) != boxes.Unclassified }

// Call repeats a driver call until it succeeds or finds a conflict, or ctx or the client ends.
// operation names it in logs and errors, as in "listing posts".
func Call[T any](ctx context.Context, c *Client, operation string, call func(context.Context) (T, error)) (result T, err error) {
	err = c.retry(ctx, operation, func() (err error) {
		ctx, cancel := context.WithTimeout(tracing.Suppress(ctx), CallTimeout)
		defer cancel()
		result, err = call(ctx)
		return err
	})
	return result, err
}

// batched is [Call] through a batcher.
func batched[In, Out any, Key comparable](ctx context.Context, c *Client, operation string, b *batcher.Batcher[In, Key, Out], items []In) (results []Out, err error) {
	err = c.retry(ctx, operation, func() (err error) {
		results, err = b.Do(ctx, items...)
		return err
	})
	return results, err
}

func (c *Client) retry(ctx context.Context, operation string, try func() error) error {
	err := OutageBackoff().Do(ctx, try, func(err error) bool {
		return !errors.Is(err, boxes.ErrConflict) && c.ReportFailure(ctx, operation, err)
	})
	if err == nil || errors.Is(err, boxes.ErrConflict) {
		return err
	}
	return c.gaveUp(operation, err)
}

// ReportFailure logs a failed call, at most once a [LogInterval], and reports whether the client is still open.
func (c *Client) ReportFailure(ctx context.Context, operation string, err error) (open bool) {
	if open = c.Lifetime.Err() == nil; open && ctx.Err() == nil {
		c.failureLog.Do(func() {
			c.Log.Warn("the store is failing; work waits for it", "doing", operation, "class", c.Driver.Classify(err).String(), "error", err)
		})
	}
	return open
}

func (c *Client) gaveUp(operation string, err error) error {
	if c.Lifetime.Err() != nil {
		return ErrClosed
	}
	return fmt.Errorf("%s: %w", operation, err)
}
