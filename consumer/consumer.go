package consumer

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/metrics"
	"github.com/reprise/reprise/message"
)

const (
	// Fetches are small, since each is decompressed whole before any bound can apply.
	fetchBytes          = 4 << 20
	fetchPartitionBytes = 256 << 10
	// fetchWait is also how long a resumed partition may wait behind an idle fetch.
	fetchWait         = 250 * time.Millisecond
	commitInterval    = time.Second
	complaintInterval = 10 * time.Second
)

// Config is all required. The worker package fills it from its settings, where the defaults are.
type Config struct {
	Store      *boxes.Store
	Dispatcher *dispatcher.Dispatcher
	Producer   *kafka.Producer
	Reader     message.Reader
	Logger     *slog.Logger

	DeadLetterTopic string
	SessionTimeout  time.Duration
	// Concurrency bounds the handlers that run at once.
	Concurrency int
	// MaxHeld and MaxHeldBytes bound the unfinished records. MaxHeldBytes also bounds their unsent posts.
	MaxHeld      int
	MaxHeldBytes int
	// RetryBackoff is the first delay after a failure. It doubles up to MaxRetryBackoff.
	RetryBackoff, MaxRetryBackoff time.Duration
	// Grace is how long Run may take to return once its context has ended.
	Grace time.Duration
}

// Consumer is one member of a service's consumer group.
type Consumer struct {
	Config
	redriveTopic string
	client       *kgo.Client
	// working is the context of handlers and sends. It ends when the grace runs out.
	working context.Context

	slots  chan struct{}
	unsent *semaphore.Weighted
	load   load
	// relieved asks for paused partitions to be looked at again.
	relieved chan struct{}
	joined   atomic.Bool

	mu         sync.Mutex
	partitions map[partitionID]*partition
	// lanes counts the goroutines of all partitions, revoked ones too.
	lanes sync.WaitGroup

	fetchComplaints, pauseComplaints rate.Sometimes
}

// New returns a consumer that has yet to run.
func New(config Config) *Consumer {
	c := &Consumer{
		Config: config, redriveTopic: message.RedriveTopic(config.Store.Service()),
		partitions: make(map[partitionID]*partition), relieved: make(chan struct{}, 1),
		slots: make(chan struct{}, config.Concurrency), unsent: semaphore.NewWeighted(int64(config.MaxHeldBytes)),
	}
	c.fetchComplaints.Interval, c.pauseComplaints.Interval = complaintInterval, complaintInterval
	return c
}

// Joined reports whether the consumer is a member of its group, with partitions or without.
func (c *Consumer) Joined() bool { return c.joined.Load() }

// Held is the number of records that have been fetched and are not finished.
func (c *Consumer) Held() int { return int(c.load.records.Load()) }

// Run consumes until ctx ends. Then it lets started handlers finish, commits, and leaves
// the group, all within the grace. A handler that ignores its context is left behind.
func (c *Consumer) Run(ctx context.Context) error {
	working, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	c.working = working

	var err error
	if c.client, err = c.Producer.Cluster().Client(c.groupOptions(connected, ctx)...); err != nil {
		return err
	}
	var upkeep sync.WaitGroup
	upkeep.Go(func() { c.keepUp(ctx) })
	for ctx.Err() == nil {
		c.poll(ctx)
	}
	upkeep.Wait()
	c.drain(abort)
	disconnect()
	c.client.Close()
	return nil
}

func (c *Consumer) groupOptions(connected, running context.Context) []kgo.Opt {
	return []kgo.Opt{
		kgo.WithContext(connected),
		kgo.ConsumerGroup(c.Store.Service()),
		kgo.ConsumeTopics(append(c.Dispatcher.Topics(), c.redriveTopic)...),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.SessionTimeout(c.SessionTimeout),
		// Members learn of a rebalance from their heartbeat, so this is how long one takes.
		kgo.HeartbeatInterval(min(time.Second, c.SessionTimeout/4)),
		// Never skip: the inbox absorbs what is read twice.
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		// Without these, the offset would rest one short of a transaction's end, and show as lag.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(fetchPartitionBytes),
		kgo.FetchMaxWait(fetchWait),
		// A topic that is created later, or gains partitions, is noticed this soon.
		kgo.MetadataMaxAge(15 * time.Second),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(commitInterval),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { c.joined.Store(true) }),
		kgo.OnPartitionsRevoked(func(_ context.Context, client *kgo.Client, revoked map[string][]int32) {
			c.revoke(running, client, revoked)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, client *kgo.Client, lost map[string][]int32) {
			c.joined.Store(false)
			c.surrender(client, among(lost))
		}),
	}
}

// poll never waits for a handler, so it holds up a rebalance only for an instant.
func (c *Consumer) poll(ctx context.Context) {
	fetches := c.client.PollFetches(ctx)
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		if len(fetched.Records) > 0 {
			c.partition(ctx, partitionID{fetched.Topic, fetched.Partition}).add(fetched.Records)
			metrics.Polled(ctx, fetched.Topic, len(fetched.Records))
		}
	})
	c.regulate()
	c.client.AllowRebalance()

	fetches.EachError(func(topic string, partition int32, err error) {
		if errors.Is(err, context.Canceled) {
			return
		}
		c.fetchComplaints.Do(func() { c.Logger.Warn("fetching failed", "topic", topic, "partition", partition, "error", err) })
		if kafka.IsRecreated(err) {
			// The old topic's offsets must not be committed to the new.
			c.surrender(c.client, func(id partitionID) bool { return id.topic == topic })
			c.client.PurgeTopicsFromConsuming(topic)
			c.client.AddConsumeTopics(topic)
		}
	})
}

// keepUp resumes partitions, and hands finished offsets to the client's periodic commit.
func (c *Consumer) keepUp(ctx context.Context) {
	ticker := time.NewTicker(commitInterval / 5)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.relieved:
		case <-ticker.C:
			c.mu.Lock()
			markOffsets(c.client, slices.Collect(maps.Values(c.partitions)))
			c.mu.Unlock()
		}
		c.regulate()
	}
}
