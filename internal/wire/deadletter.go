package wire

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/message"
)

// The headers that a dead letter adds to the original record. headerService comes first.
const (
	headerService  = "reprise-service"
	headerHandler  = "reprise-handler"
	headerID       = "reprise-id"
	headerError    = "reprise-error"
	headerAttempts = "reprise-attempts"
	headerRedrives = "reprise-redrives"
	headerFailedAt = "reprise-failed-at"
	headerTopic    = "reprise-topic"
	headerPart     = "reprise-partition"
	headerOffset   = "reprise-offset"

	// These are written only where they apply. Package message refuses them in a draft.
	headerRerun     = "reprise-rerun"
	headerResent    = "reprise-resent"
	headerDiscarded = "reprise-discarded"
	headerReason    = "reprise-reason"
	headerBy        = "reprise-by"
	headerOriginal  = "reprise-original"
	headerDecoded   = "reprise-decoded"
)

var deadLetterHeaders = []string{
	headerService, headerHandler, headerID, headerError, headerAttempts, headerRedrives,
	headerFailedAt, headerTopic, headerPart, headerOffset,
	headerRerun, headerResent, headerDiscarded, headerReason, headerBy, headerOriginal, headerDecoded,
}

// maxNote bounds a marker's Reason and By.
const maxNote = 1 << 10

// RedriveTopic is the topic that only service reads, for its dead letters to come back on.
func RedriveTopic(service string) string { return service + ".redrive" }

// DeadLetter is a record that a service gave up on, and why. Whatever is on the service's
// redrive topic has the same form: a redrive, a rerun, a resent post, or the marker of a discard.
type DeadLetter struct {
	// Original is the record as it first came, under its own topic, unless [DeadLetter.Correct] has replaced its value.
	Original  message.Record
	Partition int32
	Offset    int64

	Service string
	// Handler is empty if the record reached none.
	Handler string
	// ID is the message's, whether the record names it or it was derived.
	ID       string
	Error    string
	Attempts int
	// Redrives counts how often it has been sent back.
	Redrives int
	FailedAt time.Time
	// Decoded is the hash that the handler's codec gave the original's content, or 0.
	Decoded uint64

	// Rerun is the id of the rerun that has Handler run again. It survives a dead letter and its redrive.
	Rerun string
	// Resent marks a stored post that is sent to this service alone, and is handled as it would be on its own topic.
	// It is written with no Handler and no Error, and with Partition and Offset -1.
	Resent bool
	// Discarded marks a record that closes the letter with the same identity and FailedAt. It is written without the
	// original's key, value and headers. Reason and By are the operator's.
	Discarded  bool
	Reason, By string

	// original is set once Original no longer shows what the message was.
	original *originalIdentity
}

// IsRedrive reports whether a record of the redrive topic sends a dead letter back.
func (d *DeadLetter) IsRedrive() bool {
	return !d.Resent && !d.Discarded && (d.Rerun == "" || d.Redrives > 0)
}

// Record writes the dead letter for topic. Its headers replace those of any earlier
// round, so they do not grow.
func (d DeadLetter) Record(topic string) message.Record {
	topicHeader := headerTopic
	switch {
	case d.Discarded:
		// Without headerTopic, an older worker dead-letters the marker. With it, it would run the handler on a null body.
		topicHeader, d.Error = headerDiscarded, ""
		d.original, d.Original = d.originalIdentity(), message.Record{Topic: d.Original.Topic}
	case d.Resent:
		d.Handler, d.Error, d.Partition, d.Offset = "", "", -1, -1
	}
	record := d.Original
	record.Topic = topic
	record.Headers = append(record.Headers.Without(deadLetterHeaders...), message.Headers{
		{Key: headerService, Value: []byte(d.Service)},
		{Key: headerHandler, Value: []byte(d.Handler)},
		{Key: headerID, Value: []byte(d.ID)},
		{Key: headerError, Value: []byte(d.Error)},
		{Key: headerAttempts, Value: strconv.AppendInt(nil, int64(d.Attempts), 10)},
		{Key: headerRedrives, Value: strconv.AppendInt(nil, int64(d.Redrives), 10)},
		{Key: headerFailedAt, Value: d.FailedAt.UTC().AppendFormat(nil, time.RFC3339Nano)},
		{Key: topicHeader, Value: []byte(d.Original.Topic)},
		{Key: headerPart, Value: strconv.AppendInt(nil, int64(d.Partition), 10)},
		{Key: headerOffset, Value: strconv.AppendInt(nil, d.Offset, 10)},
	}...)
	add := func(applies bool, key, value string) {
		if applies {
			record.Headers = append(record.Headers, message.Header{Key: key, Value: []byte(value)})
		}
	}
	add(d.Rerun != "", headerRerun, d.Rerun)
	add(d.Resent, headerResent, "true")
	add(d.Discarded, headerReason, text.Clip(d.Reason, maxNote))
	add(d.Discarded, headerBy, text.Clip(d.By, maxNote))
	add(d.original != nil, headerOriginal, d.original.header())
	add(d.Decoded != 0, headerDecoded, strconv.FormatUint(d.Decoded, 16))
	return record
}

// ReadDeadLetter reads what [DeadLetter.Record] wrote. It reports false for any other record.
// Call it only for records of a dead-letter or redrive topic.
func ReadDeadLetter(record message.Record) (DeadLetter, bool) {
	headers, added := record.Headers, addedHeaders(record.Headers)
	number := func(key string) int64 {
		n, _ := strconv.ParseInt(strings.TrimSpace(headers.Get(key)), 10, 64) // they only inform
		return n
	}
	discarded := added.Get(headerDiscarded)
	letter := DeadLetter{
		Original: message.Record{
			Topic: cmp.Or(discarded, headers.Get(headerTopic)), Key: record.Key, Value: record.Value, Headers: headers.Without(deadLetterHeaders...),
		},
		Partition: int32(number(headerPart)), Offset: number(headerOffset),
		Service: headers.Get(headerService), Handler: headers.Get(headerHandler), ID: headers.Get(headerID),
		Error: headers.Get(headerError), Attempts: int(number(headerAttempts)), Redrives: int(number(headerRedrives)),
		FailedAt: readTime(headers.Get(headerFailedAt)),

		Rerun: added.Get(headerRerun), Resent: added.Get(headerResent) == "true",
		Discarded: discarded != "", Reason: added.Get(headerReason), By: added.Get(headerBy),
		original: readOriginalIdentity(added.Get(headerOriginal)),
	}
	letter.Decoded, _ = strconv.ParseUint(added.Get(headerDecoded), 16, 64) // 0 is unknown
	return letter, topicname.Check(letter.Original.Topic) == nil && letter.ID != "" && len(letter.ID) <= message.MaxID
}

// addedHeaders returns the headers that the letter's last writer appended. An older worker keeps the headers that it
// does not know, ahead of its own. Those may be a producer's, who must not be able to mark a letter through it.
func addedHeaders(headers message.Headers) message.Headers {
	for i, header := range slices.Backward(headers) {
		if header.Key == headerService {
			return headers[i:]
		}
	}
	return nil
}
