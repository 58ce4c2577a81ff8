// Package wire reads Kafka records as messages, and has the headers of dead letters and replays.
package wire

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/internal/dedup"
	"github.com/reprise/reprise/message"
)

// Reader turns records into messages. The zero Reader knows the ids of
// CloudEvents, Brighter, MassTransit, Watermill and CAP.
type Reader struct {
	// IDHeader names a header that holds the id, and is tried first.
	IDHeader string
	// IDField names a field of a JSON body that holds the id, with dots between nested names.
	// It is tried second. The JSON may follow a schema registry's prefix, or be inside a JSON string.
	IDField string
}

// Read gives the message in record. With an error it still returns what it
// could read, the id included, so that the record can be dead-lettered.
func (r Reader) Read(record message.Record, at message.Position) (message.Message, error) {
	msg := message.Message{
		Topic: record.Topic, Key: record.Key, Body: record.Value, Headers: record.Headers,
		Replay: readReplay(record.Headers), Position: at,
	}
	if respelled := respelledAttributes(record.Headers); respelled != nil {
		msg.Headers = slices.Concat(record.Headers, respelled)
	}
	var err error
	if msg.ContentType = contentTypeOf(msg.Headers); isStructured(msg.ContentType) {
		var attributes message.Headers
		attributes, err = unwrap(&msg)
		msg.Headers = slices.Concat(msg.Headers, attributes)
	}
	msg.Source, msg.Type, msg.Time = msg.Headers.Get(message.HeaderSource), msg.Headers.Get(message.HeaderType), readTime(msg.Headers.Get(message.HeaderTime))

	configured, wrapped := r.configuredID(&msg)
	msg.LacksConfiguredID = configured == "" && (r.IDHeader != "" || r.IDField != "" && msg.Body != nil)
	msg.ID = cmp.Or(configured, firstHeader(msg.Headers, message.HeaderID, headerMessageID, headerWatermillID, headerCAPID))
	err = cmp.Or(settleID(&msg), err)
	msg.Fingerprint = fingerprint(&msg)
	if wrapped || r.mayHaveLegacyID(record, &msg) {
		if id, source := r.legacyID(record, at); id != msg.ID || source != msg.Source {
			msg.Legacy = dedup.Legacy{ID: id, Source: source}
		}
	}
	return msg, err
}

// configuredID also reports whether the id was in JSON that had to be unwrapped.
func (r Reader) configuredID(msg *message.Message) (id string, wrapped bool) {
	if r.IDHeader != "" {
		id = msg.Headers.Get(r.IDHeader)
	}
	if id != "" || r.IDField == "" {
		return id, false
	}
	return fieldID(msg.Body, r.IDField)
}

// settleID gives the message its position for an id, if it names none or one that is too long.
func settleID(m *message.Message) (err error) {
	if length := max(len(m.ID), len(m.Source)); length > message.MaxID {
		err = fmt.Errorf("the id or source has %d bytes, over the limit of %d", length, message.MaxID)
		m.ID, m.Source = "", ""
	}
	if m.ID == "" {
		m.ID, m.DerivedID = m.Position.String(), true
	}
	return err
}

// readTime gives the zero time for bad text, which is no reason to refuse a message.
func readTime(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	at, _ := time.Parse(time.RFC3339Nano, strings.ToUpper(text))
	return at
}

// NamedID returns the id that IDHeader or IDField finds for a message whose body was decoded to JSON, or "".
func (r Reader) NamedID(headers message.Headers, decoded []byte) string {
	id, _ := r.configuredID(&message.Message{Headers: headers, Body: decoded})
	return id
}

// SetID replaces a message's id with one that its body names.
func SetID(m *message.Message, id string) {
	if id != m.ID {
		m.Legacy = dedup.Legacy{}
	}
	m.ID, m.DerivedID, m.LacksConfiguredID, m.Fingerprint.Key = id, false, false, 0
}

// firstHeader returns the first non-empty value among keys, tried in the order given.
func firstHeader(headers message.Headers, keys ...string) string {
	for _, key := range keys {
		if value := headers.Get(key); value != "" {
			return value
		}
	}
	return ""
}
