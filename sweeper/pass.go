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
	pager    boxes.Pager
	// held are the topics that this pass must leave alone, since older posts for them are still under way.
	held map[string]bool
	// absent are the woken ids that have not been found.
	absent map[boxes.PostID]time.Time
}

func (p *pass) run(ctx context.Context) error {
	var hints []boxes.PostID
	hints, p.absent = p.takeHints()
	defer p.expect(p.absent)
	p.pager, p.held = boxes.Pager{Store: p.Store}, p.couriers.stuckTopics()

	// A deposit made during the pass could follow one that committed behind the cursor. So the
	// pass ends at what existed when it began, and leaves the rest to the next.
	horizon := boxes.PostIDAt(time.Now())
	if len(hints) > 0 {
		horizon = slices.MaxFunc([]boxes.PostID{horizon, hints[len(hints)-1]}, boxes.PostID.Compare)
	}
	for listed, err := range p.Store.Queued(ctx, boxes.Due, boxes.Always()) {
		if err != nil {
			return err
		}
		ids, later := splitAfter(listed, horizon)
		var hinted []boxes.PostID
		hinted, hints = splitAfter(hints, listed[len(listed)-1])
		ids = slices.Concat(ids, hinted)
		slices.SortFunc(ids, boxes.PostID.Compare)
		if err := p.send(ctx, slices.Compact(ids)); err != nil {
			return err
		}
		if len(later) > 0 {
			p.Wake(later)
			return nil
		}
		if p.couriers.anyFreed(p.held) {
			return nil // its courier has asked for a new pass, which goes back for that topic's older posts
		}
	}
	return p.send(ctx, hints)
}

// splitAfter cuts sorted ids into those up to last, and those above it.
func splitAfter(ids []boxes.PostID, last boxes.PostID) (upTo, above []boxes.PostID) {
	cut, found := slices.BinarySearchFunc(ids, last, boxes.PostID.Compare)
	if found {
		cut++
	}
	return ids[:cut], ids[cut:]
}

func (p *pass) send(ctx context.Context, ids []boxes.PostID) error {
	for ids = slices.DeleteFunc(ids, p.couriers.isWaiting); len(ids) > 0; {
		posts, rest, err := p.pager.Next(ctx, ids)
		if err == nil {
			posts, err = p.Store.WithEarlier(ctx, posts)
		}
		if err != nil {
			return err
		}
		ids = rest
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
	}
	return nil
}
