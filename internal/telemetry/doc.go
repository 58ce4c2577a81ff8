// Package telemetry sets up OpenTelemetry for a process, from the standard OTEL_ variables.
package telemetry
