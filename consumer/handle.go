package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/dispatch"
	"github.com/reprise/reprise/internal/metrics"
)

// work runs a task, and then any that its end lets start.
func (c *Consumer) work(t *scheduledTask) {
	for t != nil {
		if t.dead != nil {
			sent := c.deadLetter(t)
			c.mu.Lock()
			c.release(t)
			t.lane.endTask(t)
			t.lane.current.abandoned = t.lane.current.abandoned || !sent
		} else {
			outcome, wait := c.try(t)
			c.mu.Lock()
			c.release(t)
			c.applyOutcome(t, outcome, wait)
		}
		c.schedule() // first, so that the lane's next record does not overtake tasks that have been waiting
		c.advance(t.lane)
		t = c.unlockAndTake()
	}
}

// try runs the task once. If it must be retried, wait is the delay.
func (c *Consumer) try(t *scheduledTask) (outcome dispatch.Result, wait time.Duration) {
	l, began := t.lane, time.Now()
	if l.fast {
		c.claimAhead(t)
	}
	if t.queue.limit > 0 {
		t.options.AfterRun = func() {
			c.mu.Lock()
			defer c.unlock()
			t.leaveHandler()
			c.startNext(t.queue)
		}
	}
	t.options.Suspended = func(owner boxes.Token) bool { return !c.hasReadPausesAs(owner) || t.queue.suspended.Load() }
	t.options.Following = func() []dispatch.Task { return c.following(t) }
	outcome = t.task.Try(c.workCtx, l.startCtx, t.options)
	l.claimedAhead = slices.DeleteFunc(l.claimedAhead, isUnreserved)
	l.fast = outcome.Err == nil && time.Since(began) < fastHandling
	if c.trackOutcome(t, outcome); outcome.Err != nil && outcome.Verdict != dispatch.Dead {
		wait = c.retryDelay(t, outcome)
	}
	return outcome, wait
}

func isUnreserved(task dispatch.Task) bool { return !task.Reserved() }

// applyOutcome finishes, requeues or dead-letters a task after a try. The caller holds the lock.
func (c *Consumer) applyOutcome(t *scheduledTask, outcome dispatch.Result, wait time.Duration) {
	t.lane.takeFollowing(outcome.Following)
	c.queueSends(t.lane, outcome.Posts)
	t.paused = outcome.Verdict == dispatch.Paused || outcome.Health == dispatch.HealthRemoteDown
	wasProbe := t.options.KeepClaim
	switch staysProbe := c.updateOutage(t, outcome); {
	case staysProbe:
		t.state = queued
		t.pauses.Reset() // or the next probe's success would find this one waiting out the longest delay
	case outcome.Verdict == dispatch.Dead:
		dead := outcome
		t.dead, t.queue, t.paused = &dead, c.deadLetters, false
	case outcome.Err != nil:
		if wasProbe && t.task.Reserved() { // the lane releases the claim when it has nothing to run
			t.lane.claimedAhead = append(t.lane.claimedAhead, t.task)
		}
		c.delay(t, wait)
	default:
		t.lane.endTask(t)
	}
}

func (c *Consumer) retryDelay(t *scheduledTask, outcome dispatch.Result) time.Duration {
	if outcome.Verdict == dispatch.Busy || t.lane.startCtx.Err() != nil {
		return t.busy.Next()
	}
	msg := &t.lane.current.msg
	about := []any{"handler", outcome.Handler, "topic", msg.Topic, "id", t.task.MessageID(), "error", outcome.Err}
	metrics.Retries.Add(c.workCtx, 1, metrics.Label("handler", outcome.Handler), metrics.Label("reason", outcome.Verdict.String()))
	if outcome.Verdict == dispatch.Paused {
		c.pauseLog.Do(func() { c.Logger.Warn("a handler is paused; its messages wait, and spend no attempts", about...) })
		return cmp.Or(outcome.After, t.pauses.Next())
	}
	delay := cmp.Or(outcome.After, t.failures.Next())
	if c.retryLog.Allow() {
		c.Logger.Warn("a handler failed, and will be retried", append(about, "attempts", outcome.Attempts, "in", delay)...)
	}
	return delay
}
