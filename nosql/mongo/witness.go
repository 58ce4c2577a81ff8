package mongo

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	wire "go.mongodb.org/mongo-driver/v2/x/mongo/driver"
)

// witness remembers the command that failed in a handler's part of a transaction.
//
// The server aborts a transaction at its first failure, and calls all that follows
// transient. Without the first cause, a handler that ignores a duplicate key would
// be run again for ever.
type witness struct {
	mu      sync.Mutex
	failure error
	revokes []context.CancelFunc
}

type witnessKey struct{}

// watch returns a context whose commands w sees.
func (w *witness) watch(ctx context.Context) context.Context {
	return context.WithValue(ctx, witnessKey{}, w)
}

// watchUntil is watch for a context that ends at deadline, at revoke, or at a failure that
// is not transient. Calls after such a failure then return no error that passes for transient.
func (w *witness) watchUntil(ctx context.Context, deadline time.Time) context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx, cancel := context.WithDeadline(w.watch(ctx), deadline)
	w.revokes = append(w.revokes, cancel)
	if w.failure != nil && !transient(w.failure) {
		cancel()
	}
	return ctx
}

func (w *witness) revoke() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, cancel := range w.revokes {
		cancel()
	}
}

// cause is the first failure since the last success.
func (w *witness) cause() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure
}

func (w *witness) see(failure error) {
	w.mu.Lock()
	if w.failure == nil || failure == nil {
		w.failure = failure
	}
	w.mu.Unlock()
	if failure != nil && !transient(failure) {
		w.revoke()
	}
}

func witnessMonitor() *event.CommandMonitor {
	return &event.CommandMonitor{
		Succeeded: func(ctx context.Context, e *event.CommandSucceededEvent) {
			if w, ok := ctx.Value(witnessKey{}).(*witness); ok {
				w.see(writeError(e))
			}
		},
		Failed: func(ctx context.Context, e *event.CommandFailedEvent) {
			if w, ok := ctx.Value(witnessKey{}).(*witness); ok {
				w.see(commandError(e))
			}
		},
	}
}

// writeError finds the failure inside a reply that counts as a success.
func writeError(e *event.CommandSucceededEvent) error {
	first, ok := e.Reply.Lookup("writeErrors", "0").DocumentOK()
	if !ok {
		return nil
	}
	code, _ := first.Lookup("code").Int32OK()
	text, _ := first.Lookup("errmsg").StringValueOK()
	return mongo.CommandError{Code: code, Message: text}
}

// commandError gives the failure in the form that the command's caller gets it.
func commandError(e *event.CommandFailedEvent) error {
	if raw, ok := errors.AsType[wire.Error](e.Failure); ok {
		return mongo.CommandError{Code: raw.Code, Name: raw.Name, Message: raw.Message, Labels: raw.Labels, Wrapped: raw.Wrapped}
	}
	return e.Failure
}
