// Package peer is the topic on which workers wake their leaders, and leaders audit each other.
// Nothing on it is a command, so writing to it gives no right to replay, rerun or erase.
package peer

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/engine"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/engine/storage"
	"github.com/reprise/reprise/internal/idrange"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/retry"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/message"
)

const (
	// maxAge keeps a leader that reads the topic from its start, as after a truncation, from answering old requests.
	maxAge = 2 * protocol.MaxClockSkew
	// maxServices bounds the notices that are kept.
	maxServices = 2000
	// maxOpenRequests includes those that wait. Others are dropped, and their askers try again.
	maxOpenRequests = 256
	// helloWait is how long the other leaders have to answer a hello.
	helloWait = time.Second
)

// Config is what a [Channel] needs. Every field is required.
type Config struct {
	Store    *engine.Store
	Producer *kafka.Producer
	Logger   *slog.Logger
	Topic    string
	// LeaseTTL sets how often notices are sent, and how old a post must be to be in one.
	LeaseTTL time.Duration
	// Wake tells the sweeper that posts are due.
	Wake func([]boxes.PostID)
	// Busy reports whether live traffic is waiting, which answers then yield to.
	Busy func() bool
}

// Channel is one leader's end of the topic, for one term. It is safe for concurrent use.
type Channel struct {
	Config
	// following is closed once no later record will be missed.
	following chan struct{}
	hellos    chan struct{}
	// One query and one delivery run at a time.
	open, querying, delivering *semaphore.Weighted
	goroutines                 sync.WaitGroup
	failureLog                 rate.Sometimes

	mu      sync.Mutex
	notices map[string]Notice
	calls   map[string]chan *envelope
	// readErr and writeErr are how the latest read and write ended.
	readErr, writeErr error
}

// New returns a channel. It connects in [Channel.Run].
func New(config Config) *Channel {
	return &Channel{
		Config: config, following: make(chan struct{}), hellos: make(chan struct{}, 1), failureLog: rate.Sometimes{Interval: 10 * time.Minute},
		open: semaphore.NewWeighted(maxOpenRequests), querying: semaphore.NewWeighted(1), delivering: semaphore.NewWeighted(1),
		notices: make(map[string]Notice), calls: make(map[string]chan *envelope),
	}
}

// Run reads the topic from its end, answers requests and sends notices, until ctx ends.
func (c *Channel) Run(ctx context.Context) {
	defer c.goroutines.Wait()
	var ends *kafka.Ends
	if (retry.Backoff{First: 100 * time.Millisecond, Max: 30 * time.Second}).Do(ctx, func() (err error) {
		ends, err = c.Producer.Ends(ctx, c.Topic)
		return c.observe(ctx, &c.readErr, err)
	}, func(error) bool { return true }) != nil {
		return
	}
	follower := c.Producer.Follow(c.Topic, kafka.Offsets{Next: ends.Offsets}, kgo.FetchIsolationLevel(kgo.ReadUncommitted()))
	defer follower.Close()
	close(c.following)
	c.goroutines.Go(func() { c.sendNotices(ctx) })
	c.goroutines.Go(func() {
		_ = storage.OutageBackoff().Do(ctx, func() error { return c.hello(ctx) }, func(error) bool { return true }) // it fails only with ctx
	})
	for ctx.Err() == nil {
		records, err := follower.Poll(ctx)
		_ = c.observe(ctx, &c.readErr, err)
		for _, record := range records {
			c.receive(ctx, record)
		}
	}
}

func (c *Channel) observe(ctx context.Context, last *error, err error) error {
	if ctx.Err() != nil {
		return err
	}
	if err != nil {
		c.failureLog.Do(func() {
			c.Logger.Warn("cannot use the workers' topic; lost messages are not being looked for", "topic", c.Topic, "error", err,
				"fix", "run `reprise provision`, and let the workers read and write the topic")
		})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	*last = err
	return err
}

// Err says why the topic cannot be used now.
func (c *Channel) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.readErr, c.writeErr)
}

// receive never waits, since wakes come this way too.
func (c *Channel) receive(ctx context.Context, record *kgo.Record) {
	to, received := string(record.Key), new(envelope)
	if to != everyone && to != c.Store.Service() || time.Since(record.Timestamp) > maxAge || json.Unmarshal(record.Value, received) != nil {
		return
	}
	if received.Type == typeWake {
		c.Wake(outbox.Sorted(received.MessageIDs))
		return
	}
	if topicname.Check(received.From) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch received.Type {
	case typeHello:
		offer(c.hellos, struct{}{})
	case typeNotice:
		// A bound from a wrong clock would be stored, and hide all that is posted until then.
		received.Notice.Before = idrange.Earlier(received.Notice.Before, boxes.PostIDAt(time.Now()))
		if _, known := c.notices[received.From]; known || len(c.notices) < maxServices {
			c.notices[received.From] = received.Notice
		}
	case typeAnswer:
		offer(c.calls[received.ID], received)
	case typeQuery:
		c.startAnswer(ctx, received, c.querying, c.answerQuery)
	case typeDelivery:
		c.startAnswer(ctx, received, c.delivering, c.answerDelivery)
	}
}

func offer[T any](to chan T, value T) {
	select {
	case to <- value:
	default:
	}
}

func (c *Channel) send(ctx context.Context, sent *envelope) error {
	sent.From = c.Store.Service()
	value, err := json.Marshal(sent)
	if err != nil {
		return err
	}
	_, err = c.Producer.Append(ctx, message.Record{Topic: c.Topic, Key: []byte(sent.Service), Value: value})
	return c.observe(ctx, &c.writeErr, err)
}

// hello has every leader send its notice now.
func (c *Channel) hello(ctx context.Context) error {
	return c.send(ctx, &envelope{Type: typeHello, Service: everyone})
}

// Notices has the latest notice of each service that has sent one in this term.
func (c *Channel) Notices() map[string]Notice {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.notices)
}
