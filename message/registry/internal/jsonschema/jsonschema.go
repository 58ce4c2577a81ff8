// Package jsonschema reads and writes the format's payloads, as Go values and as JSON.
package jsonschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/reprise/reprise/internal/strictjson"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/message/registry/internal/core"
	"github.com/reprise/reprise/message/registry/internal/rawjson"
)

// New is the public package's New, or its NewValidating.
func New[T any](client *core.Client, schema string, validates bool, options []core.Option) *core.Codec[T] {
	format := core.Format[T]{Compile: func(schema *core.Schema) (core.Serializer[T], error) {
		w, err := newWriter(schema)
		return typed[T]{w, validates}, err
	}}
	if schema != "" {
		format.Schema = core.NewSchema(sr.TypeJSON, schema, options...)
		if _, format.Err = compile(format.Schema); format.Err == nil {
			format.Name = titleOf(schema)
		}
	}
	return core.NewCodec(client, format, options...)
}

// AsJSON is for package transcode. It validates what it writes.
func AsJSON(schema *core.Schema) (core.Serializer[[]byte], error) {
	w, err := newWriter(schema)
	return asJSON{w}, err
}

// writer is what the serializers of one writer's schema share.
type writer struct {
	title     string
	validator func() (*validator, error)
}

func newWriter(schema *core.Schema) (*writer, error) {
	if schema.Type != sr.TypeJSON {
		return nil, fmt.Errorf("it is of type %v, and the topic's codec is for JSON Schema", schema.Type)
	}
	return &writer{titleOf(schema.Text), sync.OnceValues(func() (*validator, error) { return compile(schema) })}, nil
}

func titleOf(schema string) string {
	var root struct{ Title string }
	_ = json.Unmarshal([]byte(schema), &root) // a schema may also be true or false
	return root.Title
}

func (w *writer) Name([]byte) string { return w.title }

func (*writer) Hash(payload []byte) uint64 { return rawjson.Hash(withoutBOM(payload)) }

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

type typed[T any] struct {
	*writer
	validates bool
}

func (t typed[T]) Decode(payload []byte) (T, error) {
	body, err := message.JSON[T]{}.Decode(payload)
	if err == nil && t.validates {
		err = t.validate(withoutBOM(payload))
	}
	return body, err
}

func (t typed[T]) Append(value []byte, _ string, body T) ([]byte, error) {
	text, err := json.Marshal(body)
	if err == nil && t.validates {
		err = t.validatePost(text)
	}
	return append(value, text...), err
}

// validatePost waits for the subject to get a schema that compiles. A record that is read cannot: its schema never changes.
func (w *writer) validatePost(text []byte) error {
	if _, err := w.validator(); err != nil {
		return fmt.Errorf("%w: the schema cannot be compiled: %w", message.ErrUnavailable, err)
	}
	return w.validate(text)
}

type asJSON struct{ *writer }

var errNotJSON = errors.New("the payload is not valid JSON")

func (asJSON) Decode(payload []byte) ([]byte, error) {
	if payload = withoutBOM(payload); !strictjson.Valid(payload) {
		return nil, errNotJSON
	}
	return payload, nil
}

func (a asJSON) Append(value []byte, _ string, text []byte) ([]byte, error) {
	if !strictjson.Valid(text) {
		return nil, errNotJSON
	}
	return append(value, text...), a.validatePost(text)
}
