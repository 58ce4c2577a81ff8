package console

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/guard"
	"github.com/reprise/reprise/internal/retry"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// run is one pass over a task's plan: its dry run, or the thing itself.
type run struct {
	server *server
	task   *task
	plan   plan
	dryRun bool
	// acceptedBefore is what an accept's dry run found accepted already, which its own count leaves out.
	acceptedBefore int
}

// start runs a task's present phase in the background. The caller holds the task's lock.
func (s *server) start(t *task) {
	r := &run{server: s, task: t, plan: t.plan, dryRun: t.progress.Phase == counting}
	if dry := t.progress.Result; r.plan.Kind == kindAccept && dry != nil && dry.Audit != nil {
		r.acceptedBefore = dry.Audit.Accepted
	}
	t.begun = !r.dryRun
	if t.begun {
		t.plan = plan{} // it may hold a body, or many ids
	}
	t.progress.Result, t.progress.Summary = nil, nil
	ctx, stop := context.WithCancel(s.lifetime)
	t.stop = stop
	s.background.Go(func() {
		defer stop()
		r.finish(guard.Recover(func() error { return r.do(ctx) }))
	})
}

func (r *run) do(ctx context.Context) error {
	client, err := r.server.conn.client(ctx)
	if err == nil {
		err = r.recount(ctx, client)
	}
	switch {
	case err != nil:
		return err
	case r.plan.Kind.isOnLetters():
		return r.sendLetters(ctx, client)
	default:
		return r.runCommand(ctx, client)
	}
}

func (r *run) finish(err error) {
	r.task.update(func(p *progress) {
		r.task.job = ""
		switch {
		case err != nil && (!p.Cancelled || !errors.Is(err, context.Canceled)):
			p.Phase, p.Error = failed, r.server.conn.explain(err)
		case r.dryRun && !p.Cancelled:
			p.Phase = counted
		default:
			p.Phase = done
		}
	})
	if !r.dryRun {
		r.server.monitor.pollSoon()
	}
}

func (r *run) runCommand(ctx context.Context, client *control.Client) error {
	command, sent := r.plan.command(r.dryRun), ""
	if !r.dryRun {
		command.ID = r.task.show().ID
	}
	result, err := client.Run(ctx, command, func(result replay.Result) {
		sent = result.ID
		r.report(result)
	})
	switch {
	case errors.Is(err, control.ErrNoAnswer) && sent != "":
		if r.dryRun { // the client's error says that the command may yet run, which would be read as the action itself
			return (*rpc.Conn)(client).NoAnswer(command.Service)
		}
		if err := r.awaitService(ctx, sent); err != nil || sent == command.ID {
			return err
		}
		return errors.New("its ids went in several commands, and those after the one that waited were not sent")
	case err != nil:
		return err
	case r.dryRun && dryRunError(&result) != nil:
		return dryRunError(&result)
	default:
		r.report(result)
		return nil
	}
}

func (r *run) report(result replay.Result) {
	r.task.update(func(p *progress) {
		p.Result, p.Count, r.task.job = &result, max(countOf(r.plan.Kind, &result)-r.acceptedBefore, 0), result.ID
		if p.Phase == waiting {
			p.Phase = running
		}
	})
}

// awaitService follows a command that its service has not answered, through that service's list of jobs.
func (r *run) awaitService(ctx context.Context, id string) error {
	r.task.update(func(p *progress) { p.Phase = waiting })
	r.server.monitor.pollSoon()
	for lastSeen := time.Now(); time.Since(lastSeen) < protocol.MaxAge; {
		if err := retry.Sleep(ctx, r.server.monitor.refresh); err != nil {
			return err
		}
		list, _ := r.server.recentJobs(ctx) // after a failure it is asked for again
		i := slices.IndexFunc(list.Jobs, func(job replay.JobRecord) bool { return job.Result.ID == id })
		services, _ := r.server.monitor.lastServices()
		if i < 0 && slices.ContainsFunc(services, func(service control.Service) bool { return service.Name == r.plan.Service && isTooOld(service) }) {
			return fmt.Errorf("%s answers again, and has read it, but its release is too old to say how it ended", r.plan.Service)
		}
		if i < 0 {
			continue
		}
		r.report(list.Jobs[i].Result)
		if list.Jobs[i].Result.State != replay.Running {
			return nil
		}
		lastSeen = time.Now()
	}
	return errors.New("the service has said nothing of it for an hour, after which it does not start a command")
}
