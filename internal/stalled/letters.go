package stalled

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/cmdline"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/deadletter"
)

// addDeadLetters leaves out a silent service, whose inbox cannot say which letters are still open.
func (r *Report) addDeadLetters(ctx context.Context, client *control.Client, service control.Service, index *deadletter.Index) {
	if service.Status == nil {
		return
	}
	letters, err := index.List(ctx, client, service, deadletter.Filter{})
	if err != nil {
		r.Unchecked = append(r.Unchecked, Note{Service: service.Name, Kind: Dead, What: "dead letters", Why: err.Error()})
	} else if len(letters) > 0 {
		r.Findings = append(r.Findings, dead(service.Name, letters))
	}
}

func dead(service string, letters []deadletter.DeadLetter) Finding {
	count := cmdline.Count(len(letters), "open dead letter")
	if slices.ContainsFunc(letters, func(letter deadletter.DeadLetter) bool { return letter.State == deadletter.Unverified }) {
		count = "up to " + count
	}
	// A discard cannot be meant for letters that come after this report.
	reported := allOf(service)
	reported.To.Time = letters[len(letters)-1].FailedAt.Truncate(time.Millisecond).Add(time.Millisecond).UTC()
	finding := Finding{
		Kind: Dead, Service: service, Count: len(letters), Since: letters[0].FailedAt, Summary: "it has " + count, Cause: commonestError(letters),
		Advice: "Fix the cause first, or they fail again.",
		Fixes: []Fix{
			{Action: "redrive", Command: cmdline.Line("dead redrive", "service", service) + " --all", Letters: allOf(service)},
			{Action: "list", Command: cmdline.Line("dead list", "service", service), Letters: allOf(service)},
			{Action: "discard", Command: cmdline.Line("dead discard", "service", service, "to", cmdline.Time(reported.To.Time)) + reasonToAdd, Letters: reported},
		},
	}
	for _, letter := range letters[:min(len(letters), maxExamples)] {
		finding.Examples = append(finding.Examples, Example{ID: letter.ID, Error: text.Clip(letter.Error, protocol.MaxErrorText), Since: letter.FailedAt})
	}
	return finding
}

// commonestError also says how many have it, unless all do.
func commonestError(letters []deadletter.DeadLetter) string {
	commonest, counts := letters[0].Error, make(map[string]int)
	for i := range letters {
		cause := letters[i].Error
		counts[cause]++
		if counts[cause] > counts[commonest] {
			commonest = cause
		}
	}
	cause := text.Clip(commonest, protocol.MaxErrorText)
	if counts[commonest] < len(letters) {
		cause = fmt.Sprintf("%s (%d of them)", cause, counts[commonest])
	}
	return cause
}

// addRefusals gives a finding of parked posts its examples.
func (r *Report) addRefusals(oldest []replay.Post) {
	i := slices.IndexFunc(r.Findings, func(finding Finding) bool { return finding.Kind == Parked })
	if i < 0 || len(oldest) == 0 {
		return
	}
	finding := &r.Findings[i]
	finding.Since, finding.Cause = oldest[0].Time, oldest[0].Refusal
	for _, post := range oldest {
		finding.Examples = append(finding.Examples, Example{ID: replay.ID(post.ID.String()), Error: post.Refusal, Since: post.Time})
	}
}
