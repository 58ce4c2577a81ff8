package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/wire"
)

// extent is which records a topic holds.
type extent struct {
	topic        string
	id           kadm.TopicID
	starts, ends map[int32]int64
}

func extentOf(ctx context.Context, producer *kafka.Producer, topic string) (extent, error) {
	ctx, cancel := context.WithTimeout(ctx, rpc.BrokerTimeout)
	defer cancel()
	topics, topicErr := producer.Admin().ListTopics(ctx, topic)
	starts, startErr := producer.Admin().ListStartOffsets(ctx, topic)
	ends, endErr := producer.Admin().ListCommittedOffsets(ctx, topic)
	if err := cmp.Or(topicErr, startErr, endErr, topics.Error(), starts.Error(), ends.Error()); err != nil {
		return extent{}, fmt.Errorf("finding the end of %s: %w", topic, err)
	}
	e := extent{topic: topic, id: topics[topic].ID, starts: make(map[int32]int64), ends: make(map[int32]int64)}
	for partition, end := range ends[topic] {
		e.starts[partition], e.ends[partition] = starts[topic][partition].Offset, end.Offset
	}
	return e, nil
}

// cursor is how far a dead-letter or redrive topic has been read. Its zero value is at the start.
type cursor struct {
	last extent
	next map[int32]int64
}

// continues reports whether the topic still has all the records that were read.
func (c *cursor) continues(now extent) bool {
	for partition, next := range c.next {
		if next > now.ends[partition] || c.last.starts[partition] != now.starts[partition] {
			return false
		}
	}
	return c.last.topic == now.topic && c.last.id == now.id
}

// readTo calls visit for each of the service's records from the cursor to the extent's end. After an error it can be called again.
func (c *cursor) readTo(ctx context.Context, producer *kafka.Producer, to extent, service string, visit func(wire.DeadLetter)) error {
	next := maps.Clone(to.starts)
	maps.Copy(next, c.next)
	c.last, c.next = to, next
	isBehind := func() bool {
		for partition, end := range to.ends {
			if c.next[partition] < end {
				return true
			}
		}
		return false
	}
	follower := producer.Follow(to.topic, kafka.Offsets{Next: c.next}, kgo.KeepControlRecords()) // one may be the last record
	defer follower.Close()
	for emptyPolls := 0; isBehind(); {
		records, err := follower.Poll(ctx)
		for _, fetched := range records {
			record, _ := kafka.Detach(fetched)
			if stored, ok := wire.ReadDeadLetter(record); ok && stored.Service == service && fetched.Offset < to.ends[fetched.Partition] {
				visit(stored)
			}
		}
		for partition, offset := range follower.Offsets().Next {
			c.next[partition] = min(offset, to.ends[partition])
		}
		emptyPolls++
		if len(records) > 0 {
			emptyPolls = 0
		} else if err == nil && emptyPolls > 2 { // a poll also ends empty when the follower checks its topic
			err = errors.New("the broker sends no records")
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", to.topic, err)
		}
	}
	return nil
}
