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
	count, job, err := r.plan.count(ctx, client)
	if job != "" && ctx.Err() != nil {
		r.cancelDryRun(client, job)
	}
	if job != "" && errors.Is(err, control.ErrNoAnswer) {
		err = nil // the dry run waits on the topic for the service, and so will the command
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

// cancelDryRun frees the service of a recount that nobody waits for, since other jobs queue behind it.
// A person's cancel cannot go to that job instead: if it had just ended, the action would run.
func (r *run) cancelDryRun(client *control.Client, job string) {
	cancel := replay.Command{Type: replay.TypeCancel, Service: r.plan.Service, Job: job, Reason: cancelReason, By: by}
	r.server.background.Go(func() { _, _ = client.Run(r.server.lifetime, cancel, nil) }) // at worst the dry run ends by itself
}

// count is a dry run that reports no progress. job is the id of the last command that it sent, if any.
func (p *plan) count(ctx context.Context, client *control.Client) (count int, job string, err error) {
	if p.Kind.isOnLetters() {
		summary, err := p.send(ctx, client, p.request(true))
		return summary.Sent, "", err
	}
	result, err := client.Run(ctx, p.command(true), func(result replay.Result) { job = result.ID })
	if err == nil {
		err = dryRunError(&result)
	}
	return countOf(p.Kind, &result), job, err
}

// dryRunError is nil if a dry run's count is complete.
func dryRunError(result *replay.Result) error {
	if result.State == replay.Done || result.State == replay.Skipped {
		return nil
	}
	return errors.New(result.Cause)
}
