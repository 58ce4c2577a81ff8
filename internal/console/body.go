package console

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/deadletter"
)

var errBodiesHidden = errors.New("this console neither shows nor corrects messages: set REPRISE_CONSOLE_BODIES=true to allow that")

// The encodings of a [body]. A browser's text area turns every line end into \n, so crlf says to turn them back.
const (
	plainText = "text"
	crlfText  = "crlf"
	binary    = "base64"
)

// body is a message's body in a form that a text area gives back unchanged.
type body struct {
	Encoding string `json:"encoding"`
	Text     string `json:"text"`
}

func bodyOf(value []byte) body {
	isText := func(s string) bool {
		return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
	}
	raw := string(value)
	lines := strings.ReplaceAll(raw, "\r\n", "\n")
	switch {
	case isText(raw):
		return body{plainText, raw}
	case isText(lines) && strings.ReplaceAll(lines, "\n", "\r\n") == raw:
		return body{crlfText, lines}
	default:
		return body{binary, base64.StdEncoding.EncodeToString(value)}
	}
}

// bytes is never nil without an error, since that would leave the old body in place.
func (b body) bytes() ([]byte, error) {
	switch b.Encoding {
	case plainText:
		return append([]byte{}, b.Text...), nil
	case crlfText:
		return append([]byte{}, strings.ReplaceAll(b.Text, "\n", "\r\n")...), nil
	case binary:
		value, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(b.Text), ""))
		if err != nil {
			return nil, fmt.Errorf("the body is not Base64: %w", err)
		}
		return value, nil
	default:
		return nil, fmt.Errorf("a body's encoding is %s, %s or %s", plainText, crlfText, binary)
	}
}

type wholeLetter struct {
	Key     string   `json:"key"`
	Headers []header `json:"headers"`
	Body    body     `json:"body"`
}

type header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// letterRequest names one open dead letter. From is when it failed, and spares reading older ones.
type letterRequest struct {
	Service, Ref string
	From         replay.Time
}

func (s *server) readLetter(ctx context.Context, in letterRequest) (whole *wholeLetter, err error) {
	if !s.Bodies {
		return nil, errBodiesHidden
	}
	if in.Ref == "" {
		return nil, errors.New(`"ref" is required`)
	}
	client, err := s.conn.client(ctx)
	if err != nil {
		return nil, err
	}
	_, err = deadletter.List(ctx, client, deadletter.Filter{Service: in.Service, Ref: in.Ref, From: in.From}, func(letter deadletter.DeadLetter) error {
		record := letter.Record()
		whole = &wholeLetter{Key: text.Printable(string(record.Key)), Headers: []header{}, Body: bodyOf(record.Value)}
		for _, each := range record.Headers {
			whole.Headers = append(whole.Headers, header{text.Printable(each.Key), text.Printable(string(each.Value))})
		}
		return deadletter.ErrStop
	})
	if err == nil && whole == nil {
		err = errors.New("this dead letter is no longer open")
	}
	return whole, err
}
