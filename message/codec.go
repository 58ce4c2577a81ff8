package message

import (
	"encoding/json"
	"errors"
)

// Codec turns a body into bytes and back. It must be safe for concurrent use.
type Codec[T any] interface {
	ContentType() string
	Encode(body T) ([]byte, error)
	Decode(data []byte) (T, error)
}

// JSON is the default codec.
type JSON[T any] struct{}

// ContentType is application/json.
func (JSON[T]) ContentType() string { return "application/json" }

// Encode uses encoding/json.
func (JSON[T]) Encode(body T) ([]byte, error) { return json.Marshal(body) }

// Decode refuses a tombstone and JSON's null, which would otherwise reach the
// handler as a zero value that nobody sent.
func (JSON[T]) Decode(data []byte) (T, error) {
	var zero T
	if data == nil {
		return zero, errors.New("the value is null (a tombstone); handle the topic as []byte to receive those")
	}
	var body *T
	if err := json.Unmarshal(withoutBOM(data), &body); err != nil {
		return zero, err
	}
	if body == nil {
		return zero, errors.New("the value is JSON's null")
	}
	return *body, nil
}

// Bytes is the codec of a []byte topic. It passes bodies through, null as nil.
type Bytes struct{}

// ContentType is application/octet-stream.
func (Bytes) ContentType() string { return "application/octet-stream" }

// Encode returns body.
func (Bytes) Encode(body []byte) ([]byte, error) { return body, nil }

// Decode returns data.
func (Bytes) Decode(data []byte) ([]byte, error) { return data, nil }
