package message

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// MaxID is the length in bytes past which an id or a source is refused.
const MaxID = 8 << 10

// Reader turns records into messages. The zero Reader knows the ids of
// CloudEvents, Brighter and Watermill.
type Reader struct {
	// IDHeader names a header that holds the id, and is tried first.
	IDHeader string
	// IDField names a field of a JSON body that holds the id, with dots between
	// nested names. It is tried second.
	IDField string
}

// Read gives the message in record. With an error it still returns what it
// could read, the id included, so that the record can be dead-lettered.
func (r Reader) Read(record Record, at Position) (Message, error) {
	headers := record.Headers
	msg := Message{
		ID:          headers.Get(HeaderID),
		Source:      headers.Get(HeaderSource),
		Type:        headers.Get(HeaderType),
		ContentType: headers.First(HeaderContentType, "ContentType"),
		Time:        readTime(headers.Get(HeaderTime)),
		Topic:       record.Topic,
		Key:         record.Key,
		Body:        record.Value,
		Headers:     headers,
		Replay:      readReplay(headers),
		Position:    at,
	}
	var err error
	if isStructured(msg.ContentType) {
		err = msg.unwrap()
	}
	msg.ID = cmp.Or(r.namedID(&msg), msg.ID, headers.First("MessageId", "_watermill_message_uuid"))
	if length := max(len(msg.ID), len(msg.Source)); length > MaxID {
		err = fmt.Errorf("the id or source has %d bytes, over the limit of %d", length, MaxID)
		msg.ID, msg.Source = "", ""
	}
	if msg.ID == "" {
		msg.ID = at.String()
	}
	return msg, err
}

func (r Reader) namedID(msg *Message) string {
	if r.IDHeader != "" {
		if id := msg.Headers.Get(r.IDHeader); id != "" {
			return id
		}
	}
	if r.IDField == "" {
		return ""
	}
	value := json.RawMessage(withoutBOM(msg.Body))
	for name := range strings.SplitSeq(r.IDField, ".") {
		var object map[string]json.RawMessage
		if json.Unmarshal(value, &object) != nil {
			return ""
		}
		value = object[name]
	}
	return jsonID(value)
}

// readTime gives the zero time for bad text: no decision rests on a producer's clock.
func readTime(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	at, _ := time.Parse(time.RFC3339Nano, text)
	return at
}

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }
