package sweeper

import (
	"context"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/retry"
)

// run makes a pass at each wake and at each interval, and refills queues in between.
func (s *scanner) run(ctx context.Context) {
	backoff := retry.Backoff{First: 100 * time.Millisecond, Max: s.Interval}
	for passDue := true; ctx.Err() == nil; {
		busy, err := s.step(ctx, passDue)
		if err != nil {
			s.logFailure(ctx, "sweeping", err)
			// Some posts may be neither queued nor spilled now, so nothing is refilled before a pass has covered it.
			s.spills, s.scanned = spillIndex{}, boxes.PostID{}
			passDue = backoff.Wait(ctx) == nil
			continue
		}
		backoff.Reset()
		passDue = s.wait(ctx, busy)
	}
}

// step makes a pass if one is due, and then a refill. It reports whether there may be more to refill.
func (s *scanner) step(ctx context.Context, passDue bool) (busy bool, err error) {
	s.scanning.Lock()
	defer s.scanning.Unlock()
	if passDue {
		if err := s.pass(ctx); err != nil {
			return false, err
		}
	}
	return s.refill(ctx)
}

// wait returns when there is something to do, and reports whether that includes a pass.
func (s *scanner) wait(ctx context.Context, busy bool) (passDue bool) {
	if busy {
		signal(s.runningLow)
	}
	next := s.nextPass()
	select {
	case <-s.woken:
		return true
	case <-time.After(time.Until(next)):
		return true
	case <-s.runningLow:
		return !time.Now().Before(next)
	case <-ctx.Done():
		return false
	}
}

// nextPass is one interval after the last pass, or when a timer is due. While an id from a wake is absent, passes come sooner, at doubling delays.
func (s *scanner) nextPass() time.Time {
	wait := s.timers.waitFrom(s.lastPassEnd, s.Interval)
	for _, since := range s.absent {
		if awaited := s.lastPassEnd.Sub(since); awaited < maxCommitWait {
			wait = min(wait, awaited+time.Millisecond)
		}
	}
	return s.lastPassEnd.Add(wait)
}
