package boxes

import (
	"context"
	"errors"
)

// ErrNoCausationRole means that the driver is no [CausationTracker].
var ErrNoCausationRole = errors.New("the store's driver does not track causation")

// Tracking reports which boxes can track causation now. An error other than
// [ErrNoCausationRole] means that the probe failed, and the answer is unknown.
// A yes is remembered. A no is asked again, so that a migration needs no restart.
func (s *Store) Tracking(ctx context.Context) (Tracking, error) {
	tracker, ok := s.driver.(CausationTracker)
	if !ok {
		return Tracking{}, ErrNoCausationRole
	}
	if s.tracked.Load() {
		return Tracking{Inbox: true, Outbox: true}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	tracking, err := tracker.ProbeCausation(ctx)
	if err == nil && tracking.Inbox && tracking.Outbox {
		s.tracked.Store(true)
	}
	return tracking, err
}

// Untracked returns why causations cannot be replayed, or the zero Skip if they can.
func (s *Store) Untracked(ctx context.Context) (Skip, error) {
	tracking, err := s.Tracking(ctx)
	if err != nil && !errors.Is(err, ErrNoCausationRole) {
		// An outage must pause a replay, not skip it: wait until the store answers, and ask once more.
		if _, err := s.note(ctx, formatKey); err != nil {
			return Skip{}, err
		}
		tracking, err = s.Tracking(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return Skip{}, context.Cause(ctx)
	case errors.Is(err, ErrNoCausationRole):
		return Skip{Unsupported, err.Error()}, nil
	case err != nil:
		return Skip{ProbeFailed, "the probe for causation tracking failed: " + err.Error()}, nil
	case !tracking.Inbox || !tracking.Outbox:
		return Skip{Unsupported, tracking.Lacks + "; run `reprise provision`"}, nil
	default:
		return Skip{}, nil
	}
}

// Caused lists the posts that the index has under a causation. Ask [Store.Untracked] first.
func (s *Store) Caused(ctx context.Context, causation string, span Span) Listing {
	return s.list(ctx, span, func(ctx context.Context, span Span) ([]PostID, error) {
		tracker, ok := s.driver.(CausationTracker)
		if !ok {
			return nil, nil
		}
		return tracker.Caused(ctx, DigestOf(causation), span, MaxBatch)
	})
}
