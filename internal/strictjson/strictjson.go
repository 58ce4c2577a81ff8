// Package strictjson reads JSON that people type, where a slip must not pass for a default.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Field is one member of an object.
type Field struct {
	Name  string
	Value json.RawMessage
}

// IsNull reports whether the field's value is null.
func (f Field) IsNull() bool { return string(f.Value) == "null" }

// WithoutBOM drops the byte-order mark that some editors write. A text that went through two has two.
func WithoutBOM(text []byte) []byte { return bytes.TrimLeft(text, "\ufeff") }

// likeEncodingJSON has jsontext accept what encoding/json does. It scans several times faster.
var likeEncodingJSON = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Valid is a faster json.Valid.
func Valid(text []byte) bool { return jsontext.Value(text).IsValid(likeEncodingJSON...) }

// Fields lists an object's members in order, repeats too. Their values are parts of text.
func Fields(text []byte) (fields []Field, err error) {
	parts, err := split(text, '{', "object")
	for member := range slices.Chunk(parts, 2) {
		name, _ := jsontext.AppendUnquote(nil, member[0]) // fails only for bad UTF-8, which it replaces
		fields = append(fields, Field{string(name), member[1]})
	}
	return fields, err
}

// Elements lists an array's elements, which are parts of text.
func Elements(text []byte) ([]json.RawMessage, error) { return split(text, '[', "array") }

// split returns the names and values between the outer brackets.
func split(text []byte, opening jsontext.Kind, kind string) (parts []json.RawMessage, err error) {
	if !Valid(text) {
		return nil, fmt.Errorf("it is not valid JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), likeEncodingJSON...) // it reads a Buffer in place
	if first, _ := decoder.ReadToken(); first.Kind() != opening {
		return nil, errors.New("it is not a JSON " + kind)
	}
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		end := int(decoder.InputOffset())
		parts = append(parts, text[end-len(value):end:end])
	}
	return parts, nil
}

// Check refuses a field that is not allowed or is given twice. Letter case does not count.
func Check(fields []Field, allowed ...string) error {
	var seen []string
	for _, field := range fields {
		switch name := strings.ToLower(field.Name); {
		case !slices.Contains(allowed, name):
			return fmt.Errorf("unknown field %.40q: the fields are %s", field.Name, strings.Join(allowed, ", "))
		case slices.Contains(seen, name):
			return fmt.Errorf("field %q is given twice", name)
		default:
			seen = append(seen, name)
		}
	}
	return nil
}

// Unmarshal is json.Unmarshal with errors in JSON's terms, not Go's.
func Unmarshal[T any](text []byte, into *T) error {
	err := json.Unmarshal(text, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(wrong.Value, " ")
		return fmt.Errorf("%q cannot be a JSON %s", wrong.Field, kind)
	}
	return err
}
