package sweeper

import (
	"slices"
	"sync"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/outbox"
)

// limits bound the memory of the queues. Each topic may always have the per-topic amounts, and more while the totals allow.
type limits struct {
	postsPerTopic, posts int
	bytesPerTopic, bytes int
}

// More ids would gain nothing: a post that is not in memory is read again either way, and a refill does that while its topic is sending.
var defaultLimits = limits{postsPerTopic: 2 * boxes.MaxBatch, posts: 5000, bytesPerTopic: 256 << 10, bytes: 32 << 20}

// maxSendBytes bounds one batch, and what one topic keeps in memory.
const maxSendBytes = 4 << 20

// entry is a due post in its topic's queue.
type entry struct {
	id   boxes.PostID
	size int
	// post is nil if there was no room to keep it. It is then read again when it is sent.
	post *outbox.Post
}

// queue is one topic's due posts, the oldest first.
type queue struct {
	entries []entry
	// bytes counts the posts in memory: those that entries keep, and the batch that is being sent.
	bytes int
	// evictedBytes counts the posts that entries do not keep.
	evictedBytes int
	// spilledAfter is set while the topic has more due posts than its queue holds. Posts with higher ids stay in
	// the store, and the queue accepts none of them until a scan has resumed from this id.
	spilledAfter boxes.PostID
	hasSender    bool
}

func (q *queue) spilled() bool { return q.spilledAfter != boxes.PostID{} }

// queues connect the scanner, which alone adds to them, to the per-topic senders.
type queues struct {
	limits limits

	mu     sync.Mutex
	topics map[string]*queue
	// held has the ids that are queued or being sent. The value is true if a wake has named the id since, which may mean a new replay.
	held  map[boxes.PostID]bool
	bytes int
}

func newQueues(limits limits) *queues {
	return &queues{limits: limits, topics: make(map[string]*queue), held: make(map[boxes.PostID]bool)}
}

// withoutHeld removes, in place, the ids that are queued or being sent.
func (s *queues) withoutHeld(ids []boxes.PostID) []boxes.PostID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(ids, func(id boxes.PostID) bool { _, held := s.held[id]; return held })
}

// recheckIfHeld reports whether id is held, and if so marks it to be checked again after its send.
func (s *queues) recheckIfHeld(id boxes.PostID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, held := s.held[id]
	if held {
		s.held[id] = true
	}
	return held
}

// add queues a topic's entries, which must not be held. It returns the ids that had no room, which may
// include some queued before, and whether the caller must start the topic's sender.
func (s *queues) add(topic string, entries []entry) (spilled []boxes.PostID, start bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.topics[topic]
	if q == nil {
		q = new(queue)
		s.topics[topic] = q
	}
	for _, next := range entries {
		if q.spilled() && next.id.Compare(q.spilledAfter) > 0 {
			spilled = append(spilled, next.id)
			continue
		}
		at, _ := slices.BinarySearchFunc(q.entries, next.id, func(e entry, id boxes.PostID) int { return e.id.Compare(id) })
		// Leave room for the evicted posts, which may have to be sent first.
		if next.post != nil && s.fits(q, q.evictedBytes+next.size) {
			s.count(q, next.size)
		} else {
			next.post, q.evictedBytes = nil, q.evictedBytes+next.size
		}
		q.entries, s.held[next.id] = slices.Insert(q.entries, at, next), false
	}
	if keep := max(s.limits.postsPerTopic, len(q.entries)-(len(s.held)-s.limits.posts)); keep < len(q.entries) {
		for _, newest := range q.entries[keep:] {
			spilled = append(spilled, newest.id)
			s.forget(q, newest)
		}
		q.entries = slices.Delete(q.entries, keep, len(q.entries))
		q.spilledAfter = q.entries[keep-1].id
	}
	start, q.hasSender = !q.hasSender, true
	return spilled, start
}

// fits reports whether the topic may have that many more bytes in memory.
func (s *queues) fits(q *queue, bytes int) bool {
	return q.bytes+bytes <= s.limits.bytesPerTopic || q.bytes+bytes <= maxSendBytes && s.bytes+bytes <= s.limits.bytes
}

// count adds to the bytes that are in memory.
func (s *queues) count(q *queue, bytes int) { q.bytes, s.bytes = q.bytes+bytes, s.bytes+bytes }

func (s *queues) forget(q *queue, e entry) {
	if delete(s.held, e.id); e.post != nil {
		s.count(q, -e.size)
	} else {
		q.evictedBytes -= e.size
	}
}

// take removes a topic's next batch. If there is none, the calling sender must exit. low reports whether the queue needs a refill.
func (s *queues) take(topic string) (batch []entry, low bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.topics[topic]
	for _, next := range q.entries[:min(len(q.entries), boxes.MaxBatch)] {
		if next.post == nil {
			if batch != nil && !s.fits(q, next.size) { // a batch has at least one post, whatever its size
				break
			}
			s.count(q, next.size)
			q.evictedBytes -= next.size
		}
		batch = append(batch, next)
	}
	clear(q.entries[:len(batch)])
	q.entries, q.hasSender = q.entries[len(batch):], batch != nil
	if batch == nil && !q.spilled() {
		delete(s.topics, topic)
	}
	return batch, s.isLow(q)
}

func (s *queues) isLow(q *queue) bool {
	return q.spilled() && len(q.entries) <= s.limits.postsPerTopic/2
}

// finish releases a batch, and returns those of its ids that must be checked again.
func (s *queues) finish(topic string, batch []entry) (recheck []boxes.PostID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.topics[topic]
	for _, sent := range batch {
		if s.held[sent.id] {
			recheck = append(recheck, sent.id)
		}
		delete(s.held, sent.id)
		s.count(q, -sent.size)
	}
	return recheck
}

// refillPoints returns, in order, where the spilled posts begin of each queue that is running low.
func (s *queues) refillPoints() (points []boxes.PostID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, q := range s.topics {
		if s.isLow(q) {
			points = append(points, q.spilledAfter)
		}
	}
	return outbox.Sorted(points)
}

// reopen lets queues accept their spilled posts again, if they are running low and those posts begin in covered. It
// reports whether it reopened any. The caller must then read all due posts in covered.
func (s *queues) reopen(covered idRange) (reopened bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, q := range s.topics {
		if !s.isLow(q) || q.spilledAfter.Compare(covered.after) < 0 || q.spilledAfter.Compare(covered.last) >= 0 {
			continue
		}
		if q.spilledAfter, reopened = covered.last, true; covered.last == endOfIDs {
			if q.spilledAfter = (boxes.PostID{}); !q.hasSender {
				delete(s.topics, topic)
			}
		}
	}
	return reopened
}

// isSpilled reports whether the post would be left in the store.
func (s *queues) isSpilled(post *outbox.Post) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.topics[post.Record.Topic]
	return q != nil && q.spilled() && post.ID.Compare(q.spilledAfter) > 0
}
