package boxes

import (
	"context"
	"iter"
	"slices"
)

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

// ListOf lists those of ids, which must be [Sorted], that lie in span.
func ListOf(ids []PostID, span Span) Listing {
	return func(yield func([]PostID, error) bool) {
		if within := slices.DeleteFunc(slices.Clone(ids), func(id PostID) bool { return !span.Contains(id) }); len(within) > 0 {
			yield(within, nil)
		}
	}
}

// Sorted puts ids in rising order, in place, and drops repeats.
func Sorted(ids []PostID) []PostID {
	slices.SortFunc(ids, PostID.Compare)
	return slices.Compact(ids)
}

// Page is some of a listing's ids, and the posts among them that are stored.
type Page struct {
	IDs   []PostID
	Posts []Post
}

// Read yields a listing's posts a few megabytes at a time, whatever their size, and ends after an error.
func (s *Store) Read(ctx context.Context, listing Listing) iter.Seq2[Page, error] {
	const firstPage = 32
	return func(yield func(Page, error) bool) {
		size := firstPage
		for ids, err := range listing {
			for err == nil && len(ids) > 0 {
				page := Page{IDs: ids[:min(size, len(ids))]}
				if page.Posts, err = s.Posts(ctx, page.IDs); err != nil {
					break
				}
				ids, size = ids[len(page.IDs):], min(4*size, pageSizeFor(page.Posts))
				if !yield(page, nil) {
					return
				}
			}
			if err != nil {
				yield(Page{}, err)
				return
			}
		}
	}
}

func pageSizeFor(posts []Post) int {
	largest := 1
	for i := range posts {
		largest = max(largest, posts[i].Record.Size())
	}
	return min(maxBatchBytes/largest+1, MaxBatch)
}
