// Package workerconfig reads and validates a worker's settings. Package worker gives its types their public names.
package workerconfig

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/audit"
	"github.com/reprise/reprise/internal/control/peer"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/internal/wire"
)

// DefaultHTTPAddr is where health and metrics are served if HTTPAddr is empty.
const DefaultHTTPAddr = "127.0.0.1:9464"

// Settings is a worker's configuration. Each field is read from the variable
// REPRISE_ + its tag, and docs/settings.md says what it means. Printed or logged, it shows no secret.
type Settings struct {
	Service  string `env:"SERVICE"`
	StoreURL string `env:"STORE_URL"`
	Kafka    KafkaSettings
	Registry RegistrySettings

	OnDuplicate     dispatcher.Action         `env:"ON_DUPLICATE, default=follow"`
	OnIDConflict    dispatcher.ConflictAction `env:"ON_ID_CONFLICT, default=dead"`
	IDHeader        string                    `env:"ID_HEADER"`
	IDField         string                    `env:"ID_FIELD"`
	RetiredHandlers []string                  `env:"RETIRED_HANDLERS"`
	Audit           audit.Mode                `env:"AUDIT, default=report"`
	ControlTopic    string                    `env:"CONTROL_TOPIC, default=reprise.control"`
	DeadLetterTopic string                    `env:"DEAD_LETTER_TOPIC"`

	Routes             Routes        `env:"ROUTES"`
	RouteFormerly      []string      `env:"ROUTE_FORMERLY"`
	RouteState         []string      `env:"ROUTE_STATE"`
	RoutePure          []string      `env:"ROUTE_PURE"`
	RouteAuthorization string        `env:"ROUTE_AUTHORIZATION"`
	RouteTimeout       time.Duration `env:"ROUTE_TIMEOUT, default=30s"`
	RouteConcurrency   int           `env:"ROUTE_CONCURRENCY, default=128"`

	RouteMaxHeaderBytes int `env:"ROUTE_MAX_HEADER_BYTES, default=7168"`

	MaxAttempts     int           `env:"MAX_ATTEMPTS, default=8"`
	RetryBackoff    time.Duration `env:"RETRY_BACKOFF, default=250ms"`
	MaxRetryBackoff time.Duration `env:"MAX_RETRY_BACKOFF, default=15s"`
	HandlerTimeout  time.Duration `env:"HANDLER_TIMEOUT, default=5m"`
	Concurrency     int           `env:"CONCURRENCY, default=1024"`
	MaxHeld         int           `env:"MAX_HELD, default=10000"`
	MaxHeldBytes    int           `env:"MAX_HELD_BYTES, default=33554432"`
	MaxPostBytes    int           `env:"MAX_POST_BYTES, default=1048300"`

	LeaseTTL      time.Duration `env:"LEASE_TTL, default=15s"`
	SweepInterval time.Duration `env:"SWEEP_INTERVAL, default=1s"`
	Retention     time.Duration `env:"RETENTION"`
	ShutdownGrace time.Duration `env:"SHUTDOWN_GRACE, default=25s"`

	// HTTPAddr is empty for the default address, which a worker does without if it is taken.
	HTTPAddr string `env:"HTTP_ADDR"`
	Console  ConsoleSettings
	Log      LogSettings
}

// checkKafka covers what a program needs that only talks to workers.
func (s *Settings) checkKafka(p problems) {
	s.Kafka.check(p)
	p.check("CONTROL_TOPIC", cmp.Or(topicname.Check(s.ControlTopic), topicname.Check(protocol.ResultsTopic(s.ControlTopic))))
}

