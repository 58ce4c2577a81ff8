package protocol

import (
	"cmp"
	"errors"
	"strings"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/replay"
)

// Stalled asks for a service's status, which has all that needs a person.
type Stalled struct{ Status }

func (*Stalled) Kind() replay.Type { return replay.TypeStalled }

// Jobs asks for a service's running and recent jobs.
type Jobs struct{ Header }

func (*Jobs) Kind() replay.Type  { return replay.TypeJobs }
func (*Jobs) allowsAllServices() {}

// Losses asks for a page of the ids that a service's audit has found missing.
type Losses struct {
	Header
	// After is the last id of the last page.
	After boxes.PostID `json:"after,omitzero"`
}

func (*Losses) Kind() replay.Type { return replay.TypeLosses }

// Audit starts a job that holds what others sent against the service's inbox.
type Audit struct {
	Header
	Posters []string    `json:"posters,omitzero"`
	Topics  []string    `json:"topics,omitzero"`
	From    replay.Time `json:"from,omitzero"`
	To      replay.Time `json:"to,omitzero"`
	Repair  bool        `json:"repair,omitempty"`
	Accept  bool        `json:"accept,omitempty"`
	// Force also expects what was posted before the service first read the topic.
	Force  bool     `json:"force,omitempty"`
	Rate   *float64 `json:"rate,omitempty"`
	DryRun bool     `json:"dry_run,omitempty"`
}

func (*Audit) Kind() replay.Type { return replay.TypeAudit }

func (a Audit) Fingerprint() string { a.Rate = nil; return fingerprint(&a) }

func (a *Audit) check() error {
	switch a.Posters, a.Topics = Trimmed(a.Posters), Trimmed(a.Topics); {
	case a.From.IsZero():
		return errors.New(`"from" is required: the time from which to audit`)
	case a.Repair && a.Accept:
		return errors.New(`an audit takes "repair" or "accept", and not both`)
	case a.Accept && strings.TrimSpace(a.Reason) == "":
		return errors.New(`"accept" needs a "reason"`)
	default:
		return cmp.Or(checkNames("posters", a.Posters), checkNames("topics", a.Topics), checkWindow(a.From, a.To), checkRate(a.Rate))
	}
}

// Rerun starts a job that has a handler run again for messages that it has finished.
type Rerun struct {
	Header
	Handler string `json:"handler,omitempty"`
	// The selectors: a message must match all that are given. The window is of when the handler finished it.
	IDs  []replay.ID `json:"ids,omitzero"`
	From replay.Time `json:"from,omitzero"`
	To   replay.Time `json:"to,omitzero"`

	NewIdempotencyKey bool     `json:"new_idempotency_key,omitempty"`
	Rate              *float64 `json:"rate,omitempty"`
	DryRun            bool     `json:"dry_run,omitempty"`
}

func (*Rerun) Kind() replay.Type { return replay.TypeRerun }

func (r Rerun) Fingerprint() string { r.Rate = nil; return fingerprint(&r) }

func (r *Rerun) check() error {
	switch r.Handler = strings.TrimSpace(r.Handler); {
	case r.Handler == "":
		return errors.New(`"handler" is required`)
	case r.From.IsZero() && r.IDs == nil:
		return errors.New(`a rerun needs "from" or "ids"`)
	default:
		return cmp.Or(checkList("ids", r.IDs), checkWindow(r.From, r.To), checkRate(r.Rate))
	}
}

// Pause stops a handler on every worker, or with no Handler all of them.
type Pause struct {
	Header
	// Handler is a pointer so that an empty name, as from an unset variable, does not pass for all.
	Handler *string `json:"handler,omitempty"`
	DryRun  bool    `json:"dry_run,omitempty"`
}

func (*Pause) Kind() replay.Type     { return replay.TypePause }
func (p *Pause) Fingerprint() string { return fingerprint(new(*p)) }

func (p *Pause) check() error {
	if p.Handler != nil {
		if p.Handler = new(strings.TrimSpace(*p.Handler)); *p.Handler == "" {
			return errors.New(`"handler" is empty: leave it out for all handlers`)
		}
	}
	return nil
}

// Resume ends a [Pause], or with no Handler all of them.
type Resume struct{ Pause }

func (*Resume) Kind() replay.Type     { return replay.TypeResume }
func (r *Resume) Fingerprint() string { return fingerprint(new(*r)) }

// Erase starts a job that removes a key's posts and states from the store.
type Erase struct {
	Header
	KeyDigest string   `json:"key_digest,omitempty"`
	Rate      *float64 `json:"rate,omitempty"`
	DryRun    bool     `json:"dry_run,omitempty"`
}

func (*Erase) Kind() replay.Type { return replay.TypeErase }
func (e *Erase) check() error    { return cmp.Or(checkKeyDigest(&e.KeyDigest), checkRate(e.Rate)) }

func (e Erase) Fingerprint() string { e.Rate = nil; return fingerprint(&e) }

// Prune starts a job that removes finished rows from before a time.
type Prune struct {
	Header
	Before replay.Time `json:"before,omitzero"`
	Rate   *float64    `json:"rate,omitempty"`
	DryRun bool        `json:"dry_run,omitempty"`
}

func (*Prune) Kind() replay.Type { return replay.TypePrune }

func (p Prune) Fingerprint() string { p.Rate = nil; return fingerprint(&p) }

func (p *Prune) check() error {
	if p.Before.IsZero() {
		return errors.New(`"before" is required`)
	}
	return checkRate(p.Rate)
}
