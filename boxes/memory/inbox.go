package memory

import (
	"bytes"
	"context"
	"slices"

	"github.com/reprise/reprise/boxes"
)

func (s *service) Claim(ctx context.Context, rows []boxes.InboxRow) (found []boxes.InboxRow, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for _, row := range rows {
		if stored, ok := s.entries.get(row.Key); ok {
			found = append(found, cloneEntry(stored))
		} else {
			s.entries.put(row.Key, cloneEntry(row), row.Expires)
		}
	}
	return found, nil
}

func (s *service) Commit(ctx context.Context, changes []boxes.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if slices.ContainsFunc(changes, s.conflicts) {
		return boxes.ErrConflict
	}
	for _, change := range changes {
		if work, ok := change.Work.(*staged); ok {
			if err := work.run(); err != nil {
				return err
			}
		}
		if entry := change.Entry; entry != nil {
			s.entries.put(entry.Key, cloneEntry(*entry), entry.Expires)
		}
		for _, post := range change.Posts {
			s.putPost(clonePost(post))
			s.caused.add(post.Causation, post.ID)
		}
	}
	return nil
}

func (s *service) conflicts(change boxes.Change) bool {
	if change.Entry != nil {
		stored, ok := s.entries.get(change.Entry.Key)
		return !ok || stored.Token != change.Expect
	}
	return slices.ContainsFunc(change.Posts, func(post boxes.OutboxRow) bool {
		_, ok := s.posts.get(post.ID)
		return ok
	})
}

func (s *service) Entries(ctx context.Context, keys []boxes.EntryKey) (rows []boxes.InboxRow, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, key := range keys {
		if row, ok := s.entries.get(key); ok {
			rows = append(rows, cloneEntry(row))
		}
	}
	return rows, ctx.Err()
}

func (s *service) EntriesOf(ctx context.Context, message boxes.Digest, limit int) (rows []boxes.InboxRow, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for key := range s.entries.from(boxes.EntryKey{Message: message}) {
		if key.Message != message || len(rows) >= limit {
			break
		}
		row, _ := s.entries.get(key)
		rows = append(rows, cloneEntry(row))
	}
	return rows, ctx.Err()
}

func cloneEntry(row boxes.InboxRow) boxes.InboxRow {
	row.State = bytes.Clone(row.State)
	return row
}
