// Package message defines what travels between services: the Kafka [Record],
// the [Message] that a handler reads from it, and the typed topics and codecs
// that turn Go values into both.
package message
