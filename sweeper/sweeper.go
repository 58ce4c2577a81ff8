package sweeper

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/boxes"
)

const (
	// A woken id that is not in the store belongs to a transaction that has yet to commit.
	// The sweeper looks for it this long, and then leaves it to the timer.
	expectFor = 2 * time.Second
	// maxHints bounds the woken ids in hand. Past it, the index has to find them.
	maxHints       = 10_000
	expireInterval = time.Minute
)

// Config is all required.
type Config struct {
	Store  *boxes.Store
	Logger *slog.Logger
	// Interval is the timer, which is the safety net for a wake that was lost.
	Interval time.Duration
	// OrphanGrace is how long a lost worker's posts are left to their records' redelivery,
	// which keeps their order. It should be well past the session time-out.
	OrphanGrace time.Duration
}

// Sweeper sends a service's due posts.
type Sweeper struct {
	Config
	woken   chan struct{}
	running atomic.Bool

	mu sync.Mutex
	// hints holds the woken ids, and when each came.
	hints map[boxes.PostID]time.Time
}

// New returns a sweeper that has yet to run.
func New(config Config) *Sweeper {
	return &Sweeper{Config: config, woken: make(chan struct{}, 1), hints: make(map[boxes.PostID]time.Time)}
}

// Running reports whether this sweeper is at work, which it is on the leader alone.
func (s *Sweeper) Running() bool { return s.running.Load() }

// Wake starts a sweep at once, with ids in hand, so that an index that lags delays nothing.
func (s *Sweeper) Wake(ids []boxes.PostID) {
	now := time.Now()
	s.mu.Lock()
	for _, id := range ids[:min(len(ids), maxHints-len(s.hints))] {
		s.hints[id] = now
	}
	s.mu.Unlock()
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// Run sweeps until ctx ends. Call it under [Lead].
func (s *Sweeper) Run(ctx context.Context) {
	s.running.Store(true)
	defer s.running.Store(false)
	couriers := newCouriers(s)
	defer couriers.all.Wait()
	var expiring sync.WaitGroup
	defer expiring.Wait()
	expiring.Go(func() { s.expire(ctx) })

	orphanage := orphanage{Sweeper: s}
	for ctx.Err() == nil {
		s.complain(ctx, "looking for a lost worker's posts", orphanage.adopt(ctx))
		pass := pass{Sweeper: s, couriers: couriers}
		s.complain(ctx, "sweeping", pass.run(ctx))
		select {
		case <-s.woken:
		case <-time.After(s.nextLook()):
		case <-ctx.Done():
		}
	}
}

func (s *Sweeper) expire(ctx context.Context) {
	for ticker := time.Tick(expireInterval); ; {
		s.complain(ctx, "deleting what has expired", s.Store.Expire(ctx))
		select {
		case <-ticker:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Sweeper) complain(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil {
		s.Logger.Error("the sweeper failed, and will try again", "doing", doing, "error", err)
	}
}

// takeHints removes the woken ids, and returns them in order, with when each came.
func (s *Sweeper) takeHints() ([]boxes.PostID, map[boxes.PostID]time.Time) {
	s.mu.Lock()
	hints := s.hints
	s.hints = make(map[boxes.PostID]time.Time)
	s.mu.Unlock()
	return slices.SortedFunc(maps.Keys(hints), boxes.PostID.Compare), hints
}

// expect puts back the woken ids that a sweep did not find.
func (s *Sweeper) expect(absent map[boxes.PostID]time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, since := range absent {
		if time.Since(since) < expectFor && len(s.hints) < maxHints {
			s.hints[id] = since
		}
	}
}

// nextLook is the timer's interval, or for an expected id as long again as it has been awaited.
func (s *Sweeper) nextLook() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	wait := s.Interval
	for _, since := range s.hints {
		wait = min(wait, time.Since(since)+time.Millisecond)
	}
	return wait
}
