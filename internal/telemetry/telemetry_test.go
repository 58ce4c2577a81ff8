package telemetry

import (
	"log/slog"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

func TestAProgramsOwnProvidersAreLeftAlone(t *testing.T) {
	collector := httptest.NewServer(nil)
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	tracers, meters := sdktrace.NewTracerProvider(), sdkmetric.NewMeterProvider()
	otel.SetTracerProvider(tracers)
	otel.SetMeterProvider(meters)

	Start(t.Context(), Config{Service: "payment", Served: true, Logger: slog.Default()}).Stop(t.Context())
	assert.Same(t, tracers, otel.GetTracerProvider())
	assert.Same(t, meters, otel.GetMeterProvider())
	_, span := otel.Tracer("own").Start(t.Context(), "after")
	assert.True(t, span.IsRecording(), "they are the program's to shut down")
}
