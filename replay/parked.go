package replay

import (
	"context"
	"slices"

	"github.com/reprise/reprise/boxes"
)

const (
	parkedPerPage = 200
	// notParked is why a release left a message out: it is not in the outbox, or is on its way.
	notParked boxes.Reason = "not_parked"
)

// ParkedPage is some of a service's parked posts, the oldest first.
type ParkedPage struct {
	Posts []Posting `json:"posts"`
	// Next is what to ask for the next page after, and is zero on the last.
	Next boxes.PostID `json:"next,omitzero"`
}

func (c *controller) parked(ctx context.Context, after boxes.PostID) (*ParkedPage, error) {
	span := boxes.Always()
	span.After = after
	answer, left := &ParkedPage{Posts: []Posting{}}, room(maxAnswerBytes)
	for page, err := range c.Store.Read(ctx, c.Store.Queued(ctx, boxes.Parked, span)) {
		if err != nil {
			return nil, err
		}
		for i := range page.Posts {
			post := &page.Posts[i]
			if post.Parked() && (len(answer.Posts) == parkedPerPage || !fit(&left, &answer.Posts, c.posting(post))) {
				answer.Next = after
				return answer, nil
			}
			after = post.ID
		}
	}
	return answer, nil
}

func (c *controller) release(ctx context.Context, command Command) (report boxes.Report, err error) {
	ids, foreign := parsePostIDs(command.MessageIDs)
	report.LeaveOut(notParked, foreign)
	for page, err := range c.Store.Read(ctx, boxes.ListOf(ids, boxes.Always())) {
		parked := slices.DeleteFunc(page.Posts, func(post boxes.Post) bool { return !post.Parked() })
		if err == nil {
			err = c.Store.Unpark(ctx, parked)
		}
		if err != nil {
			return report, err
		}
		report.Add(boxes.Report{Resent: len(parked)})
		report.LeaveOut(notParked, len(page.IDs)-len(parked))
	}
	c.Logger.Info("parked posts were released", "released", report.Resent, "given_reason", command.Reason)
	return report, nil
}
