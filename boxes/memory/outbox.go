package memory

import (
	"bytes"
	"context"
	"iter"

	"github.com/reprise/reprise/boxes"
)

func (s *service) Posts(ctx context.Context, ids []boxes.PostID) (rows []boxes.OutboxRow, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, id := range ids {
		if row, ok := s.posts.get(id); ok {
			rows = append(rows, clonePost(row))
		}
	}
	return rows, ctx.Err()
}

func (s *service) Update(ctx context.Context, updates []boxes.Update) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, update := range updates {
		row, ok := s.posts.get(update.ID)
		if !ok || row.Version != update.Version-1 {
			err = boxes.ErrConflict
			continue
		}
		s.queued.remove(row.Queue, row.ID)
		row.Progress = update.Progress
		row.State = bytes.Clone(row.State)
		s.putPost(row)
	}
	return err
}

func (s *service) putPost(row boxes.OutboxRow) {
	s.posts.put(row.ID, row, row.Expires)
	s.queued.add(row.Queue, row.ID)
}

func (s *service) Queued(ctx context.Context, queue boxes.Queue, span boxes.Span, limit int) ([]boxes.PostID, error) {
	return s.list(s.queued.from(queue, span.After), span, limit), ctx.Err()
}

func (s *service) History(ctx context.Context, span boxes.Span, limit int) ([]boxes.PostID, error) {
	return s.list(s.posts.from(span.After), span, limit), ctx.Err()
}

func (s *service) Caused(ctx context.Context, causation boxes.Digest, span boxes.Span, limit int) ([]boxes.PostID, error) {
	return s.list(s.caused.from(causation, span.After), span, limit), ctx.Err()
}

// list takes the first ids in span from a rising sequence that starts at span.After.
func (s *service) list(rising iter.Seq[boxes.PostID], span boxes.Span, limit int) (ids []boxes.PostID) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for id := range rising {
		if id == span.After {
			continue
		}
		if !span.Contains(id) || len(ids) >= limit {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

func clonePost(row boxes.OutboxRow) boxes.OutboxRow {
	row.Record, row.State = bytes.Clone(row.Record), bytes.Clone(row.State)
	return row
}
