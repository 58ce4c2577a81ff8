package message

import (
	"encoding"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// likeEncodingJSON has json/v2 decode by encoding/json's rules, in about half the time.
// The module has a Number type of its own, and must be told of the standard one.
var likeEncodingJSON = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv2.WithUnmarshalers(
	jsonv2.UnmarshalFromFunc(func(decoder *jsontext.Decoder, number *json.Number) error {
		return (*jsonv1.Number)(number).UnmarshalJSONFrom(decoder)
	}),
))

// unmarshal is a faster json.Unmarshal. It leaves unusual types, and every refusal, to encoding/json.
func unmarshal[T any](text []byte) (body *T, err error) {
	if isOrdinary(reflect.TypeFor[T]()) && jsonv2.Unmarshal(text, &body, likeEncodingJSON) == nil {
		return body, nil
	}
	body = nil
	err = json.Unmarshal(text, &body)
	return body, err
}

// ordinaryTypes caches isOrdinary.
var ordinaryTypes sync.Map

// isOrdinary reports whether the two decoders fill a type alike. Where they do not, a field may silently stay zero.
func isOrdinary(t reflect.Type) bool {
	ordinary, known := ordinaryTypes.Load(t)
	if !known {
		ordinary = typeWalk{}.ordinary(t)
		ordinaryTypes.Store(t, ordinary)
	}
	return ordinary.(bool)
}

// ordinaryTag matches a name that encoding/json takes, and the options that decoding ignores.
var ordinaryTag = regexp.MustCompile(`^[\pL\p{Nd}_$@#:./ -]*(,omitempty|,omitzero)*$`)

// typeWalk has the types that have been reached, since a type may contain itself.
type typeWalk map[reflect.Type]bool

func (w typeWalk) ordinary(t reflect.Type) bool {
	if w[t] {
		return true
	}
	w[t] = true
	if implements[jsonv2.UnmarshalerFrom](t) { // only json/v2 calls it
		return false
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return w.ordinary(t.Elem())
	case reflect.Map: // only encoding/json calls a key's UnmarshalJSON
		return !implements[json.Unmarshaler](t.Key()) && w.ordinary(t.Elem())
	case reflect.Struct:
		if implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t) {
			return t.Name() != "" // only json/v2 calls the methods of a struct with no name
		}
		return w.ordinaryFields(t, new([]string))
	default:
		return true
	}
}

// ordinaryFields adds a struct's names to those of the structs that embed it. It refuses names that
// are equal but for case, since the decoders rank them differently. That also ends a cycle of embedding.
func (w typeWalk) ordinaryFields(t reflect.Type, names *[]string) bool {
	for field := range t.Fields() {
		tag := field.Tag.Get("json")
		if tag == "-" || !field.IsExported() && !field.Anonymous {
			continue
		}
		name, _, _ := strings.Cut(tag, ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embeds := field.Anonymous && name == "" && inner.Kind() == reflect.Struct
		if name == "" {
			name = field.Name
		}
		if !ordinaryTag.MatchString(tag) || slices.ContainsFunc(*names, func(other string) bool { return strings.EqualFold(name, other) }) {
			return false
		}
		*names = append(*names, name)
		if embeds && !w.ordinaryFields(inner, names) || !embeds && (!field.IsExported() || !w.ordinary(field.Type)) {
			return false
		}
	}
	return true
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}
