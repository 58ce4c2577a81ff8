package memory

import (
	"bytes"
	"context"

	"github.com/reprise/reprise/boxes"
)

func (s *service) Note(ctx context.Context, key boxes.NoteKey) (boxes.Note, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	note, _ := s.notes.get(key)
	return cloneNote(note), ctx.Err()
}

func (s *service) Notes(ctx context.Context, kind string) (notes []boxes.Note, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for key := range s.notes.from(boxes.NoteKey{Kind: kind}) {
		if key.Kind != kind {
			break
		}
		note, _ := s.notes.get(key)
		notes = append(notes, cloneNote(note))
	}
	return notes, ctx.Err()
}

func (s *service) PutNote(ctx context.Context, note boxes.Note, expect boxes.Token) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if stored, _ := s.notes.get(note.Key); stored.Token != expect {
		return boxes.ErrConflict
	}
	s.notes.put(note.Key, cloneNote(note), note.Expires)
	return nil
}

func (s *service) DeleteNote(ctx context.Context, key boxes.NoteKey, expect boxes.Token) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if stored, ok := s.notes.get(key); !ok || stored.Token != expect {
		return boxes.ErrConflict
	}
	s.notes.remove(key)
	return nil
}

func cloneNote(note boxes.Note) boxes.Note {
	note.Value = bytes.Clone(note.Value)
	return note
}
