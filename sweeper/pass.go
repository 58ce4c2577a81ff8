package sweeper

import (
	"context"
	"slices"
	"time"

	"github.com/reprise/reprise/boxes"
)

// pass is one walk through the due posts, oldest first.
type pass struct {
	*Sweeper
	couriers *couriers
	// held are the topics that this pass must leave alone, since older posts for them are still under way.
	held map[string]bool
	// absent are the woken ids that have not been found.
	absent map[boxes.PostID]time.Time
}

func (p *pass) run(ctx context.Context) error {
	var hints []boxes.PostID
	hints, p.absent = p.takeHints()
	defer p.expect(p.absent)
	p.held = p.couriers.stuckTopics()
	for page, err := range p.Store.Read(ctx, p.candidates(ctx, hints)) {
		if err == nil {
			err = p.send(ctx, page.Posts)
		}
		// A freed topic's courier has asked for a new pass, which goes back for its older posts.
		if err != nil || p.couriers.anyFreed(p.held) {
			return err
		}
	}
	return nil
}

// candidates merges the woken ids into those that the index lists.
func (p *pass) candidates(ctx context.Context, hints []boxes.PostID) boxes.Listing {
	// A deposit made during the pass could follow one that committed behind the cursor. So the
	// pass ends at what existed when it began, and leaves the rest to the next.
	horizon := slices.MaxFunc(append(slices.Clip(hints), boxes.PostIDAt(time.Now())), boxes.PostID.Compare)
	return func(yield func([]boxes.PostID, error) bool) {
		offer := func(ids []boxes.PostID) bool {
			return yield(slices.DeleteFunc(boxes.Sorted(ids), p.couriers.isWaiting), nil)
		}
		for listed, err := range p.Store.Queued(ctx, boxes.Due, boxes.Always()) {
			if err != nil {
				yield(nil, err)
				return
			}
			ids, later := splitAfter(listed, horizon)
			var hinted []boxes.PostID
			hinted, hints = splitAfter(hints, listed[len(listed)-1])
			if len(later) > 0 {
				p.Wake(later)
			}
			if !offer(slices.Concat(ids, hinted)) || len(later) > 0 {
				return
			}
		}
		offer(hints)
	}
}

// splitAfter cuts sorted ids into those up to last, and those above it.
func splitAfter(ids []boxes.PostID, last boxes.PostID) (upTo, above []boxes.PostID) {
	cut, found := slices.BinarySearchFunc(ids, last, boxes.PostID.Compare)
	if found {
		cut++
	}
	return ids[:cut], ids[cut:]
}

func (p *pass) send(ctx context.Context, posts []boxes.Post) error {
	posts, err := p.Store.WithEarlier(ctx, posts)
	if err != nil {
		return err
	}
	byTopic := make(map[string][]boxes.Post)
	for _, post := range posts {
		delete(p.absent, post.ID)
		switch topic := post.Record.Topic; {
		case post.Queue() != boxes.Due:
		case p.held[topic]:
			p.couriers.wait(post.ID, topic)
		default:
			byTopic[topic] = append(byTopic[topic], post)
		}
	}
	for _, topic := range p.couriers.dispatch(ctx, byTopic) {
		p.held[topic] = true
	}
	return nil
}
