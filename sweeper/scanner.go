package sweeper

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/idrange"
)

// maxListed bounds the ids that one step of a scan holds.
const maxListed = 4 * boxes.MaxBatch

// scanner finds due posts, and puts each in its topic's queue. It waits only for the store.
// It reads a post once, and once more if the post is spilled and its queue comes to have room.
type scanner struct {
	*Sweeper
	queues  *queues
	senders sync.WaitGroup
	spills  spillIndex
	timers  timers

	lastPassEnd time.Time
	// scanned is the highest id that a pass has covered since the last error. Refills stop there.
	scanned boxes.PostID
	// leftOver is the highest id that the last pass listed and left for the next.
	leftOver boxes.PostID
	// absent holds the ids from wakes that are not in the store yet, and the time of each wake.
	absent map[boxes.PostID]time.Time
}

// pass queues the posts that wakes have named, and those that the index lists. It always lists from the oldest: a long
// transaction can commit a post anywhere in a backlog, and a later deposit of that key must not overtake it.
func (s *scanner) pass(ctx context.Context) error {
	maps.Copy(s.absent, s.takeWoken())
	if err := s.takeDueTimers(ctx); err != nil {
		return err
	}
	maps.DeleteFunc(s.absent, func(id boxes.PostID, _ time.Time) bool { return s.queues.recheckIfHeld(id) })
	hints := slices.SortedFunc(maps.Keys(s.absent), boxes.PostID.Compare)
	defer s.forgetAbsent()

	// A deposit made during the pass could overtake one of its key that committed behind the cursor. So the pass
	// stops at the newest id that existed when it began, and leaves the rest to the next pass.
	limit := slices.MaxFunc(append(slices.Clip(hints), s.leftOver, boxes.PostIDAt(time.Now())), boxes.PostID.Compare)
	s.leftOver = boxes.PostID{}
	for from := (boxes.PostID{}); from.Compare(limit) < 0; {
		covered, ids, later, err := s.listUpTo(ctx, from, limit)
		if err != nil {
			return err
		}
		if len(later) > 0 {
			s.leftOver = later[len(later)-1]
		}
		var hinted []boxes.PostID
		hinted, hints = splitAfter(hints, covered.last)
		if err := s.enqueue(ctx, covered, outbox.Sorted(slices.Concat(ids, hinted))); err != nil {
			return err
		}
		// A topic that is draining must not wait for the end of a long pass.
		s.scanned = idrange.Later(s.scanned, idrange.Earlier(covered.last, limit))
		if _, err := s.refill(ctx); err != nil {
			return err
		}
		from = covered.last
	}
	s.scanned, s.lastPassEnd = limit, time.Now()
	return nil
}

// forgetAbsent gives up on woken ids whose transactions have not committed in time.
func (s *scanner) forgetAbsent() {
	maps.DeleteFunc(s.absent, func(_ boxes.PostID, since time.Time) bool { return time.Since(since) >= maxCommitWait })
	if excess := len(s.absent) - maxWoken; excess > 0 {
		for _, oldest := range slices.SortedFunc(maps.Keys(s.absent), boxes.PostID.Compare)[:excess] {
			delete(s.absent, oldest)
		}
	}
}

// refill queues the next few hundred spilled posts of each queue that is running low, and reports whether
// there was such a queue. It goes no further than a pass has, for the same reason.
func (s *scanner) refill(ctx context.Context) (bool, error) {
	var reached boxes.PostID
	for _, point := range s.queues.refillPoints() {
		if point.Compare(reached) < 0 || point.Compare(s.scanned) >= 0 {
			continue
		}
		covered, ids, _, err := s.listUpTo(ctx, point, s.scanned)
		if err == nil {
			err = s.enqueue(ctx, covered, ids)
		}
		if err != nil {
			return false, err
		}
		reached = covered.last
	}
	return reached != boxes.PostID{}, nil
}

