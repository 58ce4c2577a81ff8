package boxes

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Notes keeps values of one kind in the store, as JSON, under names of any text.
type Notes[T any] struct {
	Store *Store
	Kind  string
}

// Noted is a stored value, and the token that its next write must expect.
type Noted[T any] struct {
	Value T
	// Token is zero if nothing is stored.
	Token Token
}

func (n Notes[T]) key(name string) NoteKey { return NoteKey{n.Kind, DigestOf(name).String()} }

// Get reads one value.
func (n Notes[T]) Get(ctx context.Context, name string) (Noted[T], error) {
	note, err := n.Store.note(ctx, n.key(name))
	if err != nil || note.Token.IsZero() {
		return Noted[T]{}, err
	}
	return readNote[T](note)
}

// List reads all values.
func (n Notes[T]) List(ctx context.Context) ([]Noted[T], error) {
	notes, err := fetch(ctx, n.Store, "listing notes", func(ctx context.Context) ([]Note, error) {
		return n.Store.driver.Notes(ctx, n.Kind)
	})
	if err != nil {
		return nil, err
	}
	values := make([]Noted[T], len(notes))
	for i, note := range notes {
		if values[i], err = readNote[T](note); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Put stores value in place of the one with the token expect, or returns [ErrConflict].
// It is kept at least until expires; the zero time is for ever.
func (n Notes[T]) Put(ctx context.Context, name string, value T, expect Token, expires time.Time) (Token, error) {
	var text bytes.Buffer
	writer := json.NewEncoder(&text)
	writer.SetEscapeHTML(false) // so that JSON within the value keeps its size
	if err := writer.Encode(value); err != nil {
		return Token{}, err
	}
	data := text.Bytes()
	if len(data) > MaxNote {
		return Token{}, fmt.Errorf("a %s note has %d bytes, over the limit of %d", n.Kind, len(data), MaxNote)
	}
	note := Note{Key: n.key(name), Token: NewToken(), Expires: expires, Value: data}
	return note.Token, n.Store.putNote(ctx, note, expect)
}

// Delete removes the value if it still has the token expect.
func (n Notes[T]) Delete(ctx context.Context, name string, expect Token) error {
	_, err := fetch(ctx, n.Store, "deleting a note", func(ctx context.Context) (struct{}, error) {
		return struct{}{}, n.Store.driver.DeleteNote(ctx, n.key(name), expect)
	})
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}

func readNote[T any](note Note) (Noted[T], error) {
	noted := Noted[T]{Token: note.Token}
	if err := json.Unmarshal(note.Value, &noted.Value); err != nil {
		return noted, fmt.Errorf("the stored %s note %s is damaged: %w", note.Key.Kind, note.Key.Name, err)
	}
	return noted, nil
}

func (s *Store) note(ctx context.Context, key NoteKey) (Note, error) {
	return fetch(ctx, s, "reading a note", func(ctx context.Context) (Note, error) { return s.driver.Note(ctx, key) })
}

func (s *Store) putNote(ctx context.Context, note Note, expect Token) error {
	_, err := fetch(ctx, s, "writing a note", func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.driver.PutNote(ctx, note, expect)
	})
	if !errors.Is(err, ErrConflict) {
		return err
	}
	stored, err := s.note(ctx, note.Key)
	if err != nil || stored.Token == note.Token { // ours, from a try whose answer was lost
		return err
	}
	return ErrConflict
}
