package resend

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/engine/sender"
	"github.com/reprise/reprise/internal/wire"
)

// Resend is a replay job's send, of posts in id order. It keeps each key's order, waits out the broker
// until sending ends, and counts as resent only what was acknowledged. A refused post is parked.
//
// It sends first and then records the replay, under ctx, which takes one write where a reset and a mark
// take two. So the caller must keep its own place, and repeat the call if it did not see it return.
func (r *Resender) Resend(ctx, sending context.Context, posts []outbox.Post, replay Replay) (report Report, err error) {
	if posts, err = r.filterForJob(sending, posts, replay, &report); err != nil {
		return report, err
	}
	if replay.For != "" {
		if err = r.sendTo(sending, wire.DeadLetter{Service: replay.For}, posts, replay, &report); report.LeftOut[NotAcknowledged] > 0 {
			err = context.Cause(sending)
		}
		return report, err
	}
	if replay.DryRun {
		for i := range posts {
			report.countSent(&posts[i], replay)
		}
		return report, nil
	}
	sends := make([]sender.Send, len(posts))
	for i := range posts {
		sends[i] = sender.Send{Post: &posts[i], Replay: replay.next()}
	}
	sends, unavailable := r.config.Sender.SendByTopic(sending, sends, replay.SkipTopics)
	answered := make(map[boxes.PostID]sender.Send, len(sends))
	for _, send := range sends {
		if send.Acknowledged || send.Refusal != nil {
			answered[send.Post.ID] = send
		}
		if send.Acknowledged {
			report.countSent(send.Post, replay)
		} else {
			report.leaveOutPost(failure(send, unavailable), send.Post)
		}
	}
	fingerprint := replay.fingerprint()
	err = r.config.Outbox.Revise(ctx, posts, func(post *outbox.Post) bool {
		send, ok := answered[post.ID]
		return ok && recordResend(&post.Delivery, send, fingerprint)
	})
	if err == nil && report.LeftOut[NotAcknowledged] > 0 {
		err = context.Cause(sending)
	}
	return report, err
}

// filterForJob is filter for a job, which may find its own replay in a post: the last leader got that
// far, or the replay's cascade came back to this service. What is still pending it sends itself,
// since a later post of the key must not go first.
func (r *Resender) filterForJob(ctx context.Context, posts []outbox.Post, replay Replay, report *Report) ([]outbox.Post, error) {
	var fresh, pending []outbox.Post
	fingerprint := replay.fingerprint()
	for _, post := range posts {
		switch {
		case replay.DryRun || !slices.Contains(post.Replayed, fingerprint):
			fresh = append(fresh, post)
		case post.PendingIndex(replay.ID) < 0:
			report.countSent(&post, replay)
		case post.Parked():
			LeaveOut(report, IsParked, 1)
		default:
			pending = append(pending, post)
		}
	}
	allowed, err := r.filter(ctx, fresh, replay, report)
	if pending != nil {
		allowed = append(allowed, pending...)
		slices.SortFunc(allowed, func(a, b outbox.Post) int { return a.ID.Compare(b.ID) })
	}
	return allowed, err
}

func (r *Report) countSent(post *outbox.Post, replay Replay) {
	if retention, limited := replay.ReaderRetention[post.Record.Topic]; limited && !replay.Force && time.Since(post.ID.Time()) > retention {
		LeaveOut(r, TooOld, 1)
		r.SentTooOld++
	} else {
		r.Add(Report{Resent: 1})
	}
}

// recordResend records the broker's answer to a job's send. A refused replay stays pending, for a release to send.
func recordResend(d *outbox.Delivery, send sender.Send, fingerprint uint64) (changed bool) {
	isNew, pending := remember(d, fingerprint), d.PendingIndex(send.Replay.ID)
	switch {
	case !isNew && pending < 0, !isNew && d.Parked():
		return false
	case send.Acknowledged:
		if pending >= 0 {
			d.ReplaySent(pending)
		} else {
			d.Resends++
		}
	default:
		if d.Refuse(send.Refusal); isNew {
			d.Pending = appendBounded(d.Pending, send.Replay, pendingReplays)
		}
	}
	return true
}

// SendParked tries parked posts again, in order for each key, until sending ends. Those that the broker
// does not acknowledge stay parked, and so do those for skipTopics. A refusal or an unavailable topic
// replaces a post's cause, and a time-out leaves it. ctx is for recording all that.
func (r *Resender) SendParked(ctx, sending context.Context, posts []outbox.Post, skipTopics []string) (report Report, err error) {
	var sends []sender.Send
	for i := range posts {
		sends = sender.AppendUnsent(sends, &posts[i], true)
	}
	sends, unavailable := r.config.Sender.SendByTopic(sending, sends, skipTopics)
	failed, causes := make(map[boxes.PostID]bool), make(map[boxes.PostID]error)
	for _, send := range sends {
		if send.Acknowledged || failed[send.Post.ID] {
			continue
		}
		reason := failure(send, unavailable)
		report.leaveOutPost(reason, send.Post)
		failed[send.Post.ID], causes[send.Post.ID] = true, send.Refusal
		if reason == TopicUnavailable {
			causes[send.Post.ID] = cmp.Or(send.Post.Damage, sender.ErrTopicUnavailable)
		}
	}
	report.Add(Report{Resent: len(posts) - len(failed)})
	// One acknowledgement unparks a post, so record a post only if all of its sends had one.
	sends = slices.DeleteFunc(sends, func(send sender.Send) bool { return failed[send.Post.ID] })
	if err := r.config.Sender.Mark(ctx, sender.Result{Posts: posts, Sends: sends}); err != nil {
		return report, err
	}
	return report, r.recordCauses(ctx, posts, causes)
}

// recordCauses replaces the refusals of posts that are still parked, since the first may have been put right.
func (r *Resender) recordCauses(ctx context.Context, posts []outbox.Post, causes map[boxes.PostID]error) error {
	return r.config.Outbox.Revise(ctx, posts, func(post *outbox.Post) bool {
		before := post.Refusal
		if cause := causes[post.ID]; cause != nil && post.Parked() {
			post.Refuse(cause)
		}
		return post.Refusal != before
	})
}

// failure says why a send was not acknowledged.
func failure(s sender.Send, unavailable map[string]bool) Reason {
	switch {
	case s.Refusal != nil:
		return IsParked
	case unavailable[s.Post.Record.Topic]:
		return TopicUnavailable
	default:
		return NotAcknowledged
	}
}
