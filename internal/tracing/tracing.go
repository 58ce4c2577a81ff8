// Package tracing carries W3C trace context in record headers, and names the attributes
// that spans and metrics share.
package tracing

import (
	"cmp"
	"context"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise/reprise/message"
)

// Scope names Reprise's tracers and meters.
const Scope = "github.com/reprise/reprise"

const parentHeader = "traceparent"

// System is the attribute that says Kafka. From semconv 1.45 it has another name, which would break users' queries.
var System = semconv.MessagingSystemKafka

// Destination is the attribute that names a topic.
func Destination(topic string) attribute.KeyValue {
	return semconv.MessagingDestinationName(topic)
}

// Operation is the attribute that names what was done to a message.
func Operation(name string) attribute.KeyValue {
	return semconv.MessagingOperationName(name)
}

var placeholder = otel.GetTracerProvider()

// On reports whether the process has set a global tracer provider.
func On() bool { return otel.GetTracerProvider() != placeholder }

// Extract returns ctx with the trace that headers name, if they name one.
func Extract(ctx context.Context, headers message.Headers) context.Context {
	if headers.Get(parentHeader) == "" && headers.Get("ce_"+parentHeader) == "" { // which saves every untraced message an allocation
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, &carrier{headers})
}

// Inject returns drafts with span as the parent of those that name none.
func Inject(span trace.SpanContext, drafts []message.Draft) []message.Draft {
	if !span.IsValid() {
		return drafts
	}
	ctx := trace.ContextWithSpanContext(context.Background(), span)
	drafts = slices.Clone(drafts)
	for i, draft := range drafts {
		if draft.Headers.Get(parentHeader) == "" {
			traced := carrier{draft.Headers}
			propagation.TraceContext{}.Inject(ctx, &traced)
			drafts[i].Headers = traced.headers
		}
	}
	return drafts
}

type carrier struct{ headers message.Headers }

// Get also knows the CloudEvents form, which Brighter writes.
func (c *carrier) Get(key string) string { return cmp.Or(c.headers.Get(key), c.headers.Get("ce_"+key)) }

func (c *carrier) Set(key, value string) { c.headers = c.headers.With(key, value) }

// Keys is not used by W3C trace context.
func (c *carrier) Keys() []string { return nil }
