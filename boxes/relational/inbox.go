package relational

import (
	"context"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/relational/internal/cells"
)

// Claim takes one statement when every key is new.
func (d *Driver) Claim(ctx context.Context, rows []boxes.InboxRow) ([]boxes.InboxRow, error) {
	inbox, _, err := d.schema.Boxes(ctx)
	if err != nil {
		return nil, err
	}
	batch, keys := inserting(inbox, make([]cells.Row, len(rows))), make([]boxes.EntryKey, len(rows))
	for i := range rows {
		batch.Rows[i], keys[i] = cells.Entry(inbox, d.config.Service, &rows[i]), rows[i].Key
	}
	for {
		created, err := d.writeAlone(ctx, d.writes, InsertAbsent, batch)
		if err != nil || created == len(rows) {
			return nil, err
		}
		// A row that is missing now expired after it stopped the insert.
		if found, err := d.Entries(ctx, keys); err != nil || len(found) == len(rows) {
			return found, err
		}
	}
}

// Entries reads rows by key.
func (d *Driver) Entries(ctx context.Context, keys []boxes.EntryKey) ([]boxes.InboxRow, error) {
	inbox, _, err := d.schema.Boxes(ctx)
	if err != nil {
		return nil, err
	}
	return lookup(ctx, d, d.reads, inbox, cells.Keys(d.config.Service, keys, cells.EntryKey), cells.ToEntry(inbox))
}

// EntriesOf lists a message's rows.
func (d *Driver) EntriesOf(ctx context.Context, message boxes.Digest, limit int) ([]boxes.InboxRow, error) {
	inbox, _, err := d.schema.Boxes(ctx)
	if err != nil {
		return nil, err
	}
	listing := Listing{Table: inbox.Name, Columns: stored(inbox), Where: "message = ?", OrderBy: "handler", Limit: limit}
	return list(ctx, d, d.reads, listing, cells.ToEntry(inbox), message[:])
}
