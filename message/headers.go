package message

import (
	"slices"
	"strings"
)

// Names of the headers that Reprise reads or writes on ordinary records.
const (
	HeaderID          = "ce_id"
	HeaderSpecVersion = "ce_specversion"
	HeaderSource      = "ce_source"
	HeaderType        = "ce_type"
	HeaderTime        = "ce_time"
	HeaderContentType = "content-type"
	HeaderKind        = "MessageType"
)

// Header is one record header. A nil Value is Kafka's null, which differs from empty.
type Header struct {
	Key   string
	Value []byte
}

// Headers keeps order and repeats, as Kafka does. Look-ups ignore letter case.
// No method changes its receiver, so handlers of one event can share them.
type Headers []Header

// Get returns the value under key, or "" if there is none. Of repeated headers the
// last counts, as in Kafka's own clients.
func (h Headers) Get(key string) string {
	for _, header := range slices.Backward(h) {
		if len(header.Key) == len(key) && strings.EqualFold(header.Key, key) {
			return string(header.Value)
		}
	}
	return ""
}

// With returns a copy that has one more header at its end.
func (h Headers) With(key, value string) Headers {
	return append(slices.Clip(h), Header{key, []byte(value)})
}

// Without returns a copy that has no header under any of keys.
func (h Headers) Without(keys ...string) Headers {
	return slices.DeleteFunc(slices.Clone(h), func(header Header) bool {
		return containsFold(keys, header.Key)
	})
}

func containsFold(keys []string, key string) bool {
	return slices.ContainsFunc(keys, func(k string) bool { return strings.EqualFold(k, key) })
}
