package consumer

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/dispatch"
	"github.com/reprise/reprise/internal/engine/kv"
	"github.com/reprise/reprise/internal/engine/lease"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/engine/sender"
	"github.com/reprise/reprise/internal/engine/storage"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/retry"
	"github.com/reprise/reprise/internal/tracing"
	"github.com/reprise/reprise/internal/trouble"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/message"
)

// logInterval is the least time between two warnings about the same problem.
const logInterval = 10 * time.Second

// store is what the consumer needs of the engine.
type store interface {
	kv.Client
	Service() string
	Lease(ctx context.Context) (lease.Term, error)
	Leased() bool
	Posts(ctx context.Context, ids []boxes.PostID) ([]outbox.Post, error)
	Send(ctx context.Context, posts []outbox.Post) (sender.Result, error)
	Mark(ctx context.Context, results ...sender.Result) error
	Park(ctx context.Context, record message.Record, refusal error) (boxes.PostID, error)
	PartitionAssigned()
}

// Config has no optional fields. The worker package fills it from its settings, which have the defaults.
type Config struct {
	Store      store
	Dispatcher dispatch.Router
	Producer   *kafka.Producer
	Contact    *kafka.Contact
	Reader     wire.Reader
	Logger     *slog.Logger

	DeadLetterTopic string
	SessionTimeout  time.Duration
	// Concurrency bounds the handlers that run at once.
	Concurrency int
	// MaxHeld and MaxHeldBytes limit the unfinished records. The limits on running records and unsent posts are fractions of MaxHeldBytes.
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
	// workCtx is the context of handlers and sends. It outlives Run's context by the grace period.
	workCtx context.Context
	joined  atomic.Bool
	// unfinished counts the partitions that are assigned or still hold records.
	unfinished sync.WaitGroup

	fetchLog, commitLog, pauseLog, deadLetterLog rate.Sometimes
	// retryLog logs the first failures with their message ids, without flooding the log when a whole backlog fails.
	retryLog *rate.Limiter
	// missingIDLogs has a *rate.Sometimes for each topic, so that one topic's warnings hide no other's.
	missingIDLogs sync.Map
	failing       trouble.Tracker
	// pausesReadAs is the owner of the lease that this worker held when it last read the pauses.
	pausesReadAs atomic.Pointer[boxes.Token]

	// mu guards what follows, and every partition, lane and queue. Release it with unlock.
	mu         sync.Mutex
	partitions map[partitionID]*partition
	backpressure
	scheduler
	senders
}

// New returns a consumer. It connects in [Consumer.Run].
func New(config Config) *Consumer {
	c := &Consumer{
		Config: config, redriveTopic: wire.RedriveTopic(config.Store.Service()),
		partitions: make(map[partitionID]*partition), retryLog: rate.NewLimiter(1, 100),
		backpressure: newBackpressure(), scheduler: newScheduler(config), senders: newSenders(config.MaxHeldBytes),
	}
	for _, log := range []*rate.Sometimes{&c.fetchLog, &c.commitLog, &c.pauseLog, &c.deadLetterLog} {
		log.Interval = logInterval
	}
	return c
}

// Joined reports whether the consumer is a member of its group, with partitions or without.
func (c *Consumer) Joined() bool { return c.joined.Load() }

// Held is the number of records that have been fetched and are not finished.
func (c *Consumer) Held() int {
	c.mu.Lock()
	defer c.unlock()
	return c.held.records
}

// Busy reports whether live traffic is waiting, which jobs and the audit then yield to. Records behind a paused
// handler, an outage or a retry do not count, since yielding would not help them.
func (c *Consumer) Busy() bool {
	c.mu.Lock()
	defer c.unlock()
	left := min(boxes.MaxBatch, c.MaxHeld)
	if c.held.records < left {
		return false
	}
	for _, p := range c.partitions {
		for l := range p.lanes {
			if slices.ContainsFunc(l.pending, (*scheduledTask).isBlocked) {
				continue
			}
			if left -= l.unfinished; left <= 0 {
				return true
			}
		}
	}
	return false
}

// Run consumes until ctx ends. Then it lets started handlers finish, commits, and leaves
// the group, all within the grace. A handler that ignores its context is left behind.
func (c *Consumer) Run(ctx context.Context) error {
	workCtx, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	c.workCtx = workCtx

	var background sync.WaitGroup
	defer background.Wait()
	backgroundCtx, stop := context.WithCancel(tracing.Suppress(workCtx))
	defer stop()
	pausesRead, ready := context.WithCancel(ctx)
	background.Go(func() { c.followPauses(backgroundCtx, ready) })
	background.Go(func() { c.reportFailing(backgroundCtx) })
	<-pausesRead.Done()

	var last *session
	for backoff := (retry.Backoff{First: 100 * time.Millisecond, Max: 10 * time.Second}); ctx.Err() == nil; {
		began := time.Now()
		// Join only with a lease: a member that cannot reach the store would keep partitions from those that can.
		if _, err := c.Store.Lease(ctx); errors.Is(err, storage.ErrClosed) {
			return err
		}
		err := c.Contact.While(ctx, func(reachable context.Context) (err error) {
			if reachable.Err() == nil {
				last, err = c.runSession(ctx, reachable)
			}
			return err
		})
		if err != nil {
			return err
		}
		if time.Since(began) > backoff.Max {
			backoff.Reset()
		}
		_ = backoff.Wait(ctx) // the loop ends with ctx
	}
	stop() // no handler starts from here on
	c.drain(last, abort)
	return nil
}

// drain shuts the consumer down. Started handlers get most of the grace period; the rest is for cancelling
// them, committing and leaving the group. s is nil if the consumer is in no group.
func (c *Consumer) drain(s *session, abort func()) {
	share := min(c.Grace/16, time.Second)
	within := func(limit time.Duration, step func(context.Context)) {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		step(ctx)
	}
	stopped := c.stopPartitions(everyPartition)
	within(c.Grace-4*share, func(ctx context.Context) {
		if !retry.WaitFor(ctx, &c.unfinished) {
			c.Logger.Warn("the shutdown grace period has ended; unfinished records will be delivered again", "records", c.Held())
		}
	})
	abort()
	within(share, func(ctx context.Context) { retry.WaitFor(ctx, &c.unfinished) })
	if s != nil {
		within(2*share, func(ctx context.Context) { s.leave(ctx, stopped) })
	}
}
