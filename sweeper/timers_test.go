package sweeper_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/testenv/faults"
	"github.com/reprise/reprise/message"
)

func (s *fixture) schedule(store *engine.Store, topic string, delay time.Duration, bodies ...string) {
	for chunk := range slices.Chunk(bodies, 500) {
		var drafts []message.Draft
		for _, body := range chunk {
			drafts = append(drafts, draft(topic, body).After(delay))
		}
		_, err := store.Deposit(s.t.Context(), drafts...)
		require.NoError(s.t, err)
	}
}

func TestATimerIsSentOnTimeAndNeverEarly(t *testing.T) {
	for _, delay := range []time.Duration{time.Second, interval / 2, 2*interval + time.Second, 3*interval + time.Second, 100*interval + time.Second} {
		withSweeper(t, func(t *testing.T, s *fixture) {
			s.schedule(s.store, "out", delay, "timer")
			s.deposit(s.store, "out", "plain")
			assert.Equal(t, []string{"plain"}, s.after(delay-time.Millisecond, "out"), delay)
			assert.Equal(t, []string{"plain", "timer"}, s.after(20*time.Millisecond, "out"), delay)
			assert.Len(t, s.after(3*interval, "out"), 2, delay)
		})
	}
}

func TestATimerWhoseWakeIsLostIsSentWithinAnInterval(t *testing.T) {
	withSweeper(t, func(t *testing.T, s *fixture) {
		s.schedule(s.otherProcess(), "out", time.Second, "timer")
		assert.Equal(t, []string{"timer"}, s.after(interval, "out"))
	})
}

func TestAWokenTimerIsOnTimeThoughTheIndexLags(t *testing.T) {
	withSweeper(t, func(t *testing.T, s *fixture) {
		s.faults.Set(faults.On(faults.Empty, "Queued"))
		s.schedule(s.store, "out", 10*time.Second, "timer")
		assert.Equal(t, []string{"timer"}, s.after(10*time.Second+20*time.Millisecond, "out"))
	})
}

func TestTimersThatAreFarOffCostASweepNothing(t *testing.T) {
	withSweeper(t, func(t *testing.T, s *fixture) {
		callsInTenSweeps := func() int64 {
			var calls atomic.Int64
			s.faults.Set(faults.On(func(call faults.Call) error { calls.Add(1); return call.Do() }, "Queued", "Posts"))
			s.after(10*interval, "out")
			s.faults.Set(nil)
			return calls.Load()
		}
		none := callsInTenSweeps()
		s.schedule(s.store, "out", 1000*interval, numbers(2000)...)
		assert.Equal(t, none, callsInTenSweeps())

		item, err := s.driver.Item(t.Context(), boxes.ItemKey{Kind: "format", Name: "version"})
		require.NoError(t, err)
		assert.Equal(t, "2", string(item.Value), "a worker that knows no timers must refuse this store")
	})
}

func TestManyTimersAreSentInOrderAndAStuckTopicDelaysNoOther(t *testing.T) {
	withSweeper(t, func(t *testing.T, s *fixture) {
		s.setDown("stuck", true)
		together, spread := numbers(2*queuedPosts), numbers(1200)
		s.schedule(s.store, "stuck", 5*interval, together...)
		s.schedule(s.store, "out", 5*interval, together...)
		for i, body := range spread {
			s.schedule(s.store, "spread", 6*interval+time.Duration(i)*30*time.Millisecond, body)
		}

		assert.Empty(t, s.after(5*interval-time.Millisecond, "out"))
		assert.Equal(t, together, s.after(101*time.Millisecond, "out"))
		assert.Equal(t, spread[:1000], s.after(interval+999*30*time.Millisecond-80*time.Millisecond, "spread"))
		s.setDown("stuck", false)
		assert.Equal(t, together, s.after(interval, "stuck"))
	})
}

func TestABurstOfTimersThatOutgrowsMemoryIsReadAtMostTwice(t *testing.T) {
	withSweeper(t, func(t *testing.T, s *fixture) {
		bodies := numbers(3 * queuedPosts)
		for i := range bodies {
			bodies[i] += strings.Repeat(" ", 2<<10)
		}
		s.schedule(s.store, "slow", 5*interval, bodies...)
		s.latency.Store(int64(time.Millisecond))
		cost := s.measure()
		require.True(t, slices.Equal(bodies, s.after(5*interval+time.Minute, "slow")), "all are sent, in order")
		assert.LessOrEqual(t, cost.rows.Load(), int64(2*len(bodies)))
	})
}

func TestATimerCountsAsOutstandingOnlyOnceItIsDue(t *testing.T) {
	withSweeper(t, func(t *testing.T, s *fixture) {
		s.setDown("out", true)
		due := boxes.PostIDAt(time.Now().Add(time.Hour)).Time()
		s.schedule(s.store, "out", time.Hour, "timer")
		backlog, err := s.store.Backlog(t.Context())
		require.NoError(t, err)
		assert.Equal(t, outbox.Backlog{Timers: 1, NextTimer: due}, backlog)

		s.after(2*time.Hour, "out")
		backlog, err = s.store.Backlog(t.Context())
		require.NoError(t, err)
		assert.Equal(t, outbox.Backlog{Outstanding: 1, OldestUnsent: due}, backlog)
	})
}

func TestATimerThatIsDueAtOnceOvertakesNoEarlierOneWhoseWakeWasLost(t *testing.T) {
	withSweeper(t, func(t *testing.T, s *fixture) {
		s.schedule(s.otherProcess(), "out", time.Second, "first")
		time.Sleep(time.Until(boxes.PostIDAt(time.Now().Add(2 * time.Second)).Time()))
		s.schedule(s.store, "out", 0, "second")
		assert.Equal(t, []string{"first", "second"}, s.after(interval, "out"))
	})
}

func TestATimerThatCommitsJustBeforeItIsDueIsOnTime(t *testing.T) {
	withSweeper(t, func(t *testing.T, s *fixture) {
		const delay = 4*interval + interval/2
		_, err := s.store.DepositWith(t.Context(), []message.Draft{draft("out", "timer").After(delay)}, func(rows []boxes.OutboxRow) error {
			time.Sleep(delay - time.Second)
			return s.driver.Commit(t.Context(), []boxes.Change{{Posts: rows}})[0]
		})
		require.NoError(t, err)
		assert.Equal(t, []string{"timer"}, s.after(time.Second+20*time.Millisecond, "out"))
	})
}

func TestADepositOfATimerEndsWithItsContext(t *testing.T) {
	withSweeper(t, func(t *testing.T, s *fixture) {
		s.faults.Set(faults.Down)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		_, err := s.store.Deposit(ctx, draft("out", "timer").After(time.Hour))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestAServiceWithNoTimersListsThemOnceForEachSweepAndEachCount(t *testing.T) {
	withSweeper(t, func(t *testing.T, s *fixture) {
		var listings atomic.Int64
		s.faults.Set(faults.On(func(call faults.Call) error { listings.Add(1); return call.Do() }, "Queued"))
		s.after(10*interval, "out")
		assert.LessOrEqual(t, listings.Swap(0), int64(3*10), "Due, Sending and Scheduled")
		_, err := s.store.Backlog(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 4, listings.Load(), "those and Parked")
	})
}
