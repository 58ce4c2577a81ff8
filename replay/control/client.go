// Package control is the operator's client, which the command line and the console use too.
// It reaches services through the control topic, and needs no access to their stores.
//
// A [Client] asks for status, and runs, lists and cancels jobs. Pass it to package replay/tracer
// to trace a flow, and to package replay/deadletter to work on dead letters.
package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/replay"
)

// ErrNoAnswer means that no worker of a service answered in time.
var ErrNoAnswer = rpc.ErrNoAnswer

// Config says how to reach the services. Only Brokers is required.
type Config struct {
	// Brokers are host:port addresses.
	Brokers []string
	// Options go on each of the client's franz-go clients. Use them for TLS and SASL, and not for producing or consuming.
	Options []kgo.Opt
	// ControlTopic is the workers' REPRISE_CONTROL_TOPIC. The default is reprise.control.
	ControlTopic string
	// Wait is how long a service has for its first answer. The default is 5 s.
	Wait time.Duration
}

// Client operates the services on one control topic. Make one with [NewClient]. It is safe for concurrent use.
type Client rpc.Conn

// NewClient connects, and reads the last half hour of results to learn which services there are.
// It returns [ErrNoAnswer] if no worker has ever used the control topic. ctx limits only this call.
func NewClient(ctx context.Context, config Config) (*Client, error) {
	topic := cmp.Or(config.ControlTopic, "reprise.control")
	if err := topicname.Check(topic); err != nil {
		return nil, fmt.Errorf("Config.ControlTopic: %w", err)
	}
	switch {
	case len(config.Brokers) == 0:
		return nil, errors.New("Config.Brokers is required")
	case config.Wait < 0:
		return nil, errors.New("Config.Wait is negative")
	}
	cluster := kafka.Cluster{Brokers: config.Brokers, ClientID: "reprise-client", Security: config.Options}
	conn, err := rpc.Dial(ctx, cluster, topic, cmp.Or(config.Wait, rpc.DefaultWait))
	return (*Client)(conn), err
}

// Close closes the connections to Kafka, and fails the calls that wait. Jobs that the client started keep running.
func (c *Client) Close() { c.conn().Close() }

func (c *Client) conn() *rpc.Conn { return (*rpc.Conn)(c) }

// Service is what is known of one service.
type Service struct {
	Name string `json:"service"`
	// LastSeen is the time of its latest record on the results topic.
	LastSeen time.Time       `json:"heard,omitzero"`
	Profile  *replay.Profile `json:"profile,omitempty"`
	// Status is nil if the service gave none. Problem then says why.
	Status  *replay.Status `json:"status,omitempty"`
	Problem string         `json:"problem,omitempty"`
}

// Status asks the named services, or without names all that were seen in the last half hour. It returns
// them in order of name, as soon as all have answered. One that does not answer is listed with a Problem.
func (c *Client) Status(ctx context.Context, names ...string) ([]Service, error) {
	answers, err := c.askEach(ctx, names, func(header protocol.Header) protocol.Command { return &protocol.Status{Header: header} })
	var services []Service
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		seen := c.conn().Seen(name)
		service := Service{Name: name, LastSeen: seen.At, Profile: seen.Profile, Problem: ErrNoAnswer.Error()}
		if answer := answers[name]; answer != nil {
			service.Status, service.Problem = answer.Status, answer.Cause
		}
		services = append(services, service)
	}
	return services, err
}

// askEach sends a query to the named services, or to all. A service that was expected and is silent has a nil answer.
func (c *Client) askEach(ctx context.Context, names []string, query func(protocol.Header) protocol.Command) (rpc.Answers, error) {
	address, expected := protocol.AllServices, names
	if len(names) == 0 {
		expected = c.conn().RecentServices()
	} else if len(names) == 1 {
		address = names[0]
	}
	answers, err := c.conn().AskAll(ctx, query(protocol.Header{Service: address}), expected)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		expected = slices.AppendSeq(expected, maps.Keys(answers))
	}
	if len(expected) == 0 {
		return nil, c.conn().NoAnswer("any service")
	}
	wanted := make(rpc.Answers)
	for _, name := range expected {
		answer := answers.Of(name)
		if answer != nil {
			name = answer.Service
		}
		wanted[name] = answer
	}
	return wanted, nil
}
