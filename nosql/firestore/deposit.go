package firestore

import (
	"context"

	sdk "cloud.google.com/go/firestore"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/message"
)

// Deposit adds drafts to the outbox inside tx, a transaction on the store's database.
// The sweeper sends them once tx commits. Call it after the transaction's reads.
// Firestore may run a transaction's function again, so keep the ids of the last run.
func Deposit(ctx context.Context, store *boxes.Store, tx *sdk.Transaction, drafts ...message.Draft) ([]boxes.PostID, error) {
	d, err := boxes.DriverOf[*driver](store)
	if err != nil {
		return nil, err
	}
	client, err := d.client()
	if err != nil {
		return nil, err
	}
	return store.DepositWith(ctx, drafts, func(rows []boxes.OutboxRow) error {
		for _, write := range d.putPosts(rows) {
			doc := write.GetUpdate()
			if err := tx.Create(client.DocFromFullPath(doc.GetName()), fields(doc.GetFields()).plain()); err != nil {
				return err
			}
		}
		return nil
	})
}
