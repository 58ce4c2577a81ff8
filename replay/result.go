package replay

import (
	"maps"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/engine/resend"
	"github.com/reprise/reprise/internal/jsonsize"
)

// State is how far a command has got.
type State string

// The states. All but Running are final.
const (
	Running State = "running"
	Done    State = "done"
	// Skipped replays could not be tried, or matched nothing.
	Skipped   State = "skipped"
	Cancelled State = "cancelled"
	// Refused commands are malformed, unknown, or name no running job.
	Refused State = "refused"
	Expired State = "expired"
	// Failed replays met a stored row that they could not read. Failed queries got no answer from the store.
	Failed State = "failed"
)

// Report counts the messages of a replay or a release: Matched, Resent, and LeftOut by reason, such as "parked".
// In a dry run, Resent is how many would be sent. docs/control-topic.md describes every field and reason.
type Report = resend.Report

// Result is one record's value on the results topic. The record's key is ID.
type Result struct {
	// ID is the command's id, or else its position.
	ID string `json:"id"`
	// Position is where on the control topic the command that is being answered was read.
	Position string    `json:"position"`
	Service  string    `json:"service"`
	Type     Type      `json:"type,omitempty"`
	State    State     `json:"state"`
	Time     time.Time `json:"time"`
	// Cause says why the state is not running or done.
	Cause string `json:"cause,omitempty"`
	// Reason and By are those that the command gave.
	Reason string `json:"reason,omitempty"`
	By     string `json:"by,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
	// Repeat is set when the id had been used: this is the first command's result, and nothing ran.
	Repeat bool `json:"repeat,omitempty"`

	Report
	// UnknownCausations counts the causation ids under which nothing is stored.
	UnknownCausations int `json:"unknown_causations,omitempty"`
	// SharedCausations counts the causation ids that several different messages have. The posts of all
	// those messages are selected. SharedCausationIDs names the first few.
	SharedCausations   int  `json:"shared_causations,omitempty"`
	SharedCausationIDs []ID `json:"shared_causation_ids,omitempty"`
	// UnmatchedIDs names the first hundred unknown causation ids, or message ids that are not stored.
	UnmatchedIDs []ID `json:"unmatched_ids,omitempty"`
	// Scanned of Total messages have been checked against the selectors.
	Scanned int `json:"scanned"`
	Total   int `json:"total"`

	// What an audit found, and what an erase or a prune removed.
	Audit   *AuditReport `json:"audit,omitempty"`
	Removed *Removed     `json:"removed,omitempty"`

	// The answers to queries. A leader's announcement has Profile alone.
	Profile   *Profile      `json:"profile,omitempty"`
	Status    *Status       `json:"status,omitempty"`
	Sightings []TraceResult `json:"sightings,omitempty"`
	Parked    *ParkedPage   `json:"parked,omitempty"`
	// KeyMatches answers a trace by key, the newest first.
	KeyMatches []KeyMatch `json:"key_matches,omitempty"`
	// Missing is a page of the messages that the audit has found missing, the oldest first.
	Missing []MissingMessages `json:"missing,omitempty"`
	// Jobs are the running and recent ones, the newest first.
	Jobs []JobRecord `json:"jobs,omitempty"`
}

// The limits on the ids that a result names, which keep it within a checkpoint.
const (
	maxSharedIDBytes  = 1 << 10
	maxUnmatchedIDs   = 100
	maxUnmatchedBytes = 16 << 10
)

// Add adds other's counts to r's.
func (r *Result) Add(other Result) {
	r.LeftOut = maps.Clone(r.LeftOut) // a copy of r may share it
	r.Report.Add(other.Report)
	r.UnmatchedIDs = firstUnmatched(slices.Concat(r.UnmatchedIDs, other.UnmatchedIDs))
	r.Scanned, r.Total, r.UnknownCausations = r.Scanned+other.Scanned, r.Total+other.Total, r.UnknownCausations+other.UnknownCausations
	r.addShared(other.SharedCausations, other.SharedCausationIDs...)
}

// addShared counts n causation ids as shared, and names those of ids that there is room for.
func (r *Result) addShared(n int, ids ...ID) {
	all, left := slices.Concat(r.SharedCausationIDs, ids), jsonsize.Budget(maxSharedIDBytes)
	slices.Sort(all)
	r.SharedCausations, r.SharedCausationIDs = r.SharedCausations+n, nil
	for _, id := range all {
		jsonsize.Append(&left, &r.SharedCausationIDs, id)
	}
}

// Complete reports whether a replay found all that it was told to, and resent all that it found but timers that have yet to be sent.
func (r *Result) Complete() bool {
	return r.State == Done && r.UnknownCausations == 0 && r.Resent+r.LeftOut[resend.AlreadyReplayed]+r.LeftOut[resend.NotDue] == r.Matched
}

// firstUnmatched returns, in order, as many of the ids as a result may name.
func firstUnmatched(ids []ID) (named []ID) {
	left := jsonsize.Budget(maxUnmatchedBytes)
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if len(named) < maxUnmatchedIDs {
			jsonsize.Append(&left, &named, id)
		}
	}
	return named
}
