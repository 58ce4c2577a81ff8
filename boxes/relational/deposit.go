package relational

import (
	"context"
	"database/sql"
	"errors"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/message"
)

// Deposit writes messages to the outbox in the caller's own transaction, which
// must be on the store's database. The sweeper sends them if that commits. After
// an error, roll it back.
func Deposit(ctx context.Context, store *boxes.Store, tx *sql.Tx, drafts ...message.Draft) ([]boxes.PostID, error) {
	if tx == nil {
		return nil, errors.New("relational.Deposit needs a transaction: without one, use the store's Deposit")
	}
	return DepositThrough(ctx, store, drafts, func(dialect Dialect, batch Batch) error {
		_, err := dialect.Write(ctx, tx, Insert, batch)
		return err
	})
}

// DepositThrough is for dialects whose client has transactions of its own kind.
// It calls insert with each batch of the drafts' rows.
func DepositThrough(ctx context.Context, store *boxes.Store, drafts []message.Draft, insert func(Dialect, Batch) error) ([]boxes.PostID, error) {
	d, err := boxes.DriverOf[*Driver](store)
	if err != nil {
		return nil, err
	}
	_, outbox, err := d.schema.Boxes(ctx)
	if err != nil {
		return nil, err
	}
	return store.DepositWith(ctx, drafts, func(posts []boxes.OutboxRow) error {
		for piece := range d.pieces(inserting(outbox, d.newPosts(outbox, nil, posts))) {
			if err := insert(d.config.Dialect, piece); err != nil {
				return err
			}
		}
		return nil
	})
}
