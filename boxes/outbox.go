package boxes

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"
)

// Posts reads posts by key, in the order of ids, which must be distinct. It leaves out the absent.
func (s *Store) Posts(ctx context.Context, ids []PostID) ([]Post, error) {
	posts := make([]Post, 0, len(ids))
	for batch := range slices.Chunk(ids, MaxBatch) {
		rows, err := persist(ctx, s, "reading posts", s.postReads, batch...)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if row == nil {
				continue
			}
			post, err := readPost(row)
			if err != nil {
				return nil, fmt.Errorf("post %s: %w", row.ID, err)
			}
			posts = append(posts, post)
		}
	}
	return posts, nil
}

func (s *Store) readPostBatch(ctx context.Context, ids []PostID) ([]*OutboxRow, error) {
	rows, err := s.driver.Posts(ctx, ids)
	return align(ids, rows, func(row *OutboxRow) PostID { return row.ID }), err
}

// Pager reads many posts a few megabytes at a time, whatever their size.
type Pager struct {
	Store *Store
	size  int
}

// Next reads the first of ids, and returns the ids that it has yet to read.
func (p *Pager) Next(ctx context.Context, ids []PostID) (posts []Post, rest []PostID, err error) {
	const firstPage = 16
	size := min(max(p.size, firstPage), len(ids))
	if posts, err = p.Store.Posts(ctx, ids[:size]); err != nil {
		return nil, ids, err
	}
	largest := 1
	for i := range posts {
		largest = max(largest, posts[i].Record.Size())
	}
	p.size = min(maxBatchBytes/largest, 4*max(p.size, firstPage), MaxBatch)
	return posts, ids[size:], nil
}

// Listing yields ids in rising order, a page at a time, and ends after an error.
// It rests on an index, so it only suggests: read the posts to know.
type Listing = iter.Seq2[[]PostID, error]

// Queued lists the posts in a queue.
func (s *Store) Queued(ctx context.Context, queue Queue, span Span) Listing {
	return s.list(ctx, span, func(ctx context.Context, span Span) ([]PostID, error) {
		return s.driver.Queued(ctx, queue, span, MaxBatch)
	})
}

// History lists the posts committed in a span.
func (s *Store) History(ctx context.Context, span Span) Listing {
	return s.list(ctx, span, func(ctx context.Context, span Span) ([]PostID, error) {
		return s.driver.History(ctx, span, MaxBatch)
	})
}

func (s *Store) list(ctx context.Context, span Span, page func(context.Context, Span) ([]PostID, error)) Listing {
	return func(yield func([]PostID, error) bool) {
		for span := span; span.After.Compare(span.Before) < 0; {
			ids, err := fetch(ctx, s, "listing posts", func(ctx context.Context) ([]PostID, error) { return page(ctx, span) })
			if err == nil && len(ids) == 0 {
				return
			}
			last := len(ids) < MaxBatch
			if !last {
				span.After = ids[len(ids)-1]
			}
			if !yield(ids, err) || last || err != nil {
				return
			}
		}
	}
}

// revise applies edit to each post, and stores those that it changes. After a conflict it
// reads them again and edits afresh, so edit must leave alone a post that already has its
// effect, and must replace slices, not write into them. Posts deleted meanwhile drop out.
func (s *Store) revise(ctx context.Context, posts []Post, edit func(*Post) (changed bool)) error {
	for batch := range slices.Chunk(posts, MaxBatch) {
		if err := s.reviseBatch(ctx, batch, edit); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) reviseBatch(ctx context.Context, posts []Post, edit func(*Post) bool) error {
	backoff := outageBackoff()
	for try := 0; ; try++ {
		var updates []Update
		now := time.Now()
		for _, post := range posts {
			if edit(&post) {
				updates = append(updates, Update{post.ID, s.progress(&post, now)})
			}
		}
		if updates == nil {
			return nil
		}
		_, err := persist(ctx, s, "updating posts", s.updates, updates...)
		if !errors.Is(err, ErrConflict) {
			return err
		}
		if try > 0 {
			if err := backoff.Wait(ctx); err != nil {
				return err
			}
		}
		if posts, err = s.Posts(ctx, idsOf(posts)); err != nil {
			return err
		}
	}
}

func (s *Store) updateBatch(ctx context.Context, updates []Update) ([]struct{}, error) {
	return make([]struct{}, len(updates)), s.driver.Update(ctx, updates)
}

// Unsent returns the posts of a done entry that were never sent, for its record's redelivery to send.
func (s *Store) Unsent(ctx context.Context, entry *Entry) ([]Post, error) {
	posts, err := s.Posts(ctx, entry.Posts)
	return slices.DeleteFunc(posts, func(post Post) bool { return post.Sent() || post.Parked() }), err
}

// Adopt leaves the first send of posts to the sweeper.
func (s *Store) Adopt(ctx context.Context, posts []Post) error {
	err := s.revise(ctx, posts, func(post *Post) bool {
		changed := !post.Sent() && !post.Adopted
		post.Adopted = true
		return changed
	})
	s.wake(idsOf(posts))
	return err
}

// Unpark hands parked posts to the sweeper for another try.
func (s *Store) Unpark(ctx context.Context, posts []Post) error {
	// A post that the broker has refused again in the meantime stays parked.
	versions := make(map[PostID]int64, len(posts))
	for i := range posts {
		versions[posts[i].ID] = posts[i].version
	}
	err := s.revise(ctx, posts, func(post *Post) bool {
		changed := post.Parked() && post.version <= versions[post.ID]+1
		post.Refusal, post.Adopted = "", true
		return changed
	})
	s.wake(idsOf(posts))
	return err
}

func (s *Store) wake(ids []PostID) {
	if s.options.Wake != nil && len(ids) > 0 {
		s.options.Wake(ids)
	}
}
