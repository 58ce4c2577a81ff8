package message

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/topicname"
)

// Untyped is the CloudEvents type of a draft that has none, since CloudEvents
// requires one. Routing treats it as no type.
const Untyped = "reprise.untyped"

// Draft is a message that has yet to get its id, source and time.
type Draft struct {
	Topic       string
	Key         []byte
	Body        []byte
	Type        string
	Kind        Kind
	ContentType string
	// Headers are the user's own, written after Reprise's.
	Headers Headers

	err error
	// due is nil unless the draft is a timer.
	due func(posted time.Time) time.Time
	// encode is set until [Encode] has made the body.
	encode func(context.Context, *Envelope) ([]byte, error)
}

// encodeLater returns the draft with a body that codec encodes when the draft is posted.
func encodeLater[T any](draft Draft, codec ContextCodec[T], body T) Draft {
	draft.Body, draft.ContentType = nil, codec.ContentType()
	draft.encode = func(ctx context.Context, envelope *Envelope) ([]byte, error) {
		return codec.Encode(ctx, envelope, body)
	}
	return draft
}

// Encode returns drafts with the bodies that wait for a [ContextCodec] encoded. Post, Deposit and
// Dispatch call it. Call it first to keep a codec's requests out of a transaction of your own.
func Encode(ctx context.Context, drafts ...Draft) ([]Draft, error) {
	if !slices.ContainsFunc(drafts, func(d Draft) bool { return d.encode != nil }) {
		return drafts, nil
	}
	drafts = slices.Clone(drafts)
	for i := range drafts {
		d := &drafts[i]
		if d.encode == nil {
			continue
		}
		envelope := Envelope{Topic: d.Topic, Key: d.Key, Type: d.Type, Headers: d.Headers}
		err := topicname.Check(d.Topic)
		if err == nil {
			d.Body, err = d.encode(ctx, &envelope)
		}
		if err != nil {
			return nil, fmt.Errorf("encoding a message for %.250s: %w", d.Topic, err)
		}
		d.Headers, d.encode = envelope.Headers, nil
	}
	return drafts, nil
}

// WithKey returns the draft with a key of any bytes.
func (d Draft) WithKey(key []byte) Draft {
	d.Key = key
	return d
}

// WithHeader returns the draft with one more header.
func (d Draft) WithHeader(key, value string) Draft {
	d.Headers = d.Headers.With(key, value)
	return d
}

var reservedHeaders = []string{
	HeaderID, HeaderSpecVersion, HeaderSource, HeaderType, HeaderTime, HeaderKind, "reprise-replay", "reprise-hops", "reprise-forced",
	"reprise-rerun", "reprise-resent", "reprise-discarded", "reprise-reason", "reprise-by", "reprise-original", "reprise-decoded",
}

// ownHeaders is room for what Reprise adds to a draft's headers.
const ownHeaders, ownHeaderBytes = 9, 160

// Record writes the draft as a CloudEvent in binary mode, with the id as its
// first header. An empty source and a zero time are left out. The record shares no memory with
// the draft, so callers may reuse their buffers.
func (d Draft) Record(id, source string, at time.Time) (Record, error) {
	if err := cmp.Or(d.err, topicname.Check(d.Topic)); err != nil {
		return Record{}, err
	}
	if d.encode != nil {
		return Record{}, fmt.Errorf("a message for %s has yet to be encoded: pass it through message.Encode", d.Topic)
	}
	headers := make(Headers, 0, ownHeaders+len(d.Headers))
	values := make([]byte, 0, ownHeaderBytes) // one allocation for all
	add := func(key, value string) {
		if start := len(values); value != "" {
			values = append(values, value...)
			headers = append(headers, Header{key, slices.Clip(values[start:])})
		}
	}
	add(HeaderID, id)
	add(HeaderSpecVersion, "1.0")
	add(HeaderSource, source)
	add(HeaderType, cmp.Or(d.Type, Untyped))
	if !at.IsZero() {
		add(HeaderTime, at.UTC().Format("2006-01-02T15:04:05.000Z"))
	}
	if d.Headers.Get(HeaderContentType) == "" {
		add(HeaderContentType, d.ContentType)
	}
	add(HeaderKind, d.Kind.header())
	for _, header := range d.Headers {
		if containsFold(reservedHeaders, header.Key) {
			return Record{}, fmt.Errorf("header %q is Reprise's to write: choose another name", header.Key)
		}
		headers = append(headers, Header{header.Key, bytes.Clone(header.Value)})
	}
	return Record{Topic: d.Topic, Key: bytes.Clone(d.Key), Value: bytes.Clone(d.Body), Headers: headers}, nil
}
