package httproute

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/net/http/httpguts"

	"github.com/reprise/reprise/internal/strictjson"
	"github.com/reprise/reprise/internal/tracing"
	"github.com/reprise/reprise/message"
)

const forwardedPrefix = "reprise-header-"

// setHeaders adds the message to header in the binary mode of CloudEvents' HTTP binding, within limit bytes.
func setHeaders(ctx context.Context, header http.Header, req Request, limit int) {
	msg := req.Message
	header.Set("Ce-Specversion", "1.0")
	header.Set("Ce-Id", escapeValue(msg.ID))
	header.Set("Ce-Source", escapeValue(cmp.Or(msg.Source, "/"+msg.Topic)))
	header.Set("Ce-Type", escapeValue(cmp.Or(msg.Type, message.Untyped)))
	if msg.Body == nil {
		header.Set("Reprise-Tombstone", "true")
	}
	header.Set("Reprise-Topic", msg.Topic)
	header.Set("Reprise-Attempt", strconv.Itoa(req.Attempt))
	if req.Rerun != "" {
		header.Set("Reprise-Rerun", escapeValue(req.Rerun))
	}
	// In lower case on purpose. Under the canonical name net/http takes the request for
	// repeatable, and may resend it after a dropped connection with the same Reprise-Attempt.
	header["idempotency-key"] = []string{req.IdempotencyKey}

	fields := recordFields(msg)
	for _, h := range tracing.Inject(trace.SpanContextFromContext(ctx), []message.Draft{{}})[0].Headers {
		fields = append(fields, headerField{h.Key, string(h.Value)})
	}
	addWithin(header, fields, limit)
}

// recordFields gives the message's content type, key, optional attributes and other headers.
// CloudEvents' SDKs refuse a whole request for one attribute that is not well formed, so that goes as a plain header.
func recordFields(msg *message.Message) (fields []headerField) {
	contentType := escape(cmp.Or(msg.ContentType, impliedContentType(msg)), func(b byte) bool { return b >= ' ' && b <= '~' })
	_, _, malformed := mime.ParseMediaType(contentType)
	if malformed == nil {
		fields = append(fields, headerField{"content-type", contentType})
	}
	attributes := make(map[string]string)
	for _, h := range msg.Headers {
		name := strings.ToLower(escape(h.Key, isNameByte))
		if attribute, ok := strings.CutPrefix(name, "ce_"); ok && isAttribute(attribute) {
			attributes[attribute] = string(h.Value) // the last of repeats counts
		} else if name != message.HeaderContentType || malformed != nil {
			fields = append(fields, headerField{forwardedPrefix + name, escapeValue(string(h.Value))})
		}
	}
	if len(msg.Key) > 0 {
		fields = append(fields, headerField{"reprise-key", escapeValue(string(msg.Key))})
		attributes["partitionkey"] = cmp.Or(attributes["partitionkey"], string(msg.Key))
	}
	if former := attributes["schemaurl"]; former != "" && attributes["dataschema"] == "" { // its name before CloudEvents 1.0
		attributes["dataschema"], attributes["schemaurl"] = former, ""
	}
	for name, value := range attributes {
		if value == "" || slices.Contains([]string{"specversion", "id", "source", "type"}, name) || name == "datacontenttype" && value == msg.ContentType {
			continue
		}
		if wellFormed, ok := attributeValue(msg, name, value); ok {
			fields = append(fields, headerField{"ce-" + name, escapeValue(wellFormed)})
		} else {
			fields = append(fields, headerField{forwardedPrefix + "ce_" + name, escapeValue(value)})
		}
	}
	return fields
}

// strictTime is the part of RFC 3339 that every SDK reads. Go reads more.
var strictTime = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)

// attributeValue returns an attribute's value as the HTTP binding allows it, if it does.
func attributeValue(msg *message.Message, name, value string) (wellFormed string, ok bool) {
	switch name {
	case "time":
		if !strictTime.MatchString(value) {
			value = msg.Time.Format(time.RFC3339Nano)
		}
		return value, !msg.Time.IsZero() && msg.Time.Year() > 0 && strictTime.MatchString(value)
	case "dataschema":
		schema, err := url.Parse(value)
		return value, err == nil && schema.IsAbs()
	case "datacontenttype", "schemaurl":
		return "", false
	default:
		return value, true
	}
}

// impliedContentType labels a JSON object or array, since web frameworks parse none without a label.
// A CloudEvent that names no content type must not gain one.
func impliedContentType(msg *message.Message) string {
	if msg.ContentType != "" || msg.Headers.Get(message.HeaderSpecVersion) != "" {
		return ""
	}
	if body := bytes.TrimSpace(msg.Body); len(body) > 0 && (body[0] == '{' || body[0] == '[') && strictjson.Valid(msg.Body) {
		return "application/json"
	}
	return ""
}

// escapeValue percent-encodes as CloudEvents asks: all but printable ASCII, and space, quote and percent.
func escapeValue(text string) string {
	return escape(text, func(b byte) bool { return b > ' ' && b <= '~' && b != '"' && b != '%' })
}

func isAttribute(name string) bool {
	return name != "" && name != "data" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}

func isNameByte(b byte) bool { return b != '%' && httpguts.IsTokenRune(rune(b)) }

func escape(text string, keep func(byte) bool) string {
	escaped := make([]byte, 0, len(text))
	for _, b := range []byte(text) {
		if keep(b) {
			escaped = append(escaped, b)
		} else {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		}
	}
	return string(escaped)
}
