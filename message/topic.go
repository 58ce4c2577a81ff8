package message

import (
	"fmt"
	"reflect"
)

// TopicOf is one type of message on one Kafka topic. Several may share a topic.
type TopicOf[T any] struct {
	name     string
	typeName string
	kind     Kind
	codec    Codec[T]
}

// Topic declares that the topic called name carries commands of type T as JSON,
// under T's name as their CloudEvents type. A []byte topic carries bytes as they
// are, and has no type: its handler takes every type that has none of its own.
func Topic[T any](name string) TopicOf[T] {
	if raw, ok := any(Bytes{}).(Codec[T]); ok {
		return TopicOf[T]{name: name, codec: raw}
	}
	body := reflect.TypeFor[T]()
	if body.Kind() == reflect.Pointer {
		body = body.Elem()
	}
	return TopicOf[T]{name: name, typeName: body.Name(), codec: JSON[T]{}}
}

// AsEvent returns the topic with its messages declared as events.
func (t TopicOf[T]) AsEvent() TopicOf[T] {
	t.kind = Event
	return t
}

// WithType returns the topic under another CloudEvents type. With "", its
// handler takes every type that has none of its own.
func (t TopicOf[T]) WithType(name string) TopicOf[T] {
	t.typeName = name
	return t
}

// WithCodec returns the topic with another codec.
func (t TopicOf[T]) WithCodec(codec Codec[T]) TopicOf[T] {
	t.codec = codec
	return t
}

// Name is the Kafka topic.
func (t TopicOf[T]) Name() string { return t.name }

// Type is the CloudEvents type of the topic's messages.
func (t TopicOf[T]) Type() string { return t.typeName }

// Kind says whether the messages are commands or events.
func (t TopicOf[T]) Kind() Kind { return t.kind }

// Decode reads a body.
func (t TopicOf[T]) Decode(data []byte) (T, error) { return t.codec.Decode(data) }

// New drafts a message. An empty key is sent as null. If body cannot be
// encoded, posting the draft fails.
func (t TopicOf[T]) New(key string, body T) Draft {
	draft := Draft{Topic: t.name, Type: t.typeName, Kind: t.kind, ContentType: t.codec.ContentType()}
	if key != "" {
		draft.Key = []byte(key)
	}
	var err error
	if draft.Body, err = t.codec.Encode(body); err != nil {
		draft.err = fmt.Errorf("encoding a message for %s: %w", t.name, err)
	}
	return draft
}
