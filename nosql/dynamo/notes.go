package dynamo

import (
	"context"
	"math"

	"github.com/reprise/reprise/boxes"
)

func (d *driver) noteKey(key boxes.NoteKey) item {
	return item{attrPK: text(d.scope + key.Kind), attrSK: text(key.Name)}
}

func (d *driver) readNote(r *reader) boxes.Note {
	note := boxes.Note{
		Key:     boxes.NoteKey{Kind: r.text(attrPK)[len(d.scope):], Name: r.text(attrSK)},
		Expires: r.expires(),
		Value:   r.bytes(attrValue),
	}
	r.hex(attrToken, note.Token[:])
	return note
}

func (d *driver) Note(ctx context.Context, key boxes.NoteKey) (boxes.Note, error) {
	items, err := d.get(ctx, d.notes, []item{d.noteKey(key)})
	if err != nil {
		return boxes.Note{}, err
	}
	notes, err := decode(items, d.readNote)
	if len(notes) == 0 {
		return boxes.Note{}, err
	}
	return notes[0], nil
}

func (d *driver) Notes(ctx context.Context, kind string) ([]boxes.Note, error) {
	items, err := d.partition(ctx, d.notes, d.scope+kind, math.MaxInt)
	if err != nil {
		return nil, err
	}
	return decode(items, d.readNote)
}

func (d *driver) PutNote(ctx context.Context, note boxes.Note, expect boxes.Token) error {
	it := d.noteKey(note.Key)
	it[attrToken], it[attrValue] = text(note.Token.String()), binary(note.Value)
	it.setExpires(note.Expires)
	when := absent
	if !expect.IsZero() {
		when = hasToken(expect)
	}
	return d.writeOne(ctx, d.notes.put(it, when))
}

func (d *driver) DeleteNote(ctx context.Context, key boxes.NoteKey, expect boxes.Token) error {
	return d.writeOne(ctx, d.notes.delete(d.noteKey(key), hasToken(expect)))
}
