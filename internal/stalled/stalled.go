// Package stalled finds all that needs a person, in every service, and says how to fix it.
package stalled

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/deadletter"
)

// Kind says what is wrong.
type Kind string

// The kinds, the worst first.
const (
	// Silent services do not answer, so nothing else is known of them.
	Silent Kind = "silent"
	// Lost messages were sent, and the service never got them.
	Lost Kind = "lost"
	// Unsent posts have waited for the broker for over a minute.
	Unsent Kind = "unsent"
	// Failing handlers have messages that wait for a retry, and hold up the later ones with their keys.
	Failing Kind = "failing"
	// Parked posts were refused by the broker.
	Parked Kind = "parked"
	// Dead letters that are open.
	Dead Kind = "dead"
	// Paused handlers wait for an operator to resume them.
	Paused Kind = "paused"
)

var worstFirst = []Kind{Silent, Lost, Unsent, Failing, Parked, Dead, Paused}

// Report is what needs a person.
type Report struct {
	// Findings has the worst kind first, and within a kind the oldest.
	Findings []Finding `json:"findings"`
	// Unchecked is what could not be looked at. It is no finding, and no sign of health either.
	Unchecked []Note `json:"unchecked,omitempty"`
	// Asked are the services that answered.
	Asked []string `json:"asked"`
}

// Finding is one thing that is wrong in one service.
type Finding struct {
	Kind    Kind   `json:"kind"`
	Service string `json:"service"`
	// Handler, Poster and Topic are set where the finding is of just one.
	Handler string `json:"handler,omitempty"`
	Poster  string `json:"poster,omitempty"`
	Topic   string `json:"topic,omitempty"`
	// Count is of messages, and is 0 for a silent service or a pause.
	Count int `json:"count,omitempty"`
	// Since is when it began, if that is known.
	Since time.Time `json:"since,omitzero"`
	// Summary says what is wrong, Cause why if that is known, and Advice what to do before or besides the Fixes.
	Summary string `json:"summary"`
	Cause   string `json:"cause,omitempty"`
	Advice  string `json:"advice,omitempty"`
	// Examples are a few of the oldest messages.
	Examples []Example `json:"examples,omitempty"`
	// Fixes has at least one, and the usual one first.
	Fixes []Fix `json:"fixes"`
}

// Example is one message of a [Finding].
type Example struct {
	ID    replay.ID `json:"id"`
	Error string    `json:"error,omitempty"`
	Since time.Time `json:"since"`
}

// Fix is one step that an operator can take.
type Fix struct {
	// Action is "repair", "accept", "resume", "pause", "redrive", "discard" or "release", or for
	// a step that changes nothing, "list", "trace" or "check". Accept and discard need a reason added.
	Action string `json:"action"`
	// Command does it, in a POSIX shell.
	Command string `json:"command"`

	// At most one of these is set. Run is for [control.Client.Run], Letters for the
	// function of package deadletter that Action names, and Trace for package tracer.
	Run     *replay.Command     `json:"run,omitempty"`
	Letters *deadletter.Request `json:"letters,omitempty"`
	Trace   replay.ID           `json:"trace,omitempty"`
}

// Note is something of a service that cannot be checked.
type Note struct {
	Service string `json:"service"`
	// Kind is that of the findings that may be missing, if they are of just one.
	Kind Kind   `json:"kind,omitempty"`
	What string `json:"what"`
	Why  string `json:"why"`
}

// concurrentServices is how many services' dead letters are read at once.
const concurrentServices = 16

// Find looks at services, which are from [control.Client.Status], and at their dead letters and parked posts.
// cache may be nil.
func Find(ctx context.Context, client *control.Client, services []control.Service, cache *Cache) (Report, error) {
	cache = cmp.Or(cache, new(Cache))
	reports := make([]Report, len(services))
	var group errgroup.Group
	group.SetLimit(concurrentServices)
	for i, service := range services {
		group.Go(func() error {
			reports[i] = ofStatus(service, time.Now())
			reports[i].addDeadLetters(ctx, client, service, &cache.Letters)
			reports[i].addRefusals(cache.oldestParked(ctx, client, service))
			return context.Cause(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return Report{}, err
	}
	return merge(reports), nil
}

// FromStatus is [Find] with no further query, and so without dead letters.
func FromStatus(services []control.Service) Report {
	reports := make([]Report, len(services))
	for i, service := range services {
		reports[i] = ofStatus(service, time.Now())
	}
	return merge(reports)
}

func merge(reports []Report) Report {
	all := Report{Findings: []Finding{}, Asked: []string{}}
	for _, report := range reports {
		all.Findings = append(all.Findings, report.Findings...)
		all.Unchecked = append(all.Unchecked, report.Unchecked...)
		all.Asked = append(all.Asked, report.Asked...)
	}
	slices.SortStableFunc(all.Findings, func(a, b Finding) int {
		return cmp.Or(slices.Index(worstFirst, a.Kind)-slices.Index(worstFirst, b.Kind), a.Since.Compare(b.Since))
	})
	return all
}
