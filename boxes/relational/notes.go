package relational

import (
	"context"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/relational/internal/cells"
	"github.com/reprise/reprise/boxes/relational/schema"
)

// Note reads by key.
func (d *Driver) Note(ctx context.Context, key boxes.NoteKey) (boxes.Note, error) {
	notes, err := lookup(ctx, d, d.noteReads, schema.Notes, []cells.Row{cells.NoteKey(d.config.Service, key)}, cells.ToNote)
	if err != nil || len(notes) == 0 {
		return boxes.Note{}, err
	}
	return notes[0], nil
}

// Notes lists all notes of a kind.
func (d *Driver) Notes(ctx context.Context, kind string) ([]boxes.Note, error) {
	listing := Listing{Table: schema.Notes.Name, Columns: stored(schema.Notes), Where: "kind = ?"}
	return list(ctx, d, d.noteReads, listing, cells.ToNote, kind)
}

// PutNote stores a note if the stored token is expect.
func (d *Driver) PutNote(ctx context.Context, note boxes.Note, expect boxes.Token) error {
	row := cells.Note(d.config.Service, note)
	if expect.IsZero() {
		return d.swap(ctx, d.noteWrites, InsertAbsent, inserting(schema.Notes, []cells.Row{row}))
	}
	rows := []cells.Row{guarded(schema.Notes, row, expect)}
	return d.swap(ctx, d.noteWrites, Update, matching(schema.Notes, schema.Token, schema.Notes.Values, rows))
}

// DeleteNote deletes a note if its token is expect.
func (d *Driver) DeleteNote(ctx context.Context, key boxes.NoteKey, expect boxes.Token) error {
	rows := []cells.Row{guarded(schema.Notes, cells.NoteKey(d.config.Service, key), expect)}
	return d.swap(ctx, d.noteWrites, Delete, matching(schema.Notes, schema.Token, nil, rows))
}
