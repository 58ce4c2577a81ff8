package consumer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/message"
)

type partitionID struct {
	topic  string
	number int32
}

// partition is one assignment of a partition to this consumer.
type partition struct {
	partitionID
	consumer *Consumer
	// mayStart ends with the assignment. Handlers that have started run on.
	mayStart context.Context
	stop     context.CancelFunc
	lanes    sync.WaitGroup
	load     load
	paused   atomic.Bool

	mu     sync.Mutex
	ledger ledger
	byKey  map[string]*lane
}

// lane handles the records of one key in order. It starts the next when the last has
// committed; the sends trail behind, in the same order.
type lane struct {
	key string
	// Guarded by the partition's mutex.
	queue      []*held
	running    bool
	unfinished int

	// Only the running goroutine uses the rest.

	// lastSend is closed when the latest record's posts have been sent.
	lastSend chan struct{}
	// brisk is set if the latest record was handled quickly.
	brisk bool
	// reserved are the tasks that were claimed ahead of their turn.
	reserved []*dispatcher.Task
}

// held is a record between its fetch and its finish.
type held struct {
	receipt
	record   message.Record
	position message.Position
	size     int
	// plan is nil until the record has been read.
	plan *plan
}

func (c *Consumer) partition(ctx context.Context, id partitionID) *partition {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.partitions[id]
	if p == nil {
		p = &partition{partitionID: id, consumer: c, byKey: make(map[string]*lane)}
		p.mayStart, p.stop = context.WithCancel(ctx)
		c.partitions[id] = p
	}
	return p
}

func (p *partition) committable() (kgo.EpochOffset, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ledger.committable()
}

func (p *partition) add(records []*kgo.Record) {
	for _, fetched := range records {
		h := new(held)
		h.record, h.position = kafka.Detach(fetched)
		h.size = h.record.Size()

		p.mu.Lock()
		if p.ledger.open(&h.receipt, fetched.LeaderEpoch, fetched.Offset); fetched.Attrs.IsControl() {
			p.ledger.finish(&h.receipt)
		} else {
			p.enqueue(h)
		}
		p.mu.Unlock()
	}
}

func (p *partition) enqueue(h *held) {
	p.load.add(1, h.size)
	p.consumer.load.add(1, h.size)
	l := p.byKey[string(h.record.Key)]
	if l == nil {
		if l = (&lane{key: string(h.record.Key)}); l.key != "" { // a record without a key gets a lane to itself
			p.byKey[l.key] = l
		}
	}
	l.queue = append(l.queue, h)
	l.unfinished++
	if !l.running {
		l.running = true
		p.spawn(func() { p.runLane(l) })
	}
}

func (p *partition) spawn(work func()) {
	p.lanes.Add(1)
	p.consumer.lanes.Go(func() {
		defer p.lanes.Done()
		work()
	})
}

func (p *partition) runLane(l *lane) {
	for h := p.next(l); h != nil; h = p.next(l) {
		// Stopping is for good, so no later record can start once one has been left.
		d := delivery{partition: p, lane: l, held: h}
		d.parts.Store(1)
		began := time.Now()
		finished := p.mayStart.Err() == nil && d.handle()
		if l.brisk = time.Since(began) < briskHandling; !finished {
			l.unreserve()
		}
		d.done(finished)
	}
}

func (p *partition) next(l *lane) *held {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(l.queue) == 0 {
		l.queue, l.running = nil, false
		return nil
	}
	h := l.queue[0]
	l.queue[0], l.queue = nil, l.queue[1:]
	return h
}
