// Package text makes other people's bytes fit to store and to show.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clip returns s as valid UTF-8 of at most limit bytes, ending in "…" if it was cut.
func Clip(s string, limit int) string {
	const ellipsis = "…"
	if s = strings.ToValidUTF8(s, "\ufffd"); len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len(ellipsis)], "") + ellipsis
}

// Printable returns s as it is if all of it prints, and otherwise quoted, so that
// it cannot move a terminal's cursor or pass for another line.
func Printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return s
	}
	return strconv.Quote(s)
}
