// Package rpc is the client's side of the control topic: it publishes commands, and matches results to them.
package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/replay"
)

const (
	// DefaultWait is how long a client waits for a service's first answer.
	DefaultWait = 5 * time.Second
	// BrokerTimeout limits a request that only the broker has to answer.
	BrokerTimeout = 30 * time.Second
)

// ErrNoAnswer means that no leader answered in time.
var ErrNoAnswer = errors.New("no worker answers")

// Conn is a connection to all the services on one control topic. It is safe for concurrent use.
// The public control.Client has the same underlying type, so a pointer to one converts to the other.
type Conn struct {
	producer     *kafka.Producer
	controlTopic string
	wait         time.Duration
	// closed is the Done of the context that stopReading ends.
	closed      <-chan struct{}
	stopReading context.CancelFunc
	reading     sync.WaitGroup

	mu       sync.Mutex
	services map[string]Seen
	calls    map[*call]struct{}
}

// Dial returns once it knows which services were seen recently. wait is how long a service has for its first answer.
func Dial(ctx context.Context, cluster kafka.Cluster, controlTopic string, wait time.Duration) (*Conn, error) {
	producer, err := cluster.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &Conn{
		producer: producer, controlTopic: controlTopic, wait: wait,
		services: make(map[string]Seen), calls: make(map[*call]struct{}),
	}
	topic := protocol.ResultsTopic(controlTopic)
	ends, err := c.scan(ctx, topic, time.Now().Add(-seenLifetime), func(record *kgo.Record) error { c.receive(record); return nil })
	if errors.Is(err, ErrNoTopic) {
		err = fmt.Errorf("%w: %w; a worker creates it at its first start, so check REPRISE_CONTROL_TOPIC and REPRISE_KAFKA_BROKERS", ErrNoAnswer, err)
	}
	if err != nil {
		producer.Close()
		return nil, err
	}
	ctx, c.stopReading = context.WithCancel(context.WithoutCancel(ctx))
	c.closed = ctx.Done()
	c.reading.Go(func() {
		follower := producer.Follow(topic, kafka.Offsets{Next: ends})
		defer follower.Close()
		for ctx.Err() == nil {
			records, _ := follower.Poll(ctx) // a failure to read shows as ErrNoAnswer
			for _, record := range records {
				c.receive(record)
			}
		}
	})
	return c, nil
}

// Close closes the connections to Kafka. Calls that wait then fail with [kgo.ErrClientClosed].
func (c *Conn) Close() {
	c.stopReading()
	c.reading.Wait()
	c.producer.Close()
}

// Producer shares the connection. Do not close it.
func (c *Conn) Producer() *kafka.Producer { return c.producer }

// receive notes that a result's service is alive, and hands the result to the calls that wait for it.
func (c *Conn) receive(record *kgo.Record) {
	result := new(replay.Result)
	if json.Unmarshal(record.Value, result) != nil || topicname.Check(result.Service) != nil {
		return
	}
	c.mu.Lock()
	c.services[result.Service] = Seen{At: record.Timestamp.UTC(), Profile: cmp.Or(result.Profile, c.services[result.Service].Profile)}
	var waiting []*call
	for call := range c.calls {
		if call.id == result.ID {
			waiting = append(waiting, call)
		}
	}
	c.mu.Unlock()
	for _, call := range waiting {
		select {
		case call.results <- result:
		case <-call.closed:
		}
	}
}

// seenLifetime is how long a silent service is still expected to answer.
const seenLifetime = 3 * protocol.AnnounceInterval

// Seen is what the results topic last showed of a service.
type Seen struct {
	At time.Time
	// Profile is nil if none of the service's results had one.
	Profile *replay.Profile
}

// Seen returns the zero value for an unknown service.
func (c *Conn) Seen(service string) Seen {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.services[service]
}

// RecentServices lists, in order, the services that were seen in the last half hour.
func (c *Conn) RecentServices() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.services, func(_ string, seen Seen) bool { return time.Since(seen.At) > seenLifetime })
	return slices.Sorted(maps.Keys(c.services))
}

// NoAnswer returns [ErrNoAnswer], with a hint at the cause.
func (c *Conn) NoAnswer(service string) error {
	hint := "check that a worker is up, and that this machine's clock is right"
	if known := c.RecentServices(); len(known) > 0 && !slices.Contains(known, service) {
		hint = "those heard from lately are " + strings.Join(known, ", ")
	}
	return fmt.Errorf("%w for %s on %s within %s: %s", ErrNoAnswer, service, c.controlTopic, c.wait, hint)
}
