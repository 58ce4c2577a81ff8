package sweeper

import (
	"context"
	"time"

	"github.com/reprise/reprise/boxes"
)

// orphanage takes over the posts that a lost worker committed and no redelivery has sent.
type orphanage struct {
	*Sweeper
	lastLook time.Time
	// goneSince is when, by this process's clock, each owner of unsent posts was first found gone.
	goneSince map[boxes.Token]time.Time
}

func (o *orphanage) adopt(ctx context.Context) error {
	step := o.OrphanGrace / 4
	if time.Since(o.lastLook) < step {
		return nil
	}
	o.lastLook = time.Now()
	stillGone := make(map[boxes.Token]time.Time)
	// The span only spares reading what is in flight. The grace rests on no other machine's clock.
	lingering := boxes.Span{Before: boxes.PostIDAt(o.lastLook.Add(-step))}
	for page, err := range o.Store.Read(ctx, o.Store.Queued(ctx, boxes.Sending, lingering)) {
		if err == nil {
			err = o.adoptAmong(ctx, page.Posts, stillGone)
		}
		if err != nil {
			return err
		}
	}
	o.goneSince = stillGone
	return nil
}

func (o *orphanage) adoptAmong(ctx context.Context, posts []boxes.Post, stillGone map[boxes.Token]time.Time) error {
	var orphans []boxes.Post
	for _, post := range posts {
		if post.Queue() != boxes.Sending {
			continue
		}
		alive, err := o.Store.Alive(ctx, post.Owner())
		if err != nil {
			return err
		}
		if alive {
			continue
		}
		since, known := o.goneSince[post.Owner()]
		if !known {
			since = o.lastLook
		}
		if stillGone[post.Owner()] = since; o.lastLook.Sub(since) >= o.OrphanGrace {
			orphans = append(orphans, post)
		}
	}
	if orphans == nil {
		return nil
	}
	o.Logger.Warn("sending a lost worker's posts, which no redelivery has sent", "posts", len(orphans))
	return o.Store.Adopt(ctx, orphans)
}
