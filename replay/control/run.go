package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/engine/resend"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/internal/sender"
)

// ErrTooOld means that a service runs a release that does not know a command.
var ErrTooOld = errors.New("runs a release that is too old")

// Run sends a replay, audit, rerun, pause, resume, erase, prune or cancel command, and waits for its final result.
// progress, which may be nil, gets the counts so far. Ending ctx stops the waiting, and not the job: for that, run a
// cancel command with progress's id as its Job.
//
// An empty By becomes user@host. Ids that do not fit in one command go in several, one after the other, named
// ID.1, ID.2 and so on.
func (c *Client) Run(ctx context.Context, command replay.Command, progress func(replay.Result)) (replay.Result, error) {
	if err := protocol.CheckRequest(command); err != nil {
		return replay.Result{}, err
	}
	var err error
	switch command.Service = strings.TrimSpace(command.Service); command.Type {
	case replay.TypeAudit:
		results, err := c.Audit(ctx, command, progress)
		if err != nil {
			return replay.Result{}, err
		}
		return results[0], nil
	case replay.TypeReplay:
		if command, err = c.completeReplay(ctx, command); err != nil {
			return replay.Result{}, err
		}
	}
	return c.runParts(ctx, command, progress)
}

func (c *Client) runParts(ctx context.Context, command replay.Command, progress func(replay.Result)) (replay.Result, error) {
	command.ID, command.By = cmp.Or(command.ID, protocol.NewID(command.Type)), cmp.Or(command.By, sender.Name())
	parts, err := protocol.Split(command)
	if err != nil {
		return replay.Result{}, err
	}
	var sum replay.Result
	report := func(result replay.Result) {
		if progress != nil {
			result.Add(sum)
			progress(result)
		}
	}
	for i, part := range parts {
		report(replay.Result{ID: part.ID, Service: part.Service, Type: part.Type, State: replay.Running, DryRun: part.DryRun})
		result, err := c.follow(ctx, part, report)
		if err != nil {
			if len(parts) > 1 {
				err = fmt.Errorf("part %d of %d, after which none was sent: %w", i+1, len(parts), err)
			}
			return sum, err
		}
		result.Repeat = result.Repeat && (i == 0 || sum.Repeat)
		result.Add(sum)
		if sum = result; sum.State != replay.Done && sum.Skipped.Reason != resend.NothingMatched {
			return sum, nil
		}
	}
	if sum.ID = command.ID; sum.Matched > 0 {
		sum.State, sum.Cause, sum.Skipped = replay.Done, "", resend.Skip{}
	}
	return sum, nil
}

// follow runs one command. For an older leader, as in a rolling upgrade, it drops the fields that a job can do without.
func (c *Client) follow(ctx context.Context, command replay.Command, progress func(replay.Result)) (replay.Result, error) {
	for {
		wire, err := protocol.Typed(command)
		if err != nil {
			return replay.Result{}, err
		}
		switch result, err := c.conn().Follow(ctx, wire, progress); {
		case err != nil || !isUnknown(&result):
			return result, err
		case command.By != "" && strings.HasPrefix(result.Cause, `unknown field "by"`):
			command.By = ""
		case command.ReaderRetention != nil && strings.HasPrefix(result.Cause, `unknown field "reader_retention"`):
			command.ReaderRetention = nil
		case command.For != "":
			return result, fmt.Errorf("%s %w to replay for one reader: upgrade it, or replay to the whole topic", result.Service, ErrTooOld)
		default:
			return result, tooOld(result.Service, command.Type)
		}
	}
}

// isUnknown reports whether a leader refused a command's type or one of its fields. This release has checked the
// command, so that leader is of an older one.
func isUnknown(result *replay.Result) bool {
	return result.State == replay.Refused && (strings.HasPrefix(result.Cause, "unknown field ") || strings.HasPrefix(result.Cause, `"type" is `))
}

func tooOld(service string, kind replay.Type) error {
	return fmt.Errorf("%s %w for the %s command: upgrade it", service, ErrTooOld, kind)
}
