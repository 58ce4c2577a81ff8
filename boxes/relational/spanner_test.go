package relational_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	client "cloud.google.com/go/spanner"
	admin "cloud.google.com/go/spanner/admin/database/apiv1"
	"cloud.google.com/go/spanner/admin/database/apiv1/databasepb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/boxtest"
	"github.com/reprise/reprise/boxes/relational/spanner"
	"github.com/reprise/reprise/internal/engine"
	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/message"
)

var onSpanner = database{
	name: "spanner", open: spanner.Open, newURL: testenv.Spanner, ddl: spanner.DDL, exec: execSpanner, query: querySpanner,
	describe: `SELECT FORMAT('%t', (table_name, ordinal_position, column_name, spanner_type, is_nullable))
		FROM information_schema.columns WHERE table_schema = ''
		UNION ALL SELECT FORMAT('%t', (table_name, index_name, ordinal_position, column_name))
		FROM information_schema.index_columns WHERE table_schema = ''`,
}

const ownSpannerTable = "CREATE TABLE own (name STRING(200) NOT NULL, total INT64) PRIMARY KEY (name)"

func spannerName(url string) string {
	names := strings.Split(url, "/")
	return "projects/" + names[2] + "/instances/" + names[3] + "/databases/" + names[4]
}

func withSpanner(ctx context.Context, url string, use func(*client.Client) error) error {
	connection, err := client.NewClientWithConfig(ctx, spannerName(url), client.ClientConfig{DisableNativeMetrics: true})
	if err != nil {
		return err
	}
	defer connection.Close()
	return use(connection)
}

func transactSpanner(ctx context.Context, url string, body func(context.Context, *client.ReadWriteTransaction) error) error {
	return withSpanner(ctx, url, func(connection *client.Client) error {
		_, err := connection.ReadWriteTransaction(ctx, body)
		return err
	})
}

func execSpanner(ctx context.Context, url, statement string) error {
	if strings.HasPrefix(statement, "INSERT") {
		return transactSpanner(ctx, url, func(ctx context.Context, tx *client.ReadWriteTransaction) error {
			_, err := tx.Update(ctx, client.NewStatement(statement))
			return err
		})
	}
	databases, err := admin.NewDatabaseAdminClient(ctx)
	if err != nil {
		return err
	}
	defer databases.Close()
	change, err := databases.UpdateDatabaseDdl(ctx, &databasepb.UpdateDatabaseDdlRequest{Database: spannerName(url), Statements: []string{statement}})
	if err != nil {
		return err
	}
	return change.Wait(ctx)
}

func querySpanner(ctx context.Context, url, query string) (lines []string, err error) {
	err = withSpanner(ctx, url, func(connection *client.Client) error {
		return connection.Single().Query(ctx, client.NewStatement(query)).Do(func(row *client.Row) error {
			lines = append(lines, "")
			return row.Columns(&lines[len(lines)-1])
		})
	})
	return lines, err
}

func bufferOwn(tx *client.ReadWriteTransaction, key string) error {
	return tx.BufferWrite([]*client.Mutation{client.Insert("own", []string{"name"}, []any{key})})
}

func TestSpannerConformance(t *testing.T) {
	t.Parallel()
	harness := onSpanner.harness(ownSpannerTable)
	harness.Writes = map[string]boxtest.Write{
		"Tx": func(ctx context.Context, _ boxtest.Site, request boxes.Joiner, key string) error {
			tx, err := spanner.Tx(ctx, request)
			if err != nil {
				return err
			}
			return bufferOwn(tx, key)
		},
		"Stage": func(_ context.Context, _ boxtest.Site, request boxes.Joiner, key string) error {
			return spanner.Stage(request, func(_ context.Context, tx *client.ReadWriteTransaction) error { return bufferOwn(tx, key) })
		},
	}
	harness.Deposit = func(ctx context.Context, site boxtest.Site, commit bool, drafts ...message.Draft) (ids []boxes.PostID, err error) {
		rollBack := errors.New("roll back")
		err = transactSpanner(ctx, site.URL, func(ctx context.Context, tx *client.ReadWriteTransaction) (err error) {
			if ids, err = spanner.Deposit(ctx, site.Store, tx, drafts...); err != nil || commit {
				return err
			}
			return rollBack
		})
		if errors.Is(err, rollBack) {
			return ids, nil
		}
		return ids, err
	}
	boxtest.Run(t, harness)
}

