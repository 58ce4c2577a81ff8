package boxes

import (
	"context"
	"errors"
	"fmt"
)

// Format is the version of the rows and notes that this program writes.
const Format = 1

// ErrNewerFormat means that a later version of Reprise has written to the store.
var ErrNewerFormat = errors.New("the store's format is newer than this program")

var formatKey = NoteKey{Kind: "format", Name: "version"}

// Plan lists what the store lacks.
func (s *Store) Plan(ctx context.Context) ([]Step, error) {
	steps, err := s.driver.Plan(ctx)
	if err != nil {
		return nil, fmt.Errorf("inspecting the store: %w", err)
	}
	return steps, nil
}

// Prepare creates what is wholly absent, and records the format. It alters nothing
// that exists, and fails only if the store cannot be used as it then is.
func (s *Store) Prepare(ctx context.Context) error {
	steps, err := s.Plan(ctx)
	if err != nil {
		return err
	}
	for _, step := range steps {
		switch {
		case step.Fresh:
			err := step.Apply(ctx)
			if err != nil && step.Required {
				return fmt.Errorf("creating %s: %w; run `reprise provision` as a user who may", step.What, err)
			}
			if err != nil {
				s.log.Warn("could not create part of the store", "what", step.What, "error", err)
			}
		case step.Required:
			return fmt.Errorf("the store lacks %s: run `reprise provision`", step.What)
		}
	}
	return s.recordFormat(ctx)
}

// CheckFormat returns [ErrNewerFormat] if this program cannot read the store.
func (s *Store) CheckFormat(ctx context.Context) error {
	_, err := s.readFormat(ctx)
	return err
}

func (s *Store) readFormat(ctx context.Context) (recorded bool, err error) {
	note, err := s.driver.Note(ctx, formatKey)
	if err != nil {
		return false, fmt.Errorf("reading the store's format: %w", err)
	}
	if note.Token.IsZero() {
		return false, nil
	}
	var format int
	if _, err := fmt.Sscan(string(note.Value), &format); err != nil || format > Format {
		return true, fmt.Errorf("%w: it has %.20q, and this program reads up to %d; upgrade Reprise", ErrNewerFormat, note.Value, Format)
	}
	return true, nil
}

func (s *Store) recordFormat(ctx context.Context) error {
	if recorded, err := s.readFormat(ctx); recorded || err != nil {
		return err
	}
	err := s.putNote(ctx, Note{Key: formatKey, Token: NewToken(), Value: fmt.Append(nil, Format)}, Token{})
	if errors.Is(err, ErrConflict) {
		return s.CheckFormat(ctx)
	}
	return err
}
