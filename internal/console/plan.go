package console

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/internal/cmdline"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/deadletter"
)

// by is who the services record as having given a command. The console has no users.
const by = "the console"

// plan is an action with its times fixed, so that it selects the same messages whenever it runs.
type plan struct {
	action
	from, to replay.Time
	// corrected is the action's Body, decoded.
	corrected []byte
}

func newPlan(asked action, now time.Time) (p plan, err error) {
	p.action, now = asked, now.UTC().Truncate(time.Millisecond)
	p.Service = strings.TrimSpace(p.Service)
	if p.from, err = parseTime("from", asked.From, now); err != nil {
		return p, err
	}
	if p.to, err = parseTime("until", asked.To, now); err != nil {
		return p, err
	}
	if p.Body != nil {
		if p.corrected, err = p.Body.bytes(); err != nil {
			return p, err
		}
	}
	if err := p.check(); err != nil { // before an end is added, which would pass for a selector
		return p, err
	}
	if p.couldGrow() && (p.to.IsZero() || p.to.After(now)) {
		p.to.Time = now
		if !p.from.Before(now) {
			return p, fmt.Errorf("from: %s is in the future: the console's time is %s", timeText(p.from), timeText(p.to))
		}
	}
	p.From, p.To = timeText(p.from), timeText(p.to)
	return p, nil
}

func parseTime(field, typed string, now time.Time) (replay.Time, error) {
	if strings.TrimSpace(typed) == "" {
		return replay.Time{}, nil
	}
	at, err := cmdline.ParseTime(typed, now)
	if err != nil {
		return at, fmt.Errorf("%s: %w", field, err)
	}
	return at, nil
}

// couldGrow reports whether later traffic might match the selectors.
func (p *plan) couldGrow() bool {
	return p.Kind != kindPause && p.Kind != kindResume && p.IDs == nil && p.Ref == ""
}

// check refuses a selector that the kind would ignore, since the action would then reach more than was meant.
func (p *plan) check() error {
	switch {
	case !slices.Contains(kinds, p.Kind):
		return fmt.Errorf("the kind %.40q is none of %v", p.Kind, kinds)
	case p.Body != nil && p.Kind != kindRedrive:
		return errors.New("only a redrive takes a body")
	case !p.Kind.isOnLetters() && (p.Ref != "" || p.Error != ""):
		return fmt.Errorf("%s takes no ref or error", p.Kind)
	case !p.Kind.isOnLetters():
		return protocol.CheckRequest(p.command(true))
	case p.Posters != nil || p.CausationIDs != nil || p.For != "" || p.Rate != nil:
		return fmt.Errorf("%s takes no posters, causation ids, reader or rate", p.Kind)
	default:
		return nil
	}
}

// needsNoConfirmation reports whether the action sends nothing, or sends back one message that a person picked.
func (p *plan) needsNoConfirmation() bool {
	return p.Kind == kindAudit || p.Body == nil && len(p.IDs) == 1 && (p.Kind == kindRelease || p.Kind == kindRedrive && p.Ref != "")
}

func (p *plan) needsReason() bool { return p.Kind == kindAccept || p.Kind == kindDiscard }

func (p *plan) command(dryRun bool) replay.Command {
	command := replay.Command{
		Type: replay.Type(p.Kind), Service: p.Service, Reason: p.Reason, By: by, DryRun: dryRun,
		Handler: p.Handler, Topics: p.Topics, Posters: p.Posters, CausationIDs: convert[string](p.CausationIDs), From: p.from, To: p.to,
		For: p.For, Rate: p.Rate, NewIdempotencyKey: p.NewIdempotencyKey, Force: p.Force,
	}
	switch p.Kind {
	case kindRepair:
		command.Type, command.Repair = replay.TypeAudit, true
	case kindAccept: // its dry run is a plain audit, which tells what is missing from what was accepted before
		command.Type, command.Accept = replay.TypeAudit, !dryRun
	}
	if p.Kind == kindReplay {
		command.MessageIDs = convert[string](p.IDs)
	} else {
		command.IDs = p.IDs
	}
	return command
}

func (p *plan) request(dryRun bool) deadletter.Request {
	request := deadletter.Request{
		Filter: deadletter.Filter{Service: p.Service, IDs: p.IDs, Topics: p.Topics, Handler: p.Handler, Ref: p.Ref, Error: p.Error, From: p.from, To: p.to},
		DryRun: dryRun, Body: p.corrected, By: by, Reason: cmp.Or(p.Reason, "a dry run"),
	}
	if p.Force || p.corrected != nil { // earlier failures say nothing of a new body
		request.MaxRedrives = math.MaxInt
	}
	return request
}

func (p *plan) show() shownAction {
	shown := p.shown(0)
	if p.corrected != nil {
		shown.CorrectedBytes = new(len(p.corrected))
	}
	return shown
}

// countOf is how many messages a result has acted on, in the unit that its kind is confirmed in.
func countOf(k kind, result *replay.Result) int {
	audit := cmp.Or(result.Audit, new(replay.AuditReport))
	switch {
	case k == kindRepair:
		return audit.Repaired
	case k == kindAccept && result.DryRun:
		return audit.Missing
	case k == kindAccept:
		return audit.Accepted
	default:
		return result.Resent
	}
}
