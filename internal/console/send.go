package console

import (
	"context"
	"time"

	"github.com/reprise/reprise/internal/retry"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/deadletter"
)

const (
	// maxFollowing leaves time for a handler's default attempts.
	maxFollowing  = 10 * time.Minute
	shownFailures = 3
)

// outcomes is what became of the messages that were sent back.
type outcomes struct {
	Handled int `json:"handled"`
	Failed  int `json:"failed"`
	Waiting int `json:"waiting"`
	// Failures are the first few that failed again.
	Failures []item `json:"failures,omitempty"`
}

// sendLetters redrives, discards or releases, and finds out how that ends.
func (r *run) sendLetters(ctx context.Context, client *control.Client) error {
	var tracker deadletter.Tracker
	request := r.plan.request(r.dryRun)
	request.OnSent = func(letter deadletter.DeadLetter) {
		if r.plan.Kind == kindRedrive {
			tracker.Add(letter)
		}
		r.task.update(func(p *progress) { p.Count++ })
	}
	selected := request.Filter
	if r.plan.Kind == kindRelease && !r.dryRun && selected.Error != "" {
		// A failed release may change a post's refusal, so that Error no longer finds it.
		ids, err := parkedIDs(ctx, client, selected)
		if err != nil {
			return err
		}
		selected.IDs, selected.Error = ids, ""
	}
	summary, err := r.plan.send(ctx, client, request)
	r.task.update(func(p *progress) { p.Summary, p.Count = &summary, summary.Sent })
	switch {
	case err != nil || r.dryRun:
		return err
	case r.plan.Kind == kindRedrive && summary.Sent > 0:
		return r.followRedrives(ctx, client, &tracker, summary.Sent)
	case r.plan.Kind == kindRelease && summary.Sent < summary.Matched:
		return r.findRefusals(ctx, client, selected)
	default:
		return nil
	}
}

func (p *plan) send(ctx context.Context, client *control.Client, request deadletter.Request) (deadletter.Summary, error) {
	switch p.Kind {
	case kindDiscard:
		return deadletter.Discard(ctx, client, request)
	case kindRelease:
		return deadletter.Release(ctx, client, request)
	default:
		return deadletter.Redrive(ctx, client, request)
	}
}

// followRedrives outlasts a failure to ask, and leaves as waiting what has not ended in time.
func (r *run) followRedrives(ctx context.Context, client *control.Client, tracker *deadletter.Tracker, sent int) error {
	r.task.update(func(p *progress) { p.Phase, p.Outcomes = following, &outcomes{Waiting: sent} })
	ctx, cancel := context.WithTimeout(ctx, maxFollowing)
	defer cancel()
	_ = retry.Backoff{First: 200 * time.Millisecond, Max: r.server.monitor.refresh}.Until(ctx, func() (bool, error) {
		outcome, err := tracker.Update(ctx, client, &r.server.cache.Letters)
		now := &outcomes{Handled: outcome.Handled, Failed: outcome.Failed, Waiting: outcome.Waiting}
		for i := range outcome.Failures[:min(len(outcome.Failures), shownFailures)] {
			now.Failures = append(now.Failures, itemOfLetter(&outcome.Failures[i]))
		}
		r.task.update(func(p *progress) { p.Outcomes = now })
		return err == nil && outcome.Waiting == 0, nil
	})
	return nil
}

func parkedIDs(ctx context.Context, client *control.Client, filter deadletter.Filter) ([]replay.ID, error) {
	ids := []replay.ID{} // as a filter, nil would match every post
	_, err := deadletter.ListParked(ctx, client, filter, func(post replay.Post) error {
		ids = append(ids, replay.ID(post.ID.String()))
		return nil
	})
	return ids, err
}

func (r *run) findRefusals(ctx context.Context, client *control.Client, filter deadletter.Filter) error {
	refused := new(outcomes)
	_, err := deadletter.ListParked(ctx, client, filter, func(post replay.Post) error {
		refused.Failed++
		if refused.Failed <= shownFailures {
			refused.Failures = append(refused.Failures, itemOfPost(&post))
		}
		return nil
	})
	r.task.update(func(p *progress) { p.Outcomes = refused })
	return err
}
