package replay

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/pace"
	"github.com/reprise/reprise/message"
)

const (
	// ringGap makes a burst of wakes share records. The first waits for nothing.
	ringGap = 5 * time.Millisecond
	// ringTimeout gives a wake up: by then the sweeper's timer has done its work.
	ringTimeout = 2 * time.Second
)

// Bell wakes a service's sweeper from another process, over the control topic.
type Bell struct {
	Producer     *kafka.Producer
	ControlTopic string
	Service      string

	mu      sync.Mutex
	ids     []string
	ringing bool
	ringers sync.WaitGroup
}

// Ring never blocks. Past a batch of ids it drops the rest, which the sweeper's index will find.
func (b *Bell) Ring(ids []boxes.PostID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range ids[:min(len(ids), boxes.MaxBatch-len(b.ids))] {
		b.ids = append(b.ids, id.String())
	}
	if !b.ringing {
		b.ringing = true
		b.ringers.Go(b.ring)
	}
}

// Wait returns when every ring has been sent or given up, or when ctx ends.
func (b *Bell) Wait(ctx context.Context) { pace.Await(ctx, &b.ringers) }

func (b *Bell) ring() {
	for ids := b.take(); ids != nil; ids = b.take() {
		ctx, cancel := context.WithTimeout(context.Background(), ringTimeout)
		if value, err := json.Marshal(Command{Type: TypeWake, Service: b.Service, MessageIDs: ids}); err == nil {
			_ = b.Producer.Send(ctx, message.Record{Topic: b.ControlTopic, Key: []byte(b.Service), Value: value})
		}
		cancel()
		time.Sleep(ringGap)
	}
}

func (b *Bell) take() (ids []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ids, b.ids = b.ids, nil
	b.ringing = ids != nil
	return ids
}
