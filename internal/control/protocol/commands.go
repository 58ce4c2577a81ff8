package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/replay"
)

// Cancel ends a running job.
type Cancel struct {
	Header
	// Job is the id in the job's results.
	Job string `json:"job,omitempty"`
}

func (*Cancel) Kind() replay.Type     { return replay.TypeCancel }
func (c *Cancel) Fingerprint() string { return fingerprint(new(*c)) }

func (c *Cancel) check() error {
	if c.Job == "" {
		return errors.New(`"job" is required: the id of the job to cancel`)
	}
	return nil
}

// Status asks for a service's profile and status.
type Status struct{ Header }

func (*Status) Kind() replay.Type  { return replay.TypeStatus }
func (*Status) allowsAllServices() {}

const (
	// MaxTraceIDs is how many ids one trace query may ask about.
	MaxTraceIDs = 100
	// maxTraceIDBytes leaves room in a command for ids in which every byte is escaped.
	maxTraceIDBytes = 24 << 10
)

// MaxKeyMatches limits the answer to a trace by key.
const MaxKeyMatches = 100

// Trace asks what a service's inbox and outbox know of some messages.
type Trace struct {
	Header
	IDs []replay.ID `json:"ids,omitzero"`
	// KeyDigest, in place of IDs, asks for the ids of the latest messages with a key.
	KeyDigest string `json:"key_digest,omitempty"`
	// Limit lowers how many those are, from MaxKeyMatches.
	Limit int `json:"limit,omitempty"`
	// InboxOnly leaves posts and errors out of the answer.
	InboxOnly bool `json:"inbox_only,omitempty"`
}

func (*Trace) Kind() replay.Type  { return replay.TypeTrace }
func (*Trace) allowsAllServices() {}

func (t *Trace) check() error {
	if t.Limit != 0 && (t.Limit < 0 || t.Limit > MaxKeyMatches || t.KeyDigest == "") {
		return fmt.Errorf(`"limit" goes with "key_digest", and is from 1 to %d`, MaxKeyMatches)
	}
	if t.KeyDigest != "" {
		if t.IDs != nil {
			return errors.New(`a trace takes "ids" or "key_digest", and not both`)
		}
		return checkKeyDigest(&t.KeyDigest)
	}
	if len(t.IDs) == 0 || len(t.IDs) > MaxTraceIDs || slices.Contains(t.IDs, "") {
		return fmt.Errorf(`"ids" takes 1 to %d ids`, MaxTraceIDs)
	}
	return nil
}

// IDsPerTrace returns how many of ids fit in a single trace query.
func IDsPerTrace(ids []replay.ID) (n int) {
	for bytes := 0; n < min(len(ids), MaxTraceIDs); n++ {
		if bytes += len(ids[n]); bytes > maxTraceIDBytes {
			break
		}
	}
	return max(n, 1)
}

// Parked asks for a page of parked posts.
type Parked struct {
	Header
	// After is where the last page ended.
	After boxes.PostID `json:"after,omitzero"`
}

func (*Parked) Kind() replay.Type { return replay.TypeParked }

// Release sends parked posts.
type Release struct {
	Header
	MessageIDs []string `json:"message_ids,omitzero"`
}

func (*Release) Kind() replay.Type { return replay.TypeRelease }

func (r *Release) check() error {
	if len(r.MessageIDs) == 0 || len(r.MessageIDs) > boxes.MaxBatch {
		return fmt.Errorf(`"message_ids" takes 1 to %d ids of parked posts`, boxes.MaxBatch)
	}
	return nil
}

// Wake tells the leader's sweeper that posts are due.
type Wake struct {
	Header
	MessageIDs []string `json:"message_ids,omitzero"`
}

func (*Wake) Kind() replay.Type { return replay.TypeWake }

// Replay starts a job that resends stored messages.
type Replay replay.Command

func (*Replay) Kind() replay.Type { return replay.TypeReplay }
func (r *Replay) Head() Header    { return Header{r.Type, r.Service, r.ID, r.Reason, r.By} }

func (r *Replay) setHead(h Header) {
	r.Type, r.Service, r.ID, r.Reason, r.By = h.Type, h.Service, h.ID, h.Reason, h.By
}

// Fingerprint leaves out the fields that do not change what is sent.
func (r *Replay) Fingerprint() string {
	plain := *r
	plain.Rate, plain.ReaderRetention = nil, nil
	return fingerprint(&plain)
}

// MarshalJSON quotes the causation ids if one is not UTF-8.
func (r *Replay) MarshalJSON() ([]byte, error) {
	command := replay.Command(*r)
	if !r.Quoted && slices.ContainsFunc(r.CausationIDs, func(id string) bool { return !utf8.ValidString(id) }) {
		command.Quoted, command.CausationIDs = true, nil
		for _, id := range r.CausationIDs {
			command.CausationIDs = append(command.CausationIDs, replay.ID(id).String())
		}
	}
	return json.Marshal(command)
}

func (r *Replay) check() error {
	if err := r.unquote(); err != nil {
		return err
	}
	r.Topics, r.MessageIDs = Trimmed(r.Topics), Trimmed(r.MessageIDs) // in a causation id, a space may be meant
	if err := cmp.Or(checkList("causation_ids", r.CausationIDs), checkList("message_ids", r.MessageIDs), checkNames("topics", r.Topics)); err != nil {
		return err
	}
	switch r.For = strings.TrimSpace(r.For); {
	case r.From.IsZero() && r.To.IsZero() && r.CausationIDs == nil && r.MessageIDs == nil && r.Topics == nil:
		return errors.New("a replay needs a selector: causation_ids, message_ids, topics, from or to")
	case r.For != "" && topicname.Check(wire.RedriveTopic(r.For)) != nil:
		return fmt.Errorf(`"for" is %.80q, which is not a service's name`, r.For)
	case r.For != "" && r.Topics == nil:
		return errors.New(`"for" needs "topics": those that the service reads`)
	default:
		return cmp.Or(checkWindow(r.From, r.To), checkRate(r.Rate))
	}
}

func (r *Replay) unquote() error {
	if !r.Quoted {
		return nil
	}
	ids := slices.Clone(r.CausationIDs)
	for i := range ids {
		id, err := replay.ParseID(ids[i])
		if err != nil {
			return err
		}
		ids[i] = string(id)
	}
	r.CausationIDs, r.Quoted = ids, false
	return nil
}

// Trimmed returns names without the spaces around each. nil stays nil.
func Trimmed(names []string) []string {
	names = slices.Clone(names)
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	return names
}
