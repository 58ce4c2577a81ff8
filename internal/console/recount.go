package console

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// recount fails if a confirmed action would now reach more messages than were confirmed. Its window has an end,
// but that is by the console's clock, and a worker whose clock is behind dates new messages before it.
func (r *run) recount(ctx context.Context, client *control.Client) error {
	confirmed := r.task.show().Confirmed
	if confirmed == nil || !r.plan.couldGrow() {
		return nil
	}
	r.task.update(func(p *progress) { p.Phase = recounting })
	count, err := r.plan.count(ctx, client)
	if errors.Is(err, control.ErrNoAnswer) && !r.plan.Kind.isOnLetters() {
		err = nil // its command is to wait on the topic for the service
	}
	if err != nil {
		return err
	}
	if count > *confirmed {
		r.task.update(func(p *progress) { p.Grew = true })
		return fmt.Errorf("%d match now, and %d were confirmed", count, *confirmed)
	}
	r.task.update(func(p *progress) { p.Phase = running })
	return context.Cause(ctx)
}

// count is a dry run that reports no progress.
func (p *plan) count(ctx context.Context, client *control.Client) (int, error) {
	if p.Kind.isOnLetters() {
		summary, err := p.send(ctx, client, p.request(true))
		return summary.Sent, err
	}
	result, err := client.Run(ctx, p.command(true), nil)
	if err == nil {
		err = dryRunError(&result)
	}
	return countOf(p.Kind, &result), err
}

// dryRunError is nil if a dry run's count is complete.
func dryRunError(result *replay.Result) error {
	if result.State == replay.Done || result.State == replay.Skipped {
		return nil
	}
	return errors.New(result.Cause)
}
