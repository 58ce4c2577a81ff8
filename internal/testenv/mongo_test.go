package testenv

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
)

func TestOnlyTheTransactionsOfOneDatabaseAreAborted(t *testing.T) {
	t.Parallel()
	begin := func() (*mongo.Database, *mongo.Session) {
		url, err := connstring.Parse(Mongo(t))
		require.NoError(t, err)
		client, err := mongo.Connect(options.Client().ApplyURI(url.Original))
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, client.Disconnect(context.Background())) })
		db := client.Database(url.Database)
		require.NoError(t, db.CreateCollection(t.Context(), "orders"))
		session, err := client.StartSession()
		require.NoError(t, err)
		require.NoError(t, session.StartTransaction())
		_, err = db.Collection("orders").InsertOne(mongo.NewSessionContext(t.Context(), session), bson.M{})
		require.NoError(t, err)
		return db, session
	}
	db, inside := begin()
	_, outside := begin()

	require.NoError(t, abortTransactions(t.Context(), db.Client().Database("admin"), db.Name()))
	assert.ErrorContains(t, inside.CommitTransaction(t.Context()), "NoSuchTransaction")
	assert.NoError(t, outside.CommitTransaction(t.Context()))
}
