package wire

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/reprise/reprise/message"
)

// Other frameworks' headers.
const (
	headerMessageID        = "MessageId" // Brighter and MassTransit
	headerWatermillID      = "_watermill_message_uuid"
	headerCAPID            = "cap-msg-id"
	headerCamelContentType = "ContentType"  // Brighter and Spring
	headerSnakeContentType = "content_type" // AMQP's name, which bridges keep
	headerDataContentType  = "ce_datacontenttype"
)

// contentTypeOf prefers an event's own attribute to a framework's header, which Spring sets to JSON whatever the data.
func contentTypeOf(headers message.Headers) string {
	if standard := headers.Get(message.HeaderContentType); standard != "" {
		return decodeContentType(standard)
	}
	framework := decodeContentType(firstHeader(headers, headerCamelContentType, headerSnakeContentType))
	if attribute := headers.Get(headerDataContentType); !isStructured(framework) && !isStructured(attribute) {
		return cmp.Or(attribute, framework)
	}
	return framework
}

// decodeContentType undoes Spring's header mapper, which writes a JSON string, or a MimeType as a JSON object.
func decodeContentType(value string) string {
	if !strings.HasPrefix(value, "{") {
		return unquote(value)
	}
	var mime struct {
		Type, Subtype string
		Parameters    struct{ Charset string }
	}
	switch {
	case json.Unmarshal([]byte(value), &mime) != nil || mime.Type == "" || mime.Subtype == "":
		return value
	case mime.Parameters.Charset != "":
		return mime.Type + "/" + mime.Subtype + ";charset=" + mime.Parameters.Charset
	default:
		return mime.Type + "/" + mime.Subtype
	}
}

// respelledAttributes returns as ce_ headers the attributes of an event that strays from CloudEvents' Kafka
// binding: by HTTP's prefix ce-, or by values in JSON, as Spring's and Kafka Connect's header converters write them.
func respelledAttributes(headers message.Headers) (attributes message.Headers) {
	prefix, version := "ce_", headers.Get(message.HeaderSpecVersion)
	if version == "" {
		prefix, version = "ce-", headers.Get("ce-specversion")
	}
	quoted := strings.HasPrefix(version, `"`)
	if version == "" || prefix == "ce_" && !quoted {
		return nil
	}
	// Beside the record's own id or type, they are those of an HTTP request, which several records may share.
	if prefix == "ce-" && firstHeader(headers, message.HeaderID, message.HeaderType, headerMessageID, headerWatermillID, headerCAPID) != "" {
		return nil
	}
	for _, header := range headers {
		name, ok := strings.CutPrefix(strings.ToLower(header.Key), prefix)
		if !ok {
			continue
		}
		if quoted {
			header.Value = []byte(unquote(string(header.Value)))
		}
		attributes = append(attributes, message.Header{Key: "ce_" + name, Value: header.Value})
	}
	return attributes
}

// unquote returns the content of a JSON string, and any other text as it is.
func unquote(value string) string {
	if !strings.HasPrefix(value, `"`) || !json.Valid([]byte(value)) {
		return value
	}
	return jsonID(json.RawMessage(strings.TrimSpace(value)))
}
