package message

import (
	"strings"
	"time"
)

// Kind says how many handlers a message may have.
type Kind uint8

const (
	// Command has exactly one handler in a service.
	Command Kind = iota
	// Event may have many, each with its own inbox entry.
	Event
)

// String gives "command" or "event".
func (k Kind) String() string {
	if k == Event {
		return "event"
	}
	return "command"
}

func (k Kind) header() string { return "MT_" + strings.ToUpper(k.String()) }

// Message is the envelope of a record that was read. Its strings hold whatever
// bytes the producer chose, and need not be UTF-8.
type Message struct {
	// ID is never empty: a record that names none gets its position.
	ID string
	// Source, Type and ContentType are empty, and Time is zero, where the producer named none.
	Source      string
	Type        string
	ContentType string
	Time        time.Time

	Topic string
	Key   []byte
	// Body is the record's value, or the data of a structured CloudEvent.
	Body    []byte
	Headers Headers

	Replay Replay
	// Position is zero for a message dispatched in process.
	Position Position
}
