package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// protocol is how a signal goes out by OTLP. The zero protocol is not at all.
type protocol string

const (
	overHTTP protocol = "http/protobuf"
	overGRPC protocol = "grpc"
)

// plan is what the variables ask for. The exporters read the rest of them themselves.
type plan struct {
	traces, metrics protocol
	scrape          bool
}

type variables func(name string) string

func (v variables) word(name string) string { return strings.ToLower(strings.TrimSpace(v(name))) }

// readPlan leaves off a signal whose variables are wrong, and says why.
func readPlan(env variables) (plan, error) {
	if env.word("OTEL_SDK_DISABLED") == "true" {
		return plan{}, nil
	}
	traces, tracesErr := env.otlp("TRACES")
	metrics, metricsErr := env.otlp("METRICS")
	return plan{traces, metrics, env.word("OTEL_METRICS_EXPORTER") != "none"}, errors.Join(tracesErr, metricsErr)
}

// otlp departs from the standard's default in one way: with neither an exporter nor an
// endpoint named, nothing is sent to a collector that may not be there.
func (v variables) otlp(signal string) (protocol, error) {
	endpointName, endpoint := v.specific(signal, "ENDPOINT")
	exporters := v.word("OTEL_" + signal + "_EXPORTER")
	wanted := exporters == "" && endpoint != ""
	for exporter := range strings.SplitSeq(exporters, ",") {
		switch exporter = strings.TrimSpace(exporter); {
		case exporter == "otlp":
			wanted = true
		case exporter != "" && exporter != "none" && (exporter != "prometheus" || signal != "METRICS"):
			return "", fmt.Errorf("OTEL_%s_EXPORTER: %.40q is not built in; use otlp or none", signal, exporter)
		}
	}
	if !wanted {
		return "", nil
	}
	// An exporter takes an endpoint that it cannot read for the default one.
	if u, err := url.Parse(endpoint); endpoint != "" && (err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https") {
		return "", fmt.Errorf("%s: it takes http://host:port or https://host:port, for gRPC too", endpointName)
	}
	protocolName, name := v.specific(signal, "PROTOCOL")
	chosen := cmp.Or(protocol(strings.ToLower(name)), overHTTP)
	if chosen != overHTTP && chosen != overGRPC {
		return "", fmt.Errorf("%s: %.40q is neither %s nor %s", protocolName, name, overHTTP, overGRPC)
	}
	return chosen, nil
}

// specific reads a signal's own variable, or else the one for all signals.
func (v variables) specific(signal, option string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_" + signal + "_" + option; v.word(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + option
	}
	return name, strings.TrimSpace(v(name))
}
