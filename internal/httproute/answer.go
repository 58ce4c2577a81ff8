package httproute

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/reprise/reprise/internal/duration"
	"github.com/reprise/reprise/internal/strictjson"
	"github.com/reprise/reprise/message"
)

// answerMessage is one message in an HTTP handler's answer.
type answerMessage struct {
	Topic      string
	Key        *string
	Type       string
	Body       json.RawMessage
	BodyBase64 []byte
	Headers    json.RawMessage
	After, At  *string
}

// acknowledgement matches what frameworks and their samples answer for a handler with nothing to say:
// FastAPI's null, Express's status text, Dapr's status. None can be a mistyped post or a report of failure.
var acknowledgement = regexp.MustCompile(`(?i)^(|null|true|""|\[\s*\]|"?(ok|success|created|accepted)"?` +
	`|\{\s*("status"\s*:\s*"(ok|success)"|"(ok|success)"\s*:\s*true)\s*\})$`)

// daprRefusal matches the answers by which a handler written for Dapr gives a message back.
var daprRefusal = regexp.MustCompile(`^\{\s*"[sS]tatus"\s*:\s*"(RETRY|DROP)"\s*\}\s*$`)

var errReplyEvent = errors.New(`the HTTP handler answered with a CloudEvent, which names no topic: answer {"messages": [...]}, with no Ce- headers`)

// readAnswer reads a 2xx answer.
func readAnswer(header http.Header, body []byte, hasState bool, transcoding Transcoding) (Answer, error) {
	for name := range header {
		if strings.HasPrefix(name, "Ce-") {
			return Answer{}, errReplyEvent
		}
	}
	answer, err := parseAnswer(body, transcoding)
	if err == nil && answer.SetsState && !hasState && answer.State != nil { // serializers write null for an unset field
		return Answer{}, errors.New(`the HTTP handler answered with a "state", and its route has none: see REPRISE_ROUTE_STATE`)
	}
	if answer.SetsState = answer.SetsState && hasState; err == nil {
		return answer, nil
	}
	switch status := daprRefusal.FindSubmatch(body); {
	case strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "application/cloudevents"):
		err = errReplyEvent
	case status == nil:
		err = fmt.Errorf(`the HTTP handler's answer must be empty, {} or {"messages": [...]}: %w`, err)
	case string(status[1]) == "DROP":
		err = reject(errors.New("the HTTP handler answered with the status DROP"))
	default:
		err = errors.New("the HTTP handler answered with the status RETRY")
	}
	return Answer{}, err
}

// parseAnswer refuses whatever it does not know, so that a typo drops no post.
func parseAnswer(text []byte, transcoding Transcoding) (answer Answer, err error) {
	if text = bytes.TrimSpace(strictjson.WithoutBOM(text)); acknowledgement.Match(text) {
		return answer, nil
	}
	fields, err := strictjson.Fields(text)
	if err == nil {
		err = strictjson.Check(fields, "messages", "state")
	}
	for i := 0; err == nil && i < len(fields); i++ {
		if strings.EqualFold(fields[i].Name, "state") {
			answer.SetsState = true
			answer.State, err = parseState(fields[i])
		} else {
			answer.Drafts, err = parseMessages(fields[i].Value, transcoding)
		}
	}
	return answer, err
}

func parseMessages(array json.RawMessage, transcoding Transcoding) (drafts []message.Draft, err error) {
	texts, err := strictjson.Elements(array)
	if err != nil && string(array) != "null" { // serializers write null for an unset field
		return nil, errors.New(`"messages" is not an array`)
	}
	drafts = make([]message.Draft, len(texts))
	for i, text := range texts {
		if drafts[i], err = parseMessage(text, transcoding); err != nil {
			return nil, fmt.Errorf("messages[%d]: %w", i, err)
		}
	}
	return drafts, nil
}