func (s *Settings) checkWorker(p problems) {
	s.checkKafka(p)
	p.require("SERVICE", s.Service != "", "is required: the name of the consumer group, and of the service in the store")
	p.check("SERVICE", cmp.Or(topicname.Check(s.Service), topicname.Check(wire.RedriveTopic(s.Service))))
	p.require("STORE_URL", s.StoreURL != "", "is required, such as mongodb://localhost/orders")
	if s.DeadLetterTopic != "" {
		p.check("DEAD_LETTER_TOPIC", topicname.Check(s.DeadLetterTopic))
	}
	for name, n := range map[string]int{
		"MAX_ATTEMPTS": s.MaxAttempts, "CONCURRENCY": s.Concurrency, "MAX_HELD": s.MaxHeld,
		"MAX_HELD_BYTES": s.MaxHeldBytes, "MAX_POST_BYTES": s.MaxPostBytes, "ROUTE_CONCURRENCY": s.RouteConcurrency,
	} {
		p.require(name, n > 0, "must be above 0")
	}
	for name, d := range map[string]time.Duration{
		"RETRY_BACKOFF": s.RetryBackoff, "MAX_RETRY_BACKOFF": s.MaxRetryBackoff, "HANDLER_TIMEOUT": s.HandlerTimeout,
		"SWEEP_INTERVAL": s.SweepInterval, "SHUTDOWN_GRACE": s.ShutdownGrace, "ROUTE_TIMEOUT": s.RouteTimeout,
	} {
		p.require(name, d > 0, "must be above 0")
	}
	p.require("MAX_POST_BYTES", s.MaxPostBytes <= outbox.LargestMaxPostBytes, fmt.Sprintf("must be at most %d", outbox.LargestMaxPostBytes))
	p.require("ROUTE_MAX_HEADER_BYTES", s.RouteMaxHeaderBytes >= 2048, "must be at least 2048")
	p.require("ROUTE_AUTHORIZATION", httpguts.ValidHeaderFieldValue(s.RouteAuthorization), "must be one line of text")
	for i, route := range s.Routes {
		p.check("ROUTES", route.check(s.Routes[:i]))
	}
	p.check("ROUTE_FORMERLY", s.checkRoutePairs(s.RouteFormerly, "former-name"))
	p.check("ROUTE_STATE", s.checkRouteState())
	p.check("ROUTE_PURE", s.checkRouted(s.RoutePure...))
	p.require("ON_DUPLICATE", s.OnDuplicate <= dispatcher.Throw, "is none of follow, replay, warn, throw")
	p.require("ON_ID_CONFLICT", s.OnIDConflict <= dispatcher.SkipConflicts, "is neither dead nor skip")
	p.require("AUDIT", s.Audit == audit.Report || s.Audit == audit.Repair || s.Audit == audit.Off, "is none of report, repair, off")
	p.require("LEASE_TTL", s.LeaseTTL >= time.Second, "must be at least 1s")
	p.require("KAFKA_SESSION_TIMEOUT", s.Kafka.SessionTimeout >= time.Second, "must be at least 1s")
	p.require("RETENTION", s.Retention >= 0, "cannot be negative; leave it out to keep everything")
	s.Console.check(p)
	s.Registry.check(p)
	if s.HTTPAddr != "" && !IsOff(s.HTTPAddr) {
		_, _, err := net.SplitHostPort(s.HTTPAddr)
		p.require("HTTP_ADDR", err == nil && !strings.Contains(s.HTTPAddr, "/"), "takes host:port, :port for every interface, or off")
	}
	own := []string{s.ControlTopic, protocol.ResultsTopic(s.ControlTopic), peer.Topic(s.ControlTopic), wire.RedriveTopic(s.Service)}
	p.require("DEAD_LETTER_TOPIC", !slices.Contains(own, DeadLetterTopic(s)), "is also the control, results, workers' or redrive topic: give it a name of its own")
}

// IsOff reports whether an address setting turns its server off.
func IsOff(addr string) bool { return strings.EqualFold(addr, "off") }

// DeadLetterTopic is the dead-letter topic: the setting, or else the default for the service.
func DeadLetterTopic(s *Settings) string { return cmp.Or(s.DeadLetterTopic, s.Service+".dead") }
