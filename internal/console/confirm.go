package console

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// confirmWithin is how long a dry run's count is taken to hold.
const confirmWithin = 15 * time.Minute

const cancelReason = "cancelled in the console"

// propose starts an action's dry run.
func (s *server) propose(_ context.Context, asked action) (progress, error) {
	return s.begin(asked, counting)
}

// runAtOnce starts an action that needs no dry run.
func (s *server) runAtOnce(_ context.Context, asked action) (progress, error) {
	return s.begin(asked, running)
}

func (s *server) begin(asked action, first phase) (progress, error) {
	if asked.Body != nil && !s.Bodies {
		return progress{}, errBodiesHidden
	}
	now := time.Now().UTC()
	p, err := newPlan(asked, now)
	if err != nil {
		return progress{}, err
	}
	if first == running && !p.needsNoConfirmation() {
		return progress{}, fmt.Errorf("this %s needs a dry run, and a confirmation", p.Kind)
	}
	t := &task{plan: p, progress: progress{ID: protocol.NewID(replay.Type(p.Kind)), Action: p.show(), By: by, Started: now, Phase: first}, stop: func() {}}
	if err := s.tasks.add(t); err != nil {
		return progress{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s.start(t)
	return t.progress, nil
}

// confirm runs what a dry run counted. It takes no selectors, and a second confirmation does nothing.
func (s *server) confirm(_ context.Context, in struct{ ID, Reason string }) (progress, error) {
	t := s.tasks.find(in.ID)
	if t == nil {
		return progress{}, errNoTask
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	in.Reason = strings.TrimSpace(in.Reason)
	switch {
	case t.begun:
		return t.progress, nil
	case t.progress.Phase != counted:
		return progress{}, errors.New("its dry run has not succeeded")
	case time.Since(t.progress.Started) > confirmWithin:
		return progress{}, errors.New("its dry run is too old: count again")
	case in.Reason == "" && t.plan.needsReason():
		return progress{}, errors.New("it needs a reason")
	}
	t.plan.Reason = in.Reason
	t.progress.Action, t.progress.Started, t.progress.Phase = t.plan.show(), time.Now().UTC(), running
	t.progress.Confirmed, t.progress.Count = new(t.progress.Count), 0
	s.start(t)
	return t.progress, nil
}

func (s *server) showTask(_ context.Context, in struct{ ID string }) (progress, error) {
	if t := s.tasks.find(in.ID); t != nil {
		return t.show(), nil
	}
	return progress{}, errNoTask
}

// cancel ends a task, or any other job of a service.
func (s *server) cancel(ctx context.Context, in struct{ ID, Service string }) (none struct{}, err error) {
	defer s.monitor.pollSoon()
	t, job := s.tasks.find(in.ID), in.ID
	if t != nil {
		job = t.stopUnlessJob()
		if job == "" {
			return none, nil
		}
	}
	client, err := s.conn.client(ctx)
	if err != nil {
		return none, err
	}
	result, err := client.Run(ctx, replay.Command{Type: replay.TypeCancel, Service: in.Service, Job: job, Reason: cancelReason}, nil)
	switch {
	case t != nil && (errors.Is(err, control.ErrNoAnswer) || err == nil && result.State == replay.Done):
		t.update(func(p *progress) { p.Cancelled = true }) // with no answer, the cancel waits on the topic behind the job
		return none, nil
	case err == nil && result.State != replay.Done:
		return none, errors.New(result.Cause)
	default:
		return none, err
	}
}
