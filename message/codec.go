package message

import (
	"context"
	"errors"
)

// Codec turns a body into bytes and back. It must be safe for concurrent use.
type Codec[T any] interface {
	ContentType() string
	Encode(body T) ([]byte, error)
	Decode(data []byte) (T, error)
}

// Bytes is the codec of a []byte topic. It passes bodies through, null as nil.
type Bytes struct{}

// ContentType is application/octet-stream.
func (Bytes) ContentType() string { return "application/octet-stream" }

// Encode returns body.
func (Bytes) Encode(body []byte) ([]byte, error) { return body, nil }

// Decode returns data.
func (Bytes) Decode(data []byte) ([]byte, error) { return data, nil }

// ErrUnavailable is for a codec to wrap when the fault is not the message's, as when a schema
// registry is down. The message then waits and spends no attempt. Any other error dead-letters it.
var ErrUnavailable = errors.New("the codec is unavailable")

// Envelope is what a [ContextCodec] knows of the record around a body.
type Envelope struct {
	Topic string
	Key   []byte
	// Type is the CloudEvents type, or "". Decode may fill in an empty one, for the handler to see.
	Type string
	// Headers may be replaced by Encode, through their With and Without. Never change them in place.
	Headers Headers
}

// ContextCodec is a [Codec] that needs a context, the topic or the headers. It may block, and
// must be safe for concurrent use. Nil data is a tombstone.
type ContextCodec[T any] interface {
	ContentType() string
	Encode(ctx context.Context, envelope *Envelope, body T) ([]byte, error)
	Decode(ctx context.Context, envelope *Envelope, data []byte) (T, error)
}

// ContentHasher is a [ContextCodec] in whose format one body has several encodings. The inbox
// compares these hashes in place of the bytes, so that a copy is not taken for an id conflict.
type ContentHasher interface {
	// HashContent is given only data that Decode has accepted. Hashes are stored, so the result
	// for given data must never change. Zero leaves the comparison to the bytes.
	HashContent(ctx context.Context, envelope Envelope, data []byte) (uint64, error)
}

// Envelope returns the message as a codec sees it.
func (m *Message) Envelope() Envelope {
	envelope := Envelope{Topic: m.Topic, Key: m.Key, Headers: m.Headers}
	if m.Type != Untyped {
		envelope.Type = m.Type
	}
	return envelope
}
