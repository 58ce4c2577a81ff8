package replay

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/pace"
)

// reviewInterval is how often the leader looks whether the control topic has changed shape,
// and moves its bookmark past the records that asked nothing of it.
const reviewInterval = 15 * time.Second

// bookmark is how far the control topic has been read. It is kept in the store and not
// in a consumer group, where a new leader would have to wait out the old one's session.
type bookmark struct {
	TopicID string          `json:"topic_id"`
	Next    map[int32]int64 `json:"next"`
}

// listen reads the control topic from where the last leader stopped, until it must be opened again.
func (c *controller) listen(ctx context.Context) error {
	notes := boxes.Notes[bookmark]{Store: c.Store, Kind: "bookmark"}
	mark, err := notes.Get(ctx, c.ControlTopic)
	if err != nil {
		return err
	}
	client, err := c.open(ctx, &mark.Value)
	if err != nil {
		return err
	}
	defer client.Close()

	saved := maps.Clone(mark.Value.Next)
	for review := time.Now().Add(reviewInterval); ; {
		polling, cancel := context.WithDeadline(ctx, review)
		fetches := client.PollFetches(polling)
		if err := fetches.Err(); err != nil && cmp.Or(ctx.Err(), polling.Err()) == nil {
			c.Logger.Warn("the control topic cannot be read", "topic", c.ControlTopic, "error", err)
		}
		cancel()
		acted, err := c.obeyAll(ctx, fetches, mark.Value)
		due := time.Now().After(review)
		if err == nil && (acted || due) && !maps.Equal(saved, mark.Value.Next) {
			mark.Token, err = notes.Put(ctx, c.ControlTopic, mark.Value, mark.Token, time.Time{})
			saved = maps.Clone(mark.Value.Next)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil || due && c.reshaped(ctx, mark.Value) {
			if errors.Is(err, boxes.ErrConflict) { // a late write of the last leader: start again from the store
				return nil
			}
			return err
		}
		if due {
			review = time.Now().Add(reviewInterval)
		}
	}
}

func (c *controller) obeyAll(ctx context.Context, fetches kgo.Fetches, mark bookmark) (acted bool, err error) {
	for fetched := range fetches.RecordsAll() {
		record, at := kafka.Detach(fetched)
		did, err := c.obey(ctx, record.Value, at)
		if err != nil {
			return acted, err
		}
		acted, mark.Next[at.Partition] = acted || did, at.Offset+1
	}
	return acted, nil
}

// open reads each partition from the bookmark. It waits until the topic exists.
func (c *controller) open(ctx context.Context, mark *bookmark) (*kgo.Client, error) {
	for backoff := pace.WhileBusy(); ; {
		topic, err := c.describe(ctx)
		if err != nil {
			if err := backoff.Wait(ctx); err != nil {
				return nil, err
			}
			continue
		}
		if id := topic.ID.String(); mark.TopicID != id { // it is new, or was made again
			*mark = bookmark{TopicID: id, Next: make(map[int32]int64)}
		}
		offsets := make(map[int32]kgo.Offset)
		for partition := range topic.Partitions {
			if offsets[partition] = kgo.NewOffset().AtStart(); mark.Next[partition] > 0 {
				offsets[partition] = kgo.NewOffset().At(mark.Next[partition])
			}
		}
		c.partitions = len(offsets)
		return c.Producer.Cluster().Client(
			kgo.WithContext(ctx),
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.ControlTopic: offsets}),
			kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
			kgo.FetchMaxBytes(4<<20),
		)
	}
}

func (c *controller) describe(ctx context.Context) (kadm.TopicDetail, error) {
	topics, err := c.Producer.Admin().ListTopicsWithInternal(ctx, c.ControlTopic)
	return topics[c.ControlTopic], cmp.Or(err, topics.Error())
}

// reshaped reports whether the topic has gained partitions, or was made again, since it was opened.
func (c *controller) reshaped(ctx context.Context, mark bookmark) bool {
	topic, err := c.describe(ctx)
	return err == nil && (len(topic.Partitions) != c.partitions || topic.ID.String() != mark.TopicID)
}
