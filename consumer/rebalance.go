package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/internal/pace"
)

// revokeWait is how long a rebalance waits for started handlers. Slower ones still finish:
// their claims make the partition's next owner wait for those keys alone.
const revokeWait = 10 * time.Second

func among(partitions map[string][]int32) func(partitionID) bool {
	return func(id partitionID) bool { return slices.Contains(partitions[id.topic], id.number) }
}

// surrender stops the chosen partitions from starting anything, and forgets them.
func (c *Consumer) surrender(client *kgo.Client, chosen func(partitionID) bool) (given []*partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, p := range c.partitions {
		if chosen(id) {
			p.stop()
			p.setPaused(client, false) // the client would remember a pause for the next assignment
			delete(c.partitions, id)
			given = append(given, p)
		}
	}
	return given
}

func (c *Consumer) revoke(running context.Context, client *kgo.Client, revoked map[string][]int32) {
	given := c.surrender(client, among(revoked))
	if given == nil {
		return
	}
	// A shutdown shortens the wait to what its grace allows.
	waiting, cancel := context.WithTimeout(c.working, revokeWait)
	defer cancel()
	for _, p := range given {
		if !pace.Await(waiting, &p.lanes) {
			c.Logger.Warn("a partition moves on with work unfinished; its posts may be delivered twice", "topic", p.topic, "partition", p.number)
		}
	}
	committing, cancel := context.WithTimeout(context.WithoutCancel(running), revokeWait)
	defer cancel()
	c.commit(committing, client, given)
}

// drain ends a run. Most of the grace goes to started handlers, and the rest to those who come after.
func (c *Consumer) drain(abort func()) {
	share := min(c.Grace/16, time.Second)
	within := func(limit time.Duration, step func(context.Context)) {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		step(ctx)
	}
	given := c.surrender(c.client, func(partitionID) bool { return true })
	within(c.Grace-4*share, func(ctx context.Context) {
		if !pace.Await(ctx, &c.lanes) {
			c.Logger.Warn("the grace has run out; unfinished records will be delivered again", "records", c.Held())
		}
	})
	abort()
	within(share, func(ctx context.Context) { pace.Await(ctx, &c.lanes) })
	within(2*share, func(ctx context.Context) {
		c.commit(ctx, c.client, given)
		if err := c.client.LeaveGroupContext(ctx); err != nil {
			c.Logger.Warn("could not leave the group; it will go on after the session time-out", "error", err)
		}
	})
	c.joined.Store(false)
}

func (c *Consumer) commit(ctx context.Context, client *kgo.Client, partitions []*partition) {
	markOffsets(client, partitions)
	if err := client.CommitMarkedOffsets(ctx); err != nil {
		c.Logger.Warn("could not commit offsets; the inbox will skip what is delivered again", "error", err)
	}
}

func markOffsets(client *kgo.Client, partitions []*partition) {
	offsets := make(map[string]map[int32]kgo.EpochOffset)
	for _, p := range partitions {
		if offset, ok := p.committable(); ok {
			if offsets[p.topic] == nil {
				offsets[p.topic] = make(map[int32]kgo.EpochOffset)
			}
			offsets[p.topic][p.number] = offset
		}
	}
	client.MarkCommitOffsets(offsets)
}
