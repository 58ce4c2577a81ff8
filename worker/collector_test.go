package worker_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metricservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// collector receives OTLP over HTTP and gRPC.
type collector struct {
	overHTTP, overGRPC []string

	mu    sync.Mutex
	spans []span
	// metrics has the names that each service has exported.
	metrics map[string][]string
}

type span struct {
	*traces.Span
	service string
}

func newCollector(t *testing.T) *collector {
	c := &collector{metrics: map[string][]string{}}
	routes := http.NewServeMux()
	routes.Handle("POST /v1/traces", receive(t, traceSink{collector: c}.Export))
	routes.Handle("POST /v1/metrics", receive(t, metricSink{collector: c}.Export))
	web := httptest.NewServer(routes)
	t.Cleanup(web.Close)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	traceservice.RegisterTraceServiceServer(server, traceSink{collector: c})
	metricservice.RegisterMetricsServiceServer(server, metricSink{collector: c})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	c.overHTTP = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + web.URL}
	c.overGRPC = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"}
	return c
}

func receive[Request, Response proto.Message](t *testing.T, export func(context.Context, Request) (Response, error)) http.HandlerFunc {
	return func(_ http.ResponseWriter, request *http.Request) {
		var none Request
		decoded := none.ProtoReflect().New().Interface().(Request)
		body, err := io.ReadAll(request.Body)
		if assert.NoError(t, err) && assert.NoError(t, proto.Unmarshal(body, decoded)) {
			_, _ = export(request.Context(), decoded)
		}
	}
}

type traceSink struct {
	traceservice.UnimplementedTraceServiceServer
	*collector
}

func (s traceSink) Export(_ context.Context, request *traceservice.ExportTraceServiceRequest) (*traceservice.ExportTraceServiceResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, process := range request.ResourceSpans {
		for _, scope := range process.ScopeSpans {
			for _, one := range scope.Spans {
				s.spans = append(s.spans, span{one, attribute(process.Resource.Attributes, "service.name")})
			}
		}
	}
	return &traceservice.ExportTraceServiceResponse{}, nil
}

type metricSink struct {
	metricservice.UnimplementedMetricsServiceServer
	*collector
}

func (s metricSink) Export(_ context.Context, request *metricservice.ExportMetricsServiceRequest) (*metricservice.ExportMetricsServiceResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, process := range request.ResourceMetrics {
		service := attribute(process.Resource.Attributes, "service.name")
		for _, scope := range process.ScopeMetrics {
			for _, metric := range scope.Metrics {
				s.metrics[service] = append(s.metrics[service], metric.Name)
			}
		}
	}
	return &metricservice.ExportMetricsServiceResponse{}, nil
}

// received is for when the workers have stopped.
func (c *collector) received() ([]span, map[string][]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.spans, c.metrics
}

func attribute(attributes []*common.KeyValue, key string) string {
	for _, attribute := range attributes {
		if attribute.Key == key {
			return attribute.Value.GetStringValue()
		}
	}
	return ""
}
