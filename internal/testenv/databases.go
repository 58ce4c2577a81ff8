package testenv

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/testenv/servers"
)

// Postgres returns the URL of an empty database, which is dropped when the test ends.
func Postgres(t testing.TB) string {
	t.Helper()
	return sqlDatabase(t, locate(t, servers.SharedPostgres), " WITH (FORCE)")
}

// MySQL returns the URL of an empty database, which is dropped when the test ends.
func MySQL(t testing.TB) string {
	t.Helper()
	return sqlDatabase(t, locate(t, servers.SharedMySQL), "")
}

func sqlDatabase(t testing.TB, server, dropOptions string) string {
	t.Helper()
	name := Name("test")
	require.NoError(t, execSQL(server, "CREATE DATABASE "+name), "create a database")
	t.Cleanup(func() {
		assert.NoError(t, execSQL(server, "DROP DATABASE IF EXISTS "+name+dropOptions), "drop database %s", name)
	})
	return withDatabase(server, name)
}

func execSQL(server, statement string) error {
	db, err := servers.OpenSQL(server)
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := waitContext()
	defer cancel()
	_, err = db.ExecContext(ctx, statement)
	return err
}

// withDatabase replaces a URL's path. net/url refuses some lists of hosts.
func withDatabase(server, name string) string {
	base, query, hasQuery := strings.Cut(server, "?")
	scheme, rest, _ := strings.Cut(base, "://")
	hosts, _, _ := strings.Cut(rest, "/")
	url := scheme + "://" + hosts + "/" + name
	if hasQuery {
		url += "?" + query
	}
	return url
}

// SQLite returns the URL of a file that does not exist yet.
func SQLite(t testing.TB) string { return "sqlite://" + filepath.Join(t.TempDir(), "store.db") }

// Stores lists the function that gives a URL for each store, by the store's name.
func Stores() map[string]func(testing.TB) string {
	return map[string]func(testing.TB) string{
		"MongoDB": Mongo, "DynamoDB": Dynamo, "Firestore": Firestore,
		"PostgreSQL": Postgres, "MySQL": MySQL, "SQLite": SQLite, "Spanner": Spanner,
	}
}
