// Package worker makes a deployable process of handlers: it reads the settings, connects
// to Kafka and the store, validates, runs, and drains on SIGTERM. Most programs need only [Main].
package worker
