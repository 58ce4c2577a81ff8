package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// JSON is the default codec.
type JSON[T any] struct{}

// ContentType is application/json.
func (JSON[T]) ContentType() string { return "application/json" }

// Encode uses encoding/json.
func (JSON[T]) Encode(body T) ([]byte, error) { return json.Marshal(body) }

// Decode refuses a tombstone and JSON's null,
// which would otherwise reach the handler as a zero value that nobody sent.
func (JSON[T]) Decode(data []byte) (T, error) {
	var zero T
	if data == nil {
		return zero, errors.New("the value is null (a tombstone); handle the topic as []byte to receive those")
	}
	if len(data) > 5 && data[0] == 0 {
		return zero, errors.New("the value starts with a zero byte, as in Schema Registry's format; give the topic a registry codec")
	}
	var body *T
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &body); err != nil {
		return zero, redactError(err)
	}
	if body == nil {
		return zero, errors.New("the value is JSON's null")
	}
	return *body, nil
}

// redactError rewords encoding/json's errors, which quote the text that they fail on.
// A body's errors reach logs and spans, where no part of a body may.
func redactError(err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("invalid JSON at byte %d", syntax.Offset)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(wrong.Value, " ")
		// Not the field's path, which holds the keys of maps.
		return fmt.Errorf("the JSON %s near byte %d does not fit a field of type %s", kind, wrong.Offset, wrong.Type)
	}
	return withheld{err}
}

// withheld is a field's own error. It is there for errors.Is and errors.As, and its text is not shown.
type withheld struct{ cause error }

func (w withheld) Error() string { return fmt.Sprintf("a field refused its value (%T)", w.cause) }

func (w withheld) Unwrap() error { return w.cause }
