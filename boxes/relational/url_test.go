package relational_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
)

func TestABadURLIsRefusedWithoutQuotingItsPassword(t *testing.T) {
	folder := t.TempDir()
	text := filepath.Join(folder, "text")
	require.NoError(t, os.WriteFile(text, []byte("this is a page of text, and no database at all"), 0o600))
	for _, bad := range []struct {
		database
		url, want string
	}{
		{onPostgres, "postgres://me:hunter2%zz@127.0.0.1/db", "percent-encode"},
		{onPostgres, "postgres://me:hunter2/x@127.0.0.1/db", "percent-encode"},
		{onPostgres, "postgres://me:12/hunter2@127.0.0.1/db", "percent-encode"},
		{onPostgres, "postgres://me:hunter2?x@127.0.0.1/db", "percent-encode"},
		{onPostgres, "postgres:/db", "must start with postgres://"},
		{onPostgres, "postgres://me:12#hunter2@127.0.0.1/db", "percent-encode"},
		{onPostgres, "postgres://me:hunter2@127.0.0.1/db?sslmode=maybe", "sslmode"},
		{onPostgres, "postgres://me@127.0.0.1/db?password=hunter2&sslmode=maybe", "sslmode"},
		{onPostgres, "postgres://me:hunter2@127.0.0.1/db?handler_transactions=0", "above 0"},
		{onPostgres, "mysql://me:hunter2@127.0.0.1/db", "must start with postgres://"},
		{onMySQL, "mysql://me:hunter2@127.0.0.1", "needs a host and a database"},
		{onMySQL, "mysql://me:hunter2@tcp(127.0.0.1:3306)/db", "malformed"},
		{onMySQL, "mysql://me:hunter2@127.0.0.1/db?tls=maybe", "maybe"},
		{onMySQL, "mysql://me:hunter2@127.0.0.1/db?handler_transaction_timeout=5", "such as 10s"},
		{onSQLite, "sqlite://boxes.db", "sqlite:///absolute"},
		{onSQLite, "sqlite:///:memory:", "memory://"},
		{onSQLite, "sqlite://" + folder, "is a folder"},
		{onSQLite, "sqlite://" + folder + "/missing/boxes.db", "folder must exist"},
		{onSQLite, "sqlite://" + folder + "/boxes.db?_synchronous=OFF", "takes no parameter"},
		{onSQLite, "sqlite://" + text, "not a database"},
		{onSpanner, "spanner://project/instance", "spanner://project/instance/database"},
		{onSpanner, "spanner://me:hunter2@project/instance/database", "no user"},
	} {
		_, err := bad.open(t.Context(), boxes.Location{URL: bad.url, Service: service})
		if assert.ErrorContains(t, err, bad.want, bad.url) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}
