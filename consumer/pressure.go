package consumer

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// load is what a partition, or the whole consumer, holds.
type load struct{ records, bytes atomic.Int64 }

func (l *load) add(records, bytes int) {
	l.records.Add(int64(records))
	l.bytes.Add(int64(bytes))
}

// fullness is 1 at the bound, by count or by bytes.
func (c *Consumer) fullness(l *load) float64 {
	return max(float64(l.records.Load())/float64(c.MaxHeld), float64(l.bytes.Load())/float64(c.MaxHeldBytes))
}

// regulate pauses, once the consumer is at its bound, the partitions that hold more than an
// even share. The others go on, so a stuck key stops no partition but its own, and the total
// stays under twice the bound and one fetch.
func (c *Consumer) regulate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	total, shares := c.fullness(&c.load), float64(len(c.partitions))
	for _, p := range c.partitions {
		// A pause throws away what was fetched ahead, so a partition resumes only with room to spare.
		threshold := 1.0
		if p.paused.Load() {
			threshold = resumeBelow
		}
		p.setPaused(c.client, total >= threshold && c.fullness(&p.load)*shares >= threshold)
	}
}

const resumeBelow = 0.7

func (p *partition) setPaused(client *kgo.Client, paused bool) {
	if p.paused.Swap(paused) == paused {
		return
	}
	if which := (map[string][]int32{p.topic: {p.number}}); paused {
		client.PauseFetchPartitions(which)
	} else {
		client.ResumeFetchPartitions(which)
	}
}

// unload stops counting a record.
func (p *partition) unload(size int) {
	p.load.add(-1, -size)
	p.consumer.load.add(-1, -size)
	if p.paused.Load() {
		select {
		case p.consumer.relieved <- struct{}{}:
		default:
		}
	}
}
