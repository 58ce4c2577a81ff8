package spanner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	client "cloud.google.com/go/spanner"
	admin "cloud.google.com/go/spanner/admin/database/apiv1"
	"cloud.google.com/go/spanner/admin/database/apiv1/databasepb"
	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/relational/internal/cells"
	"github.com/reprise/reprise/boxes/relational/schema"
)

// DDL is the script that takes an empty database to a version of the schema.
// Its last statement is DML, which Spanner takes apart from the rest.
func DDL(version int) (string, error) { return schema.Script(speller{}, version) }

// Plan lists what the store lacks of the latest schema.
func (d *Driver) Plan(ctx context.Context) ([]boxes.Step, error) {
	shape, err := d.schema.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	return shape.Plan(speller{}, d.apply), nil
}

// ProbeCausation looks for the causation columns, and for their index to be built.
func (d *Driver) ProbeCausation(ctx context.Context) (boxes.Tracking, error) {
	return d.schema.Probe(ctx)
}

var errBuilding = errors.New("another process is still building it")

// apply has no lock to take. Its statements are repeatable, and it goes on until
// the schema shows them done, by whichever process.
func (d *Driver) apply(ctx context.Context, remedy schema.Remedy) error {
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.MaxInterval = 50*time.Millisecond, 15*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := d.tryRemedy(ctx, remedy)
		if code := status.Code(err); errors.Is(err, errBuilding) || code == codes.Aborted ||
			code == codes.FailedPrecondition && strings.Contains(strings.ToLower(err.Error()), "concurrent") {
			return struct{}{}, err
		}
		return struct{}{}, backoff.Permanent(err)
	}, backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(0))
	return err
}

func (d *Driver) tryRemedy(ctx context.Context, remedy schema.Remedy) error {
	shape, err := d.schema.Refresh(ctx)
	if err != nil || len(remedy(shape)) == 0 {
		return err
	}
	if err := d.execute(ctx, remedy(shape)); err != nil {
		return err
	}
	if shape, err = d.schema.Refresh(ctx); err == nil && len(remedy(shape)) > 0 {
		return errBuilding
	}
	return err
}

// execute sends DDL as one batch, since an index in its table's batch needs no backfill.
func (d *Driver) execute(ctx context.Context, statements []string) error {
	if strings.HasPrefix(statements[0], "INSERT") {
		return d.transact(ctx, func(ctx context.Context, tx *client.ReadWriteTransaction) error {
			_, err := tx.Update(ctx, client.NewStatement(statements[0]))
			return err
		})
	}
	admin, err := admin.NewDatabaseAdminClient(ctx)
	if err != nil {
		return err
	}
	defer admin.Close()
	operation, err := admin.UpdateDatabaseDdl(ctx, &databasepb.UpdateDatabaseDdlRequest{Database: d.client.DatabaseName(), Statements: statements})
	if err != nil {
		return err
	}
	return operation.Wait(ctx)
}

type speller struct{}

var types = schema.Types{
	schema.Name: "STRING(249)", schema.Label: "STRING(MAX)", schema.Key: "BYTES(16)", schema.Integer: "INT64", schema.Blob: "BYTES(MAX)",
}

func (speller) CreateTable(table schema.Table) string {
	if table.Name != schema.Ledger.Name {
		table.Key = slices.Insert(slices.Clone(table.Key), 1, shard)
	}
	var columns []string
	for _, column := range table.Columns() {
		columns = append(columns, types.Define(column))
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (\n  %s\n) PRIMARY KEY (%s)",
		table.Name, strings.Join(columns, ",\n  "), strings.Join(schema.Names(table.Key), ", "))
}

func (speller) AddColumn(table schema.Table, column schema.Column) string {
	return "ALTER TABLE " + table.Name + " ADD COLUMN IF NOT EXISTS " + types.Define(column)
}

func (speller) CreateIndex(table schema.Table, index schema.Index, _ bool) []string {
	columns := index.Columns
	if index.Name != schema.ByCausation.Name { // whose digests are spread already
		columns = append([]string{shard.Name}, columns...)
	}
	return []string{fmt.Sprintf("CREATE NULL_FILTERED INDEX IF NOT EXISTS %s ON %s (service, %s)",
		index.Name, table.Name, strings.Join(columns, ", "))}
}

func (speller) Record(rows string) string {
	return "INSERT OR IGNORE INTO " + schema.Ledger.Name + " (version) VALUES " + rows
}

type inspector struct{ client *client.Client }

func (i inspector) Parts(ctx context.Context) ([]string, error) {
	const ours = " WHERE table_schema = '' AND STARTS_WITH(table_name, 'reprise_') AND "
	const query = "SELECT CONCAT(table_name, '.', column_name) FROM information_schema.columns" + ours + "spanner_state = 'COMMITTED'" +
		" UNION ALL SELECT CONCAT(table_name, '.', index_name) FROM information_schema.indexes" + ours + "index_state = 'READ_WRITE'"
	return collect(i.client.Single().Query(ctx, client.NewStatement(query)), cells.To[string])
}

func (i inspector) Versions(ctx context.Context) ([]int64, error) {
	return collect(i.client.Single().Read(ctx, schema.Ledger.Name, client.AllKeys(), []string{schema.Version.Name}), cells.To[int64])
}