func parseMessage(text []byte, transcoding Transcoding) (draft message.Draft, err error) {
	var m answerMessage
	fields, err := strictjson.Fields(text)
	if err == nil {
		err = strictjson.Check(fields, "topic", "key", "type", "body", "body_base64", "headers", "after", "at")
	}
	for _, field := range fields {
		err = cmp.Or(err, m.set(field))
	}
	draft = message.Draft{Topic: m.Topic, Type: m.Type}
	switch {
	case err != nil:
		return draft, err
	case m.Topic == "":
		return draft, errors.New(`"topic" is required`)
	case m.BodyBase64 != nil && m.Body != nil && string(m.Body) != "null": // serializers write null for an unset field
		return draft, errors.New(`it has both "body" and "body_base64"`)
	case m.BodyBase64 != nil:
		draft.Body, draft.ContentType = m.BodyBase64, message.Bytes{}.ContentType()
	case m.Body != nil:
		draft.Body, draft.ContentType = m.Body, "application/json"
	}
	if m.Key != nil {
		draft.Key = []byte(*m.Key)
	}
	if draft.Headers, err = parseHeaders(m.Headers); err != nil {
		return draft, err
	}
	return m.schedule(transcoding.encodeLater(draft))
}

// schedule makes the draft a timer, if the message asks for that. Its errors quote nothing of the answer.
func (m *answerMessage) schedule(draft message.Draft) (message.Draft, error) {
	switch {
	case m.After != nil && m.At != nil:
		return draft, errors.New(`it has both "after" and "at"`)
	case m.After != nil:
		delay, err := duration.Parse(*m.After)
		if err != nil {
			return draft, errors.New(`"after" must be a number and a unit (ms, s, m, h, d or w), such as "10m"`)
		}
		return draft.After(delay), nil
	case m.At != nil:
		// RFC 3339 allows lower case, and a space for the T, which is how Python prints a time.
		text := strings.Replace(strings.ToUpper(strings.TrimSpace(*m.At)), " ", "T", 1)
		due, err := time.Parse(time.RFC3339, text)
		if err != nil { // strftime's %z and Jackson write the zone with no colon
			due, err = time.Parse("2006-01-02T15:04:05Z0700", text)
		}
		if err != nil {
			return draft, errors.New(`"at" must be an RFC 3339 time with its zone, such as "2027-01-02T03:00:00Z"`)
		}
		return draft.At(due), nil
	default:
		return draft, nil
	}
}

// set takes the body as it is. It is most of an answer, and decoding the message whole would scan it twice more.
func (m *answerMessage) set(field strictjson.Field) (err error) {
	name := strings.ToLower(field.Name)
	switch name {
	case "topic":
		err = json.Unmarshal(field.Value, &m.Topic)
	case "key":
		err = json.Unmarshal(field.Value, &m.Key)
	case "type":
		err = json.Unmarshal(field.Value, &m.Type)
	case "body":
		m.Body = field.Value
	case "body_base64":
		err = json.Unmarshal(field.Value, &m.BodyBase64)
	case "headers":
		m.Headers = field.Value
	case "after":
		err = json.Unmarshal(field.Value, &m.After)
	case "at":
		err = json.Unmarshal(field.Value, &m.At)
	}
	if _, corrupt := errors.AsType[base64.CorruptInputError](err); corrupt {
		return fmt.Errorf("%q: %w", name, err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(wrong.Value, " ")
		if name == "after" || name == "at" {
			return fmt.Errorf(`%q cannot be a JSON %s: write it as in "after": "10m" or "at": "2027-01-02T03:00:00Z"`, name, kind)
		}
		return fmt.Errorf("%q cannot be a JSON %s", name, kind)
	}
	return err
}

func parseHeaders(text json.RawMessage) (headers message.Headers, err error) {
	if text == nil || string(text) == "null" || string(text) == "[]" { // PHP writes an empty map as an array
		return nil, nil
	}
	fields, err := strictjson.Fields(text)
	if err != nil {
		return nil, fmt.Errorf(`"headers": %w`, err)
	}
	for _, field := range fields {
		var value string
		if field.IsNull() || json.Unmarshal(field.Value, &value) != nil {
			return nil, fmt.Errorf("header %.40q is not a string", field.Name)
		}
		headers = append(headers, message.Header{Key: field.Name, Value: []byte(value)})
	}
	return headers, nil
}
