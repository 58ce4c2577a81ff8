package sweeper

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/reprise/reprise/boxes"
)

const (
	// patience is how long a pass waits for a topic before it goes on without it.
	patience = 250 * time.Millisecond
	// maxWaiting bounds the ids remembered for stuck topics. The rest are read again at each pass.
	maxWaiting = 200_000
)

// couriers send each topic's posts apart from the others', so that a failing topic holds back no other.
type couriers struct {
	sweeper *Sweeper
	all     sync.WaitGroup

	// waiting holds the topics of posts that were read and left, so that passes need
	// not read them again while those topics are stuck. Only the sweeping goroutine uses it.
	waiting map[boxes.PostID]string

	mu sync.Mutex
	// out holds the topics that a courier is out for: true once a pass has given up waiting.
	out map[string]bool
}

func newCouriers(s *Sweeper) *couriers {
	return &couriers{sweeper: s, out: make(map[string]bool), waiting: make(map[boxes.PostID]string)}
}

// dispatch sends and marks each topic's posts, and returns the topics that are still at it after a while.
func (c *couriers) dispatch(ctx context.Context, byTopic map[string][]boxes.Post) (stuck []string) {
	back := make(chan struct{}, len(byTopic))
	for topic, posts := range byTopic {
		c.mu.Lock()
		c.out[topic] = false
		c.mu.Unlock()
		c.all.Go(func() {
			c.sweeper.complain(ctx, "sending to "+topic, c.sweeper.Store.SendDue(ctx, posts))
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.out[topic] {
				c.sweeper.Wake(nil)
			}
			delete(c.out, topic)
			back <- struct{}{}
		})
	}
	timeout := time.After(patience)
	for range byTopic {
		select {
		case <-back:
		case <-timeout:
			return c.giveUp(byTopic)
		}
	}
	return nil
}

func (c *couriers) giveUp(byTopic map[string][]boxes.Post) (stuck []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for topic := range byTopic {
		if _, out := c.out[topic]; out {
			c.out[topic] = true
			stuck = append(stuck, topic)
		}
	}
	return stuck
}

// stuckTopics starts a pass: it returns the topics that are still stuck, and forgets the posts of the others.
func (c *couriers) stuckTopics() map[string]bool {
	c.mu.Lock()
	stuck := maps.Clone(c.out)
	c.mu.Unlock()
	maps.DeleteFunc(c.waiting, func(_ boxes.PostID, topic string) bool { return !stuck[topic] })
	return stuck
}

func (c *couriers) anyFreed(held map[string]bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for topic := range held {
		if !c.out[topic] {
			return true
		}
	}
	return false
}

func (c *couriers) wait(id boxes.PostID, topic string) {
	if len(c.waiting) < maxWaiting {
		c.waiting[id] = topic
	}
}

func (c *couriers) isWaiting(id boxes.PostID) bool { return c.waiting[id] != "" }
