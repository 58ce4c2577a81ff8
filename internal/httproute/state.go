package httproute

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"unicode/utf8"

	"github.com/reprise/reprise/internal/strictjson"
)

// withState returns the request body of a route with a state: {"state": …, "body": …}, or body_base64 for a body that is not JSON.
func withState(state, body []byte) ([]byte, error) {
	if len(state) == 0 {
		state = []byte("null")
	}
	if !isJSON(state) {
		return nil, reject(errors.New("the stored state is not JSON, so it cannot be sent to an HTTP handler"))
	}
	text := append(append(make([]byte, 0, len(state)+len(body)+32), `{"state":`...), state...)
	switch plain := strictjson.WithoutBOM(body); {
	case body == nil:
		text = append(text, `,"body":null`...)
	case isJSON(plain):
		text = append(append(text, `,"body":`...), plain...)
	default:
		text = append(base64.StdEncoding.AppendEncode(append(text, `,"body_base64":"`...), body), '"')
	}
	return append(text, '}'), nil
}

func isJSON(text []byte) bool { return strictjson.Valid(text) && utf8.Valid(text) }

// labelAsJSON lets web frameworks parse what withState made. The message's own content type goes as a forwarded header.
func labelAsJSON(header http.Header) {
	if own := header.Get("Content-Type"); own != "" && own != jsonContentType {
		header.Set(forwardedPrefix+"content-type", escapeValue(own))
	}
	header.Set("Content-Type", jsonContentType)
}

// parseState returns an answer's state as it is stored: without spaces, and empty for null.
func parseState(field strictjson.Field) ([]byte, error) {
	var compact bytes.Buffer
	switch {
	case field.IsNull():
		return nil, nil
	case !utf8.Valid(field.Value):
		return nil, errors.New(`"state" is not UTF-8`)
	}
	err := json.Compact(&compact, field.Value)
	return compact.Bytes(), err
}
