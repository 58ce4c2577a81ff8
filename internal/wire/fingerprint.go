package wire

import (
	"bytes"
	"encoding/json"

	"github.com/cespare/xxhash/v2"

	"github.com/reprise/reprise/internal/dedup"
	"github.com/reprise/reprise/message"
)

func fingerprint(m *message.Message) dedup.Fingerprint {
	f := dedup.Fingerprint{Body: max(xxhash.Sum64(compactJSON(m.Body)), 1)}
	if m.Type != "" && m.Type != message.Untyped {
		f.Type = max(xxhash.Sum64String(m.Type), 1)
	}
	if m.DerivedID {
		key := xxhash.Sum64(m.Key)
		if m.Body == nil {
			key = ^key
		}
		f.Key = max(key, 1)
	}
	return f
}

// compactJSON returns a JSON object or array without its spacing, and anything else as it is.
func compactJSON(body []byte) []byte {
	start := bytes.TrimLeft(body, " \t\r\n")
	if len(start) == 0 || start[0] != '{' && start[0] != '[' || !hasSpacing(body) {
		return body
	}
	var compact bytes.Buffer
	if json.Compact(&compact, body) != nil {
		return body
	}
	return compact.Bytes()
}

// hasSpacing reports whether JSON has white space outside its strings. Most has none, and
// this finds that out several times faster than parsing does.
func hasSpacing(text []byte) bool {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c <= ' ':
			return true
		case c == '"':
			i = closingQuote(text, i)
		}
	}
	return false
}

// closingQuote returns the index of the quote that ends the string at opening, or len(text).
func closingQuote(text []byte, opening int) int {
	for at := opening; ; {
		next := bytes.IndexByte(text[at+1:], '"')
		if next < 0 {
			return len(text)
		}
		at += 1 + next
		backslashes := 0
		for text[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at
		}
	}
}
