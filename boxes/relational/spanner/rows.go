package spanner

import (
	"context"
	"slices"

	client "cloud.google.com/go/spanner"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/relational/internal/cells"
	"github.com/reprise/reprise/boxes/relational/schema"
)

// transact runs body in a transaction, and again whenever Spanner aborts that.
func (d *Driver) transact(ctx context.Context, body func(context.Context, *client.ReadWriteTransaction) error) error {
	_, err := d.client.ReadWriteTransaction(ctx, body)
	return err
}

// mutate makes a mutation of a whole row.
func mutate(verb func(string, []string, []any) *client.Mutation, table schema.Table, row cells.Row) *client.Mutation {
	return verb(table.Name, shardedNames(table.Columns()), sharded(row))
}

// Claim creates the rows that its transaction does not find.
func (d *Driver) Claim(ctx context.Context, rows []boxes.InboxRow) (found []boxes.InboxRow, err error) {
	inbox, _, err := d.schema.Boxes(ctx)
	if err != nil {
		return nil, err
	}
	keys := make([]boxes.EntryKey, len(rows))
	for i, row := range rows {
		keys[i] = row.Key
	}
	err = d.transact(ctx, func(ctx context.Context, tx *client.ReadWriteTransaction) (err error) {
		if found, err = d.entries(ctx, tx, inbox, keys); err != nil {
			return err
		}
		taken := tokensOf(found)
		var created []*client.Mutation
		for i := range rows {
			if _, ok := taken[rows[i].Key]; !ok {
				created = append(created, mutate(client.Insert, inbox, cells.Entry(inbox, d.service, &rows[i])))
			}
		}
		return tx.BufferWrite(created)
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

func tokensOf(rows []boxes.InboxRow) map[boxes.EntryKey]boxes.Token {
	tokens := make(map[boxes.EntryKey]boxes.Token, len(rows))
	for _, row := range rows {
		tokens[row.Key] = row.Token
	}
	return tokens
}

// Entries reads rows by key.
func (d *Driver) Entries(ctx context.Context, keys []boxes.EntryKey) ([]boxes.InboxRow, error) {
	inbox, _, err := d.schema.Boxes(ctx)
	if err != nil {
		return nil, err
	}
	return d.entries(ctx, d.client.Single(), inbox, keys)
}

func (d *Driver) entries(ctx context.Context, from reader, inbox schema.Table, keys []boxes.EntryKey) ([]boxes.InboxRow, error) {
	return lookup(ctx, from, inbox, cells.Keys(d.service, keys, cells.EntryKey), cells.ToEntry(inbox))
}

// EntriesOf lists a message's rows.
func (d *Driver) EntriesOf(ctx context.Context, message boxes.Digest, limit int) ([]boxes.InboxRow, error) {
	inbox, _, err := d.schema.Boxes(ctx)
	if err != nil {
		return nil, err
	}
	prefix := client.Key(sharded(cells.Row{d.service, message[:]})).AsPrefix()
	rows := d.client.Single().ReadWithOptions(ctx, inbox.Name, prefix, stored(inbox), &client.ReadOptions{Limit: limit})
	return collect(rows, cells.ToEntry(inbox))
}

// Posts reads rows by key.
func (d *Driver) Posts(ctx context.Context, ids []boxes.PostID) ([]boxes.OutboxRow, error) {
	_, outbox, err := d.schema.Boxes(ctx)
	if err != nil {
		return nil, err
	}
	return lookup(ctx, d.client.Single(), outbox, cells.Keys(d.service, ids, cells.PostKey), cells.ToPost(outbox))
}

// Update applies all updates or none.
func (d *Driver) Update(ctx context.Context, updates []boxes.Update) error {
	columns := shardedNames(slices.Concat(schema.Outbox.Key, schema.Progress))
	ids, mutations := make([]boxes.PostID, len(updates)), make([]*client.Mutation, len(updates))
	for i, update := range updates {
		row := cells.AppendProgress(cells.PostKey(d.service, update.ID), update.Progress)
		ids[i], mutations[i] = update.ID, client.Update(schema.Outbox.Name, columns, sharded(row))
	}
	return d.transact(ctx, func(ctx context.Context, tx *client.ReadWriteTransaction) error {
		versions, err := d.versions(ctx, tx, ids)
		if err != nil {
			return err
		}
		for _, update := range updates {
			if version, ok := versions[update.ID]; !ok || version != update.Version-1 {
				return boxes.ErrConflict
			}
		}
		return tx.BufferWrite(mutations)
	})
}

// versions reads posts without their records.
func (d *Driver) versions(ctx context.Context, from reader, ids []boxes.PostID) (map[boxes.PostID]int64, error) {
	versions := make(map[boxes.PostID]int64, len(ids))
	keys := keySet(cells.Keys(d.service, ids, cells.PostKey))
	return versions, from.ReadWithOptions(ctx, schema.Outbox.Name, keys, []string{"id", schema.Version.Name}, nil).Do(func(row *client.Row) error {
		var version int64
		id, err := cells.ToID(func(id ...any) error { return row.Columns(append(id, &version)...) })
		versions[id] = version
		return err
	})
}
