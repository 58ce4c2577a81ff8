package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/reprise/reprise/boxes/relational/internal/schema"
	"github.com/reprise/reprise/boxes/relational/internal/sqlstore"
)

// DDL is the script that takes an empty database to a version of the schema.
func DDL(version int) (string, error) { return schema.Script(dialect{}, version) }

var types = schema.Types{
	schema.Name: `text COLLATE "C"`, schema.Text: "text", schema.Key: "bytea", schema.Integer: "bigint", schema.Blob: "bytea",
}

// indexedService is how secondary indexes, and the queries meant for them, name
// the service. "POSIX" orders as "C" does, but does not match the primary key, so
// no statistics can tempt the planner to walk a service's history instead.
const indexedService = `service COLLATE "POSIX"`

func (dialect) CreateTable(table schema.Table) string {
	return types.CreateTable(table) + storageParameters[table.Name]
}

var storageParameters = map[string]string{
	// Each sent post leaves a dead entry in the queue's index, which sweeps step over
	// until a vacuum. By default that waits for a share of all history to be dead.
	schema.Outbox.Name: " WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 200000, vacuum_index_cleanup = on)",
	// A commit updates all of a page's rows at once. With room for them in that page, an update
	// that changes no indexed column writes no index entry (a HOT update).
	schema.Inbox.Name:  " WITH (fillfactor = 45)",
	schema.States.Name: " WITH (fillfactor = 45)",
}

func (dialect) AddColumn(table schema.Table, column schema.Column) string {
	return types.AddColumn(table, column)
}

func (dialect) CreateIndex(table schema.Table, index schema.Index, inUse bool) []string {
	definition := fmt.Sprintf("%s ON %s (%s, %s) WHERE %s IS NOT NULL",
		index.Name, table.Name, indexedService, strings.Join(index.Columns, ", "), index.Columns[0])
	if !inUse {
		return []string{"CREATE INDEX " + definition}
	}
	// A concurrent build that was cut short leaves an invalid index of that name.
	return []string{"DROP INDEX CONCURRENTLY IF EXISTS " + index.Name, "CREATE INDEX CONCURRENTLY " + definition}
}

func (dialect) Record(rows string) string {
	return "INSERT INTO " + schema.Versions.Name + " (version) VALUES " + rows + " ON CONFLICT DO NOTHING"
}

// Objects sees the tables that the search path leads to, as every statement does.
func (dialect) Objects(ctx context.Context, db sqlstore.Querier) ([]string, error) {
	return sqlstore.Strings(ctx, db, `
		WITH ours AS (
			SELECT oid, relname FROM pg_class
			WHERE relname LIKE 'reprise\_%' AND relkind IN ('r', 'p') AND pg_table_is_visible(oid))
		SELECT relname || '.' || attname FROM ours JOIN pg_attribute ON attrelid = ours.oid
		WHERE attnum > 0 AND NOT attisdropped
		UNION ALL
		SELECT ours.relname || '.' || named.relname
		FROM ours JOIN pg_index ON indrelid = ours.oid JOIN pg_class named ON named.oid = indexrelid
		WHERE indisvalid`)
}
