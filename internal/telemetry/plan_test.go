package telemetry

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// planOf takes variables as NAME=value without the OTEL_, with a bar between several.
func planOf(text string) (plan, error) {
	values := map[string]string{}
	for variable := range strings.SplitSeq(text, "|") {
		name, value, _ := strings.Cut(variable, "=")
		values["OTEL_"+name] = value
	}
	return readPlan(func(name string) string { return values[name] })
}

func TestNothingIsPushedUnlessAnEndpointOrAnExporterIsNamed(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://collector:4318|"
	for text, want := range map[string]plan{
		"": {scrape: true},
		"EXPORTER_OTLP_ENDPOINT= |SERVICE_NAME=a|EXPORTER_OTLP_PROTOCOL=grpc": {scrape: true},
		endpoint:               {overHTTP, overHTTP, true},
		"TRACES_EXPORTER=otlp": {traces: overHTTP, scrape: true},
		"EXPORTER_OTLP_METRICS_ENDPOINT=https://collector/v1/metrics":                         {metrics: overHTTP, scrape: true},
		endpoint + "EXPORTER_OTLP_PROTOCOL=gRPC\r":                                            {overGRPC, overGRPC, true},
		endpoint + "EXPORTER_OTLP_PROTOCOL=grpc|EXPORTER_OTLP_METRICS_PROTOCOL=http/protobuf": {overGRPC, overHTTP, true},
		endpoint + "METRICS_EXPORTER=prometheus":                                              {traces: overHTTP, scrape: true},
		endpoint + "METRICS_EXPORTER=Prometheus, OTLP|TRACES_EXPORTER=none":                   {metrics: overHTTP, scrape: true},
		endpoint + "METRICS_EXPORTER=none":                                                    {traces: overHTTP},
		endpoint + "SDK_DISABLED=TRUE":                                                        {},
	} {
		got, err := planOf(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestAWrongVariableLeavesItsSignalOffAndSaysWhy(t *testing.T) {
	for text, explanation := range map[string]string{
		"EXPORTER_OTLP_ENDPOINT=collector:4317":                 "OTEL_EXPORTER_OTLP_ENDPOINT: it takes http://",
		"EXPORTER_OTLP_TRACES_ENDPOINT=http://u:hunter2@host:x": "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: it takes http://",
		"TRACES_EXPORTER=zipkin":                                `"zipkin" is not built in`,
		"METRICS_EXPORTER=otlp|EXPORTER_OTLP_PROTOCOL=thrift":   `OTEL_EXPORTER_OTLP_PROTOCOL: "thrift" is neither`,
	} {
		got, err := planOf(text)
		assert.Equal(t, plan{scrape: true}, got, text)
		if assert.ErrorContains(t, err, explanation) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}