func TestSpannerStagesThatChangeOneRowLoseNoUpdate(t *testing.T) {
	s := onSpanner.site(t)
	s.run(ownSpannerTable + "; INSERT INTO own (name, total) VALUES ('sum', 0)")
	store := s.start()
	s.each(store, 8, func(r request) error {
		return spanner.Stage(r, func(ctx context.Context, tx *client.ReadWriteTransaction) error {
			var total int64
			row, err := tx.ReadRow(ctx, "own", client.Key{"sum"}, []string{"total"})
			if err != nil {
				return err
			}
			if err := row.Columns(&total); err != nil {
				return err
			}
			return tx.BufferWrite([]*client.Mutation{client.Update("own", []string{"name", "total"}, []any{"sum", total + 1})})
		})
	})
	assert.Equal(t, []string{"8"}, s.read("SELECT CAST(total AS STRING) FROM own"))
}

func TestSpannerRefusesAStageThatPanics(t *testing.T) {
	s := onSpanner.site(t)
	r := s.begin(s.start(), "order-1")
	require.NoError(t, spanner.Stage(r, func(context.Context, *client.ReadWriteTransaction) error { panic("out of stock") }))
	err := r.commit()
	require.ErrorIs(t, err, boxes.ErrRefused)
	assert.ErrorContains(t, err, "out of stock")
	assert.Empty(t, s.read("SELECT topic FROM reprise_outbox"))
}

func TestSpannerSpreadsRisingKeys(t *testing.T) {
	s := onSpanner.site(t)
	_, err := handle(t.Context(), s.provision(), 400, 10)
	require.NoError(t, err)
	for _, table := range []string{"reprise_inbox", "reprise_outbox"} {
		assert.Len(t, s.read("SELECT DISTINCT CAST(shard AS STRING) FROM "+table), 16, table)
	}
}

func TestSpannerOwnsOnlyItsClientsErrors(t *testing.T) {
	driver := onSpanner.site(t).connect()
	outage := status.Error(codes.Unavailable, "no server")
	assert.Equal(t, boxes.Unclassified, driver.Classify(outage), "any gRPC service may say that")
	for code, class := range map[codes.Code]boxes.ErrorClass{
		codes.Unavailable: boxes.Unavailable, codes.ResourceExhausted: boxes.Throttled, codes.Aborted: boxes.Contended,
		codes.PermissionDenied: boxes.Denied, codes.AlreadyExists: boxes.Unclassified,
	} {
		assert.Equal(t, class, driver.Classify(client.ToSpannerError(status.Error(code, "no"))), code)
	}
}

func TestSpannerRefusesALiveTransactionThatItsHandlerLeftIdle(t *testing.T) {
	idle := client.ToSpannerError(status.Error(codes.Aborted, "Transaction was aborted. Idle for over 10 seconds."))
	s := onSpanner.site(t)
	store := s.start()
	assert.False(t, store.Transient(idle))

	r := s.begin(store, "order-1")
	_, err := spanner.Tx(t.Context(), r)
	require.NoError(t, err)
	require.NoError(t, spanner.Stage(r, func(context.Context, *client.ReadWriteTransaction) error { return idle }))
	assert.ErrorIs(t, r.commit(), boxes.ErrRefused)
}

func TestAnIdleWorkerOnSpannerMakesNoSpans(t *testing.T) {
	s := onSpanner.site(t)
	s.provision()
	store, err := engine.Open(t.Context(), s.open, s.url, engine.Options{Service: service, LeaseTTL: time.Second})
	require.NoError(t, err)
	defer func() { assert.NoError(t, store.Close()) }()

	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	defer otel.SetTracerProvider(noop.NewTracerProvider())
	sweep := func(ctx context.Context) {
		for _, err := range store.Queued(ctx, boxes.Due, boxes.AllIDs()) {
			require.NoError(t, err)
		}
		require.NoError(t, store.Expire(ctx))
	}
	_, err = store.Lease(t.Context())
	require.NoError(t, err)
	<-store.NextHeartbeat()
	sweep(t.Context())
	for _, span := range spans.Started() {
		assert.Fail(t, "an idle worker made a span", span.Name())
	}

	traced, _ := otel.Tracer("test").Start(t.Context(), "request")
	sweep(traced)
	assert.Greater(t, len(spans.Started()), 1, "a call within a trace is traced")
}

// The emulator says that the session is gone, so this has the words of the service.
func TestASpannerDatabaseThatIsGoneIsAnOutage(t *testing.T) {
	driver := onSpanner.site(t).connect()
	notFound := func(text string) boxes.ErrorClass {
		return driver.Classify(client.ToSpannerError(status.Error(codes.NotFound, text)))
	}
	assert.Equal(t, boxes.Unavailable, notFound("Database not found: projects/p/instances/i/databases/d"))
	assert.Equal(t, boxes.Unclassified, notFound("Row [1] in table own is missing. Row cannot be updated."))
}
