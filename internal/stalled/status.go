package stalled

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/internal/cmdline"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/deadletter"
)

const (
	// minUnsentAge is longer than a post waits for a new leader to take over from a worker that died.
	minUnsentAge = time.Minute
	maxExamples  = 3
)

func ofStatus(service control.Service, now time.Time) (report Report) {
	status := service.Status
	if status == nil {
		return Report{Findings: []Finding{silent(service)}}
	}
	add := func(finding Finding) {
		finding.Service = service.Name
		report.Findings = append(report.Findings, finding)
	}
	for _, loss := range status.Losses {
		add(OfLoss(service.Name, loss))
	}
	if !status.OldestUnsent.IsZero() && now.Sub(status.OldestUnsent) > minUnsentAge {
		add(unsent(service.Name, status))
	}
	for _, handler := range status.Failing {
		add(failing(service.Name, handler, status.Pauses))
	}
	if status.Parked > 0 {
		add(parked(service.Name, status.Parked))
	}
	for _, pause := range status.Pauses {
		add(paused(service.Name, pause))
	}
	report.Asked, report.Unchecked = []string{service.Name}, unchecked(service)
	return report
}

func unchecked(service control.Service) (notes []Note) {
	switch {
	case service.Profile == nil || service.Profile.Audit == "":
		notes = append(notes, Note{Service: service.Name, What: "lost and failing messages", Why: "its release is too old to report them"})
	case service.Profile.Audit == "off" && len(service.Profile.Topics) > 0:
		notes = append(notes, Note{Service: service.Name, Kind: Lost, What: "lost messages", Why: "its REPRISE_AUDIT is off"})
	}
	for _, unchecked := range service.Status.Unchecked {
		notes = append(notes, OfUnchecked(service.Name, unchecked))
	}
	if service.Status.Truncated {
		notes = append(notes, Note{Service: service.Name, What: "further findings", Why: "it has more workers, jobs or findings than an answer holds"})
	}
	return notes
}

// OfUnchecked describes what a reader's audit cannot tell.
func OfUnchecked(reader string, unchecked replay.Unchecked) Note {
	what := "messages"
	if unchecked.Count > 0 {
		what = cmdline.Count(unchecked.Count, "message")
	}
	if unchecked.Poster != "" {
		what += " from " + unchecked.Poster
	}
	if unchecked.Topic != "" {
		what += " on " + unchecked.Topic
	}
	return Note{Service: reader, Kind: Lost, What: what, Why: unchecked.Why}
}

func silent(service control.Service) Finding {
	return Finding{
		Kind: Silent, Service: service.Name, Since: service.LastSeen, Summary: "it gives no status", Cause: service.Problem,
		Advice: "Start a worker, or read its log if one is up. A service that is gone for good drops off this list after half an hour.",
		Fixes:  []Fix{{Action: "check", Command: "reprise status " + cmdline.Quote(service.Name)}},
	}
}

// OfLoss describes messages that a reader never got.
func OfLoss(reader string, loss replay.Loss) Finding {
	audit := replay.Command{
		Type: replay.TypeAudit, Service: reader, Posters: []string{loss.Poster}, Topics: []string{loss.Topic},
		From: replay.Time{Time: loss.From.UTC()}, To: replay.Time{Time: loss.To.UTC()},
	}
	line := cmdline.Line("audit", "service", reader, "poster", loss.Poster, "topic", loss.Topic, "from", cmdline.Time(loss.From), "to", cmdline.Time(loss.To))
	repair, accept := audit, audit
	repair.Repair, accept.Accept = true, true
	finding := Finding{
		Kind: Lost, Service: reader, Poster: loss.Poster, Topic: loss.Topic, Count: loss.Count, Since: loss.From,
		Summary: fmt.Sprintf("it never got %s that %s sent to %s", cmdline.Count(loss.Count, "message"), loss.Poster, loss.Topic),
		Fixes: []Fix{
			{Action: "repair", Command: line + " --repair", Run: &repair},
			{Action: "accept", Command: line + " --accept" + reasonToAdd, Run: &accept},
		},
	}
	if loss.RepairError != "" {
		finding.Cause = "the last repair failed: " + loss.RepairError
	}
	for _, id := range loss.FirstIDs[:min(len(loss.FirstIDs), maxExamples)] {
		finding.Examples = append(finding.Examples, Example{ID: replay.ID(id.String()), Since: id.Time()})
	}
	return finding
}

