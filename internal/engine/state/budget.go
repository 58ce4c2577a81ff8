package state

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/reprise/reprise/boxes"
)

const (
	// maxBytesInUse bounds the values of one state name that handlers are working on. Each is copied a few times.
	maxBytesInUse = 2 << 20
	// A turn keeps room for its value to grow, but more than smallGrowth only for keepRoomFor, so that slow handlers hold back no others.
	smallGrowth = 2 << 10
	keepRoomFor = 500 * time.Millisecond
)

// budget bounds the turns of one state name by their bytes. A value's size is unknown until it is
// read, and its growth until the turn ends, so a turn takes as much as recent ones needed.
type budget struct {
	bytes *semaphore.Weighted
	// queue lets one turn at a time wait for bytes, so that the others ask by the latest estimates.
	queue        *semaphore.Weighted
	size, growth estimate
}

func newBudget() *budget {
	b := &budget{bytes: semaphore.NewWeighted(maxBytesInUse), queue: semaphore.NewWeighted(1)}
	b.size.Store(boxes.MaxStateBytes)
	b.growth.Store(boxes.MaxStateBytes)
	return b
}

func (b *budget) perTurn() int64 { return min(b.size.Load()+b.growth.Load(), boxes.MaxStateBytes) }

// estimate is a number of bytes that rises at once, and falls slowly.
type estimate struct{ atomic.Int64 }

func (e *estimate) observe(bytes int) { e.Store(max(int64(bytes), e.Load()*31/32)) }

// reservation is what one turn has taken from a budget.
type reservation struct {
	budget *budget
	bytes  atomic.Int64
	timer  *time.Timer
}

// take reports whether there was room by the deadline.
func (r *reservation) take(ctx context.Context, deadline time.Time) bool {
	b := r.budget
	bytes := b.perTurn()
	if !b.bytes.TryAcquire(bytes) {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		if b.queue.Acquire(ctx, 1) != nil {
			return false
		}
		defer b.queue.Release(1)
		bytes = b.perTurn()
		if b.bytes.Acquire(ctx, bytes) != nil {
			return false
		}
	}
	r.bytes.Store(bytes)
	return true
}

// fit gives back what a value of this size will not need.
func (r *reservation) fit(size int) {
	r.budget.size.observe(size)
	growth := r.budget.growth.Load()
	if r.shrink(int64(size) + growth); growth > smallGrowth {
		r.timer = time.AfterFunc(keepRoomFor, func() { r.shrink(int64(size)) })
	}
}

func (r *reservation) shrink(to int64) {
	for held := r.bytes.Load(); held > to; held = r.bytes.Load() {
		if r.bytes.CompareAndSwap(held, to) {
			r.budget.bytes.Release(held - to)
		}
	}
}

func (r *reservation) release() {
	if r.shrink(0); r.timer != nil {
		r.timer.Stop()
	}
}
