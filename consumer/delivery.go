package consumer

import (
	"sync/atomic"

	"github.com/reprise/reprise/boxes"
)

// delivery is a record on its way through its lane.
type delivery struct {
	*partition
	*held
	lane *lane
	// parts counts the handling and the sends that have yet to end.
	parts atomic.Int32
	left  atomic.Bool
}

// done ends one part. If any was left undone, the record stays in the ledger, and the offset stops at it.
func (d *delivery) done(finished bool) {
	if !finished {
		d.left.Store(true)
	}
	if d.parts.Add(-1) > 0 {
		return
	}
	d.mu.Lock()
	if !d.left.Load() {
		d.ledger.finish(&d.receipt)
	}
	if d.lane.unfinished--; d.lane.unfinished == 0 {
		delete(d.byKey, d.lane.key)
	}
	d.mu.Unlock()
	d.unload(d.size)
}

// trail sends and marks committed posts, after those of the lane's earlier records.
// It returns at once, unless too many bytes are unsent already.
func (d *delivery) trail(posts []boxes.Post) {
	c := d.consumer
	var bytes int64
	for i := range posts {
		bytes += int64(posts[i].Record.Size())
	}
	bytes = min(bytes, int64(c.MaxHeldBytes))
	if c.unsent.Acquire(c.working, bytes) != nil {
		d.left.Store(true)
		return
	}
	earlier, sent := d.lane.lastSend, make(chan struct{})
	d.lane.lastSend = sent
	d.parts.Add(1)
	d.spawn(func() {
		defer c.unsent.Release(bytes)
		if earlier != nil {
			<-earlier
		}
		// A send fails only when working has ended, and then no later one can begin.
		receipt, err := c.Store.Send(c.working, posts)
		close(sent)
		d.done(err == nil && c.Store.Mark(c.working, receipt) == nil)
	})
}