// reasonToAdd is empty, so that the command is refused if it is pasted as it is.
const reasonToAdd = ` --reason=""`

// unsent suggests a dry run, since that names the topics that the worker cannot write to.
func unsent(service string, status *replay.Status) Finding {
	from := status.OldestUnsent.UTC()
	to := from.Add(time.Second)
	return Finding{
		Kind: Unsent, Count: status.Outstanding, Since: from,
		Summary: "it has yet to send " + countUpToLimit(status.Outstanding, "post"),
		Advice:  "The leader keeps trying, and its log says why it fails. Usually a topic is missing, or the worker may not write to it.",
		Fixes: []Fix{{
			Action: "check", Command: cmdline.Line("replay", "service", service, "from", cmdline.Time(from), "to", cmdline.Time(to)) + " --dry-run",
			Run: &replay.Command{Type: replay.TypeReplay, Service: service, From: replay.Time{Time: from}, To: replay.Time{Time: to}, DryRun: true},
		}},
	}
}

func failing(service string, handler replay.FailingHandler, pauses []replay.Pause) Finding {
	finding := Finding{Kind: Failing, Handler: handler.Handler, Count: handler.Failing + handler.Paused}
	var parts []string
	if handler.Failing > 0 {
		parts = append(parts, "keeps failing on "+cmdline.Count(handler.Failing, "message"))
		finding.Advice = "Fix the cause, and the next retry succeeds. A pause keeps the messages from spending their attempts meanwhile."
	}
	if handler.Paused > 0 {
		parts = append(parts, "holds "+cmdline.Count(handler.Paused, "message")+" until something that is down comes back")
		finding.Advice = cmp.Or(finding.Advice, "Bring back what the handler calls, and the messages go on by themselves.")
	}
	finding.Summary = handler.Handler + " " + strings.Join(parts, ", and ")
	for _, message := range handler.Oldest[:min(len(handler.Oldest), maxExamples)] {
		finding.Examples = append(finding.Examples, Example{ID: message.ID, Error: message.Error, Since: message.Since})
	}
	if finding.Examples != nil {
		oldest := finding.Examples[0]
		finding.Since, finding.Cause = oldest.Since, oldest.Error
		finding.Fixes = []Fix{{Action: "trace", Command: cmdline.Trace(oldest.ID.String()), Trace: oldest.ID}}
	}
	isPaused := slices.ContainsFunc(pauses, func(pause replay.Pause) bool { return pause.Handler == "" || pause.Handler == handler.Handler })
	if isPaused {
		finding.Advice = "Nothing is retried while the handler is paused. Fix the cause, and resume it."
	}
	if handler.Failing > 0 && !isPaused || finding.Fixes == nil {
		finding.Fixes = append(finding.Fixes, handlerFix(replay.TypePause, service, handler.Handler))
	}
	return finding
}

func paused(service string, pause replay.Pause) Finding {
	summary := "all its handlers are paused"
	if pause.Handler != "" {
		summary = pause.Handler + " is paused"
	}
	if pause.By != "" {
		summary += " by " + pause.By
	}
	return Finding{
		Kind: Paused, Handler: pause.Handler, Since: pause.Since, Summary: summary, Cause: pause.Reason,
		Fixes: []Fix{handlerFix(replay.TypeResume, service, pause.Handler)},
	}
}

func handlerFix(kind replay.Type, service, handler string) Fix {
	return Fix{
		Action: string(kind), Command: cmdline.Line(string(kind), "service", service, "handler", handler),
		Run: &replay.Command{Type: kind, Service: service, Handler: handler},
	}
}

func parked(service string, count int) Finding {
	return Finding{
		Kind: Parked, Count: count, Summary: "the broker refused " + countUpToLimit(count, "post"),
		Advice: "Remove the cause of the refusal first, such as the topic's size limit.",
		Fixes: []Fix{
			{Action: "release", Command: cmdline.Line("dead redrive --parked", "service", service) + " --all", Letters: allOf(service)},
			{Action: "list", Command: cmdline.Line("dead list --parked", "service", service), Letters: allOf(service)},
		},
	}
}

func allOf(service string) *deadletter.Request {
	return &deadletter.Request{Filter: deadletter.Filter{Service: service}}
}

func countUpToLimit(n int, noun string) string {
	if n >= outbox.MaxCounted {
		return "at least " + cmdline.Count(n, noun)
	}
	return cmdline.Count(n, noun)
}
