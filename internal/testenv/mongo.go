package testenv

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/reprise/reprise/internal/testenv/servers"
)

// Mongo returns the URL of an empty database, on a replica set that accepts
// fail points. The database is dropped when the test ends.
func Mongo(t testing.TB) string {
	t.Helper()
	server, name := locate(t, servers.SharedMongo), Name("test")
	t.Cleanup(func() { assert.NoError(t, dropMongo(server, name), "drop database %s", name) })
	return withDatabase(server, name)
}

func dropMongo(server, name string) error {
	client, err := mongo.Connect(options.Client().ApplyURI(server))
	if err != nil {
		return err
	}
	// This outlasts a transaction that abortTransactions missed, which the server ends within a minute and a half.
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	defer func() { _ = client.Disconnect(ctx) }()
	if err := abortTransactions(ctx, client.Database("admin"), name); err != nil {
		return fmt.Errorf("abort open transactions: %w", err)
	}
	return client.Database(name).Drop(ctx)
}

var lockHoldersSession = regexp.MustCompile(`lsid: ([0-9a-f-]{36})`)

// abortTransactions ends those that killed workers left open in a database, since they block its drop.
// Only its locks say which database an idle transaction has used.
func abortTransactions(ctx context.Context, admin *mongo.Database, database string) error {
	var locks struct {
		LockInfo []struct {
			ResourceID string
			Granted    []struct{ DebugInfo string }
		}
	}
	if err := admin.RunCommand(ctx, bson.M{"lockInfo": 1}).Decode(&locks); err != nil {
		return err
	}
	var sessions []bson.M
	for _, lock := range locks.LockInfo {
		if !strings.Contains(lock.ResourceID, database) {
			continue
		}
		for _, holder := range lock.Granted {
			if match := lockHoldersSession.FindStringSubmatch(holder.DebugInfo); match != nil {
				id := uuid.MustParse(match[1])
				sessions = append(sessions, bson.M{"id": bson.Binary{Subtype: bson.TypeBinaryUUID, Data: id[:]}})
			}
		}
	}
	if len(sessions) == 0 { // an empty list would end every session
		return nil
	}
	return admin.RunCommand(ctx, bson.M{"killSessions": sessions}).Err()
}