// listUpTo is list, but it returns the ids above limit separately, and asks for another pass if there are any.
func (s *scanner) listUpTo(ctx context.Context, from, limit boxes.PostID) (covered idRange, ids, later []boxes.PostID, err error) {
	covered, ids, err = s.list(ctx, from)
	if ids, later = splitAfter(ids, limit); len(later) > 0 {
		covered.last = limit
		signal(s.woken)
	}
	return covered, ids, later, err
}

// list returns the next due ids above from, and the range in which they are all the due ids. Unless it is the last,
// the range ends between two chunks of the spill index, since a checksum needs its whole chunk.
func (s *scanner) list(ctx context.Context, from boxes.PostID) (covered idRange, ids []boxes.PostID, err error) {
	for page, err := range s.due(ctx, from) {
		if err != nil {
			return covered, nil, err
		}
		if ids = append(ids, page...); len(page) < boxes.MaxBatch {
			break
		}
		last := ids[len(ids)-1]
		if whole, _ := splitAfter(ids, s.spills.boundary(last)); len(whole) > 0 {
			return idRange{from, s.spills.boundary(last)}, whole, nil
		}
		if len(ids) >= maxListed { // the chunk has grown so much that its checksum is useless
			return idRange{from, last}, ids, nil
		}
	}
	return idRange{from, endOfIDs}, ids, nil
}

// enqueue reads and queues the posts of ids, which are all the listed ids in covered and any from wakes.
func (s *scanner) enqueue(ctx context.Context, covered idRange, ids []boxes.PostID) error {
	var spilled []boxes.PostID
	reopened := s.queues.reopen(covered)
	if ids = s.queues.withoutHeld(ids); !reopened {
		spilled, ids = s.spills.split(covered, ids)
	}
	for _, id := range spilled {
		delete(s.absent, id)
	}
	// seen has the ids that need not be read as predecessors: they are due, or will be read by this loop.
	seen := make(map[boxes.PostID]bool, len(ids))
	for _, id := range slices.Concat(ids, spilled) {
		seen[id] = true
	}
	for page, err := range s.Store.Read(ctx, outbox.ListOf(ids, boxes.AllIDs())) {
		if err != nil {
			return err
		}
		// A post that is absent or not due now may be due by the time that its successor is read.
		for _, id := range page.IDs {
			delete(seen, id)
		}
		for i := range page.Posts {
			seen[page.Posts[i].ID] = s.Store.IsDue(&page.Posts[i])
		}
		byTopic, err := s.withPredecessors(ctx, page.Posts, seen)
		if err != nil {
			return err
		}
		for topic, entries := range byTopic {
			noRoom, start := s.queues.add(topic, entries)
			if spilled = append(spilled, noRoom...); start {
				s.senders.Go(func() { s.send(ctx, s.queues, topic) })
			}
		}
	}
	s.spills.replace(covered, spilled)
	return nil
}

// withPredecessors returns entries for the due posts, and for their due predecessors that are in no
// queue. Of the predecessors it keeps only the ids, since there may be many.
func (s *scanner) withPredecessors(ctx context.Context, posts []outbox.Post, seen map[boxes.PostID]bool) (map[string][]entry, error) {
	byTopic := make(map[string][]entry)
	var earlier []boxes.PostID
	visit := func(post outbox.Post, keep bool) {
		if delete(s.absent, post.ID); !s.Store.IsDue(&post) {
			return
		}
		next := entry{id: post.ID, size: post.Size()}
		if keep {
			next.post = &post
		}
		if byTopic[post.Record.Topic] = append(byTopic[post.Record.Topic], next); s.queues.isSpilled(&post) {
			return
		}
		for _, id := range post.Predecessors() {
			if !seen[id] {
				seen[id], earlier = true, append(earlier, id)
			}
		}
	}
	for _, post := range posts {
		visit(post, true)
	}
	for len(earlier) > 0 {
		ids := outbox.Sorted(s.queues.withoutHeld(earlier))
		earlier = nil
		for page, err := range s.Store.Read(ctx, outbox.ListOf(ids, boxes.AllIDs())) {
			if err != nil {
				return nil, err
			}
			for _, post := range page.Posts {
				visit(post, false)
			}
		}
	}
	return byTopic, nil
}
