package message

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

func mediaType(contentType string) string {
	name, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(name))
}

func isStructured(contentType string) bool {
	return mediaType(contentType) == "application/cloudevents+json"
}

func isJSON(contentType string) bool {
	name := mediaType(contentType)
	return strings.HasSuffix(name, "/json") || strings.HasSuffix(name, "+json")
}

// unwrap reads the body as a structured CloudEvent, and leaves the message as
// if it had come in binary mode: data in the body, attributes in ce_ headers.
func (m *Message) unwrap() error {
	var event map[string]json.RawMessage
	if err := json.Unmarshal(withoutBOM(m.Body), &event); err != nil {
		return fmt.Errorf("the content type names a structured CloudEvent, but the value is none: %w", discreet(err))
	}
	m.Headers = slices.Clip(m.Headers)
	for _, name := range slices.Sorted(maps.Keys(event)) {
		if name != "data" && name != "data_base64" && name != "datacontenttype" {
			m.Headers = append(m.Headers, Header{"ce_" + name, []byte(jsonText(event[name]))})
		}
	}
	m.ID = cmp.Or(m.ID, jsonID(event["id"]))
	m.Source = cmp.Or(m.Source, jsonText(event["source"]))
	m.Type = cmp.Or(m.Type, jsonText(event["type"]))
	m.Time = readTime(m.Headers.Get(HeaderTime))
	m.ContentType = cmp.Or(jsonText(event["datacontenttype"]), "application/json")

	m.Body = event["data"]
	if encoded := event["data_base64"]; encoded != nil && string(encoded) != "null" {
		m.Body = nil
		if err := json.Unmarshal(encoded, &m.Body); err != nil {
			return fmt.Errorf("reading the CloudEvent's data_base64: %w", err)
		}
	} else if m.Body != nil && !isJSON(m.ContentType) {
		m.Body = []byte(jsonText(m.Body))
	}
	return nil
}

// jsonText gives a string's content, "" for null or nothing, and any other value as written.
func jsonText(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// jsonID gives a string's content or a number's digits, and "" for any other value.
func jsonID(value json.RawMessage) string {
	if len(value) == 0 || strings.ContainsRune("{[tf", rune(value[0])) {
		return ""
	}
	id := jsonText(value)
	if strings.ContainsRune(id, utf8.RuneError) { // decoding mends bad text, which would merge different ids
		return string(value[1 : len(value)-1])
	}
	return id
}
