package telemetry

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/uuid"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"golang.org/x/time/rate"
)

const serviceName attribute.Key = "service.name"

// describe leaves out the command line, which may hold a secret.
func describe(ctx context.Context, service string) *resource.Resource {
	defaults := []attribute.KeyValue{serviceName.String(service), attribute.String("service.instance.id", uuid.NewString())}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		defaults = append(defaults, attribute.String("service.version", build.Main.Version))
	}
	process, err := resource.New(ctx, resource.WithAttributes(defaults...), resource.WithTelemetrySDK(), resource.WithHost(), resource.WithFromEnv())
	if err != nil { // what could be read is still returned
		otel.Handle(err)
	}
	return process
}

// logComplaints sends OpenTelemetry's errors to log, and few enough that an absent collector does not fill it.
func logComplaints(log *slog.Logger) {
	complaints := rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		complaints.Do(func() { log.Warn("telemetry is failing", "error", err) })
	}))
	otel.SetLogger(logr.New(terse{log}))
}

// terse logs what OpenTelemetry failed at, without the details. Those quote variables, such as
// the headers that hold a collector's key.
type terse struct{ log *slog.Logger }

func (t terse) Error(_ error, step string, _ ...any) {
	t.log.Warn("OpenTelemetry ignored an error; check the OTEL_ variables", "step", step)
}

func (terse) Init(logr.RuntimeInfo)            {}
func (terse) Enabled(int) bool                 { return false }
func (terse) Info(int, string, ...any)         {}
func (t terse) WithValues(...any) logr.LogSink { return t }
func (t terse) WithName(string) logr.LogSink   { return t }
