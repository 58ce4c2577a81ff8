package deadletter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/internal/sender"
)

// ListParked is [List] for the posts that the broker refused.
func ListParked(ctx context.Context, client *control.Client, filter Filter, visit func(replay.Post) error) (unmatched []replay.ID, err error) {
	return visitEach(func(visit func([]replay.Post) error) ([]replay.ID, error) {
		return parkedPages(ctx, (*rpc.Conn)(client), filter, visit)
	}, visit)
}

// Release sends parked posts again. Sent counts those that the broker acknowledged; the others stay parked.
func Release(ctx context.Context, client *control.Client, request Request) (summary Summary, err error) {
	if request.Body != nil {
		return summary, errors.New("a parked post's body cannot be replaced")
	}
	conn, by := (*rpc.Conn)(client), cmp.Or(request.By, sender.Name())
	summary.DryRun = request.DryRun
	summary.UnmatchedIDs, err = parkedPages(ctx, conn, request.Filter, func(posts []replay.Post) error {
		summary.Matched += len(posts)
		if request.DryRun || len(posts) == 0 {
			summary.Sent += len(posts)
			return nil
		}
		release := &protocol.Release{Header: protocol.Header{Service: request.Service, By: by}}
		for _, post := range posts {
			release.MessageIDs = append(release.MessageIDs, post.ID.String())
		}
		result, err := conn.Ask(ctx, release, protocol.QueryTimeout)           // the answer waits for the broker
		if err != nil && strings.Contains(err.Error(), `unknown field "by"`) { // an older leader
			by, release.By, release.ID = "", "", ""
			result, err = conn.Ask(ctx, release, protocol.QueryTimeout)
		}
		if err == nil {
			summary.Sent += result.Resent
		}
		return err
	})
	return summary, err
}

func parkedPages(ctx context.Context, conn *rpc.Conn, filter Filter, visit func([]replay.Post) error) (unmatched []replay.ID, err error) {
	if filter.Ref != "" { // ignoring it would select every post
		return nil, errors.New("a ref selects dead letters, and not parked posts")
	}
	matcher := newMatcher(filter, func(id replay.ID) replay.ID {
		if post, err := boxes.ParsePostID(string(id)); err == nil {
			return replay.ID(post.String())
		}
		return id
	})
	for after := (boxes.PostID{}); ; {
		result, err := conn.Ask(ctx, &protocol.Parked{Header: protocol.Header{Service: filter.Service}, After: after}, 0)
		if err != nil {
			return nil, err
		}
		page := cmp.Or(result.Parked, &replay.ParkedPage{})
		posts := slices.DeleteFunc(page.Posts, func(post replay.Post) bool {
			return !matcher.matches(replay.ID(post.ID.String()), post.Topic, "", post.Refusal, post.Time)
		})
		for _, post := range posts {
			matcher.markFound(replay.ID(post.ID.String()))
		}
		after = page.Next
		if err := visit(posts); err != nil || after == (boxes.PostID{}) {
			return matcher.unmatched(), err
		}
	}
}
