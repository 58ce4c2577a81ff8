package dispatcher

import (
	"errors"
	"time"
)

// ErrDuplicate is the cause of the error that the [Throw] action raises.
var ErrDuplicate = errors.New("already handled")

// directive is an error that says what to do with the message. The outermost one counts.
type directive struct {
	error
	reject bool
	free   bool
	after  time.Duration
}

func (d *directive) Unwrap() error { return d.error }

func direct(d directive) error {
	if d.error == nil {
		return nil
	}
	return &d
}

func directiveOf(err error) directive {
	if d, ok := errors.AsType[*directive](err); ok {
		return *d
	}
	return directive{error: err}
}

// Retry spends an attempt, and runs the handler again after the usual back-off.
// Any plain error does that; Retry overrides what a wrapped error asks for.
// Like the other three, it returns nil for a nil cause.
func Retry(cause error) error { return direct(directive{error: cause}) }

// RetryAfter spends an attempt, and runs the handler again after delay.
// Later messages of the same key wait meanwhile.
func RetryAfter(delay time.Duration, cause error) error {
	return direct(directive{error: cause, after: delay})
}

// Reject dead-letters the message at once.
func Reject(cause error) error { return direct(directive{error: cause, reject: true}) }

// Pause says that something the handler needs is down. The message is retried with
// back-off for as long as that lasts; it spends no attempt, and is never dead-lettered.
func Pause(cause error) error { return direct(directive{error: cause, free: true}) }
