package replay

import (
	"encoding/json"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/zonedtime"
)

// Type says what a command asks for.
type Type string

// The types of command.
const (
	TypeReplay  Type = "replay"
	TypeCancel  Type = "cancel"
	TypeStatus  Type = "status"
	TypeTrace   Type = "trace"
	TypeParked  Type = "parked"
	TypeRelease Type = "release"
	TypeStalled Type = "stalled"
	TypeAudit   Type = "audit"
	TypeLosses  Type = "losses"
	TypeRerun   Type = "rerun"
	TypePause   Type = "pause"
	TypeResume  Type = "resume"
	TypeErase   Type = "erase"
	TypePrune   Type = "prune"
	TypeJobs    Type = "jobs"
	// TypeWake is how a worker tells its leader that posts are due. It gets no result.
	TypeWake Type = "wake"
	// TypeLeader is not a command. It marks the result with which a leader announces its service.
	TypeLeader Type = "leader"
)

// Command is a replay command. With another Type it also marshals to any other command.
// docs/control-topic.md lists the fields that each takes; those tagged "for" are not a replay's.
type Command struct {
	Type    Type   `json:"type"`
	Service string `json:"service"`
	// ID makes a command run once however often it is sent, and is its replay's id.
	ID     string `json:"id,omitempty"`
	Reason string `json:"reason,omitempty"`
	// By is who gave the command, in the sender's own words. It is recorded, and not verified.
	By string `json:"by,omitempty"`

	// The selectors. A message must match all that are given.
	CausationIDs []string `json:"causation_ids,omitzero"`
	MessageIDs   []string `json:"message_ids,omitzero"`
	Topics       []string `json:"topics,omitzero"`
	From         Time     `json:"from,omitzero"`
	To           Time     `json:"to,omitzero"`
	// Quoted says that CausationIDs are in the form that [ID.String] gives, since JSON cannot hold every byte.
	Quoted bool `json:"quoted,omitempty"`

	// Rate is in messages a second. Without one, a replay goes as fast as live traffic allows.
	Rate   *float64 `json:"rate,omitempty"`
	DryRun bool     `json:"dry_run,omitempty"`
	Force  bool     `json:"force,omitempty"`
	// For is the one service that the messages are to reach. They go to its redrive topic, and not to their own.
	For string `json:"for,omitempty"`
	// ReaderRetention gives, by topic, the shortest retention among its readers, in seconds.
	// It changes how older messages are counted, and not what is sent. The client fills it in.
	ReaderRetention map[string]float64 `json:"reader_retention,omitempty"`

	// Job is the id of the replay to cancel.
	Job string `json:"job,omitempty" for:"cancel"`
	// IDs are the messages that a trace asks about. InboxOnly leaves posts and errors out of the answer.
	IDs       []ID `json:"ids,omitzero" for:"trace"`
	InboxOnly bool `json:"inbox_only,omitempty" for:"trace"`
	// After is where the last page of parked posts ended.
	After boxes.PostID `json:"after,omitzero" for:"parked"`

	// Posters are the services whose outboxes an audit reads. The default is all that post to its topics.
	Posters []string `json:"posters,omitzero" for:"audit"`
	// Repair has the missing messages sent to the service. Accept gives them up, and needs a Reason.
	Repair bool `json:"repair,omitempty" for:"audit"`
	Accept bool `json:"accept,omitempty" for:"audit"`

	// Handler is the one to rerun, pause or resume.
	Handler string `json:"handler,omitempty" for:"rerun,pause,resume"`
	// NewIdempotencyKey gives each run of a rerun another key than the first run had.
	NewIdempotencyKey bool `json:"new_idempotency_key,omitempty" for:"rerun"`

	// KeyDigest stands for a record key, which never crosses the control topic itself. See [KeyDigest].
	KeyDigest string `json:"key_digest,omitempty" for:"erase,trace"`
	// Before is the time before which a prune removes rows.
	Before Time `json:"before,omitzero" for:"prune"`
}

// Time is an RFC 3339 time that names its zone.
type Time struct{ time.Time }

// UnmarshalJSON reads a time that names its offset or UTC, in either letter case, with a T or a space, and gives UTC.
func (t *Time) UnmarshalJSON(value []byte) (err error) {
	var text string
	if json.Unmarshal(value, &text) != nil {
		text = string(value)
	}
	t.Time, err = zonedtime.Parse(text)
	return err
}
