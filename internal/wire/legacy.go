package wire

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reprise/reprise/message"
)

// mayHaveLegacyID is a quick test, which spares most records a second reading.
func (r Reader) mayHaveLegacyID(record message.Record, msg *message.Message) bool {
	headers := record.Headers
	for _, key := range [...]string{
		r.IDHeader, message.HeaderID, message.HeaderSource, headerMessageID, headerWatermillID, message.HeaderContentType, headerCamelContentType,
	} {
		if count(headers, key) > 1 {
			return true
		}
	}
	if isStructured(legacyContentType(headers)) {
		return firstHeader(headers, r.IDHeader, message.HeaderID, message.HeaderSource) != ""
	}
	gainedAttributes := len(msg.Headers) > len(headers)
	return gainedAttributes || count(headers, headerCAPID) > 0
}

// legacyID reads the id and source by the rules of inbox entries that have no fingerprint.
// Those entries are stored, so these rules must never change.
func (r Reader) legacyID(record message.Record, at message.Position) (id, source string) {
	msg := message.Message{Body: record.Value, Headers: slices.Clone(record.Headers), Position: at}
	slices.Reverse(msg.Headers) // the first of repeats counted
	if isStructured(legacyContentType(msg.Headers)) {
		attributes, _ := unwrap(&msg)
		msg.Headers = slices.Concat(attributes, msg.Headers)
	}
	configured, wrapped := r.configuredID(&msg)
	if wrapped {
		configured = ""
	}
	msg.ID, msg.Source = cmp.Or(configured, firstHeader(msg.Headers, message.HeaderID, headerMessageID, headerWatermillID)), msg.Headers.Get(message.HeaderSource)
	_ = settleID(&msg) // the first reading reports what is too long
	return msg.ID, msg.Source
}

func legacyContentType(headers message.Headers) string {
	return firstHeader(headers, message.HeaderContentType, headerCamelContentType)
}

func count(headers message.Headers, key string) (n int) {
	for _, header := range headers {
		if len(header.Key) == len(key) && strings.EqualFold(header.Key, key) {
			n++
		}
	}
	return n
}
