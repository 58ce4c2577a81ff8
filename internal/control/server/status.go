package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/internal/audit"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/engine/lease"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/jsonsize"
	"github.com/reprise/reprise/replay"
)

func (s *server) status(ctx context.Context, _ *protocol.Status, result *replay.Result) error {
	var status replay.Status
	var backlog outbox.Backlog
	var workers []lease.Worker
	var jobs []replay.Result
	var failing []replay.FailingHandler
	var found audit.Findings
	group, ctx := errgroup.WithContext(ctx)
	goGuarded(group, func() (err error) { backlog, err = s.Store.Backlog(ctx); return err })
	goGuarded(group, func() (err error) { workers, err = s.Store.Workers(ctx); return err })
	goGuarded(group, func() (err error) { status.Leader, err = s.Leader(ctx); return err })
	goGuarded(group, func() (err error) { jobs, err = Jobs(ctx, s.Store); return err })
	goGuarded(group, func() (err error) { result.Profile, err = s.profile(ctx); return err })
	goGuarded(group, func() (err error) { failing, err = Failing(ctx, s.Store); return err })
	goGuarded(group, func() (err error) { status.Pauses, err = Pauses(ctx, s.Store, &s.Profile); return err })
	goGuarded(group, func() (err error) { found, err = s.Auditor.Findings(ctx); return err })
	goGuarded(group, func() error {
		outputs, err := s.Store.Outputs(ctx)
		status.Outputs = slices.Sorted(slices.Values(outputs.Topics))
		return err
	})
	goGuarded(group, func() (err error) {
		if status.Lag, status.Committed, err = s.Producer.Progress(ctx, s.Store.Service(), s.inputTopics()...); err != nil {
			status.LagUnknown = err.Error()
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}

	status.Outstanding, status.Parked, status.OldestUnsent = backlog.Outstanding, backlog.Parked, backlog.OldestUnsent
	status.Timers, status.NextTimer = backlog.Timers, backlog.NextTimer
	slices.SortFunc(workers, func(a, b lease.Worker) int { return a.Since.Compare(b.Since) })
	slices.SortFunc(jobs, func(a, b replay.Result) int { return cmp.Compare(a.ID, b.ID) })
	left := maxAnswerBytes
	status.Losses, status.Failing, status.Unchecked = fit(&left, found.Losses), fit(&left, failing), fit(&left, found.Unchecked)
	status.Truncated = len(status.Losses)+len(status.Failing)+len(status.Unchecked) < len(found.Losses)+len(failing)+len(found.Unchecked)
	status.AuditedBefore = found.CheckedBefore
	for _, worker := range workers {
		described := replay.Worker{ID: worker.ID, Host: worker.Host, PID: worker.PID, Since: worker.Since, TTL: worker.TTL, Client: worker.Client, Monitor: worker.Monitor}
		status.Truncated = !jsonsize.Append(&left, &status.Workers, described) || status.Truncated
	}
	for _, job := range jobs {
		status.Truncated = !jsonsize.Append(&left, &status.Jobs, job) || status.Truncated
	}
	result.Status = &status
	return nil
}

// profile gives a prune as a retention that reaches as far back, so that clients expect no entry from before it.
func (s *server) profile(ctx context.Context) (*replay.Profile, error) {
	profile := s.Profile
	pruned, err := s.Store.PrunedBefore(ctx)
	if remembered := max(time.Since(pruned).Seconds()-1, 0.001); !pruned.IsZero() {
		profile.RetentionSeconds = min(remembered, cmp.Or(profile.RetentionSeconds, remembered))
	}
	return &profile, err
}

func (s *server) stalled(ctx context.Context, query *protocol.Stalled, result *replay.Result) error {
	return s.status(ctx, &query.Status, result)
}

// fit returns those of items that the budget has room for.
func fit[T any](left *jsonsize.Budget, items []T) (fitting []T) {
	for _, item := range items {
		jsonsize.Append(left, &fitting, item)
	}
	return fitting
}
