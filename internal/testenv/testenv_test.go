package testenv_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/testenv/servers"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestNamesAreUniqueAndLegalEverywhere(t *testing.T) {
	for _, prefix := range []string{"orders", "", "9 Lives/Ünï-code", strings.Repeat("long", 20)} {
		name := testenv.Name(prefix)
		assert.Regexp(t, `^[a-z][a-z0-9]{1,29}$`, name)
		assert.NotEqual(t, name, testenv.Name(prefix))
	}
}

// onBothBrokers runs a test on Apache Kafka and on kfake.
func onBothBrokers(t *testing.T, test func(t *testing.T, brokers []string)) {
	t.Parallel()
	t.Run("kafka", func(t *testing.T) { test(t, testenv.Kafka(t)) })
	t.Run("kfake", func(t *testing.T) { test(t, testenv.Fake(t).ListenAddrs()) })
}

func newClient(t *testing.T, brokers []string, opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(brokers...))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestProducedRecordsAreReadBack(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, brokers []string) {
		topic := testenv.Topic(t, brokers, 3, map[string]string{"retention.ms": "-1"})
		assert.Empty(t, testenv.ReadAll(t, brokers, topic))

		var records []*kgo.Record
		for i := range 20 {
			records = append(records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, i)})
		}
		testenv.Produce(t, brokers, records...)
		testenv.Produce(t, brokers, records[0])

		assert.Len(t, testenv.Consume(t, brokers, topic, 5), 5)
		assert.Len(t, testenv.ReadAll(t, brokers, topic), 21)
	})
}

func TestReadersLeaveOutAbortedRecords(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, brokers []string) {
		topic := testenv.Topic(t, brokers, 1)
		client := newClient(t, brokers, kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic))
		for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
			require.NoError(t, client.BeginTransaction())
			require.NoError(t, client.ProduceSync(t.Context(), kgo.StringRecord(fmt.Sprint(commit))).FirstErr())
			require.NoError(t, client.EndTransaction(t.Context(), commit))
		}

		assert.Equal(t, "true", string(testenv.Consume(t, brokers, topic, 1)[0].Value))
		assert.Len(t, testenv.ReadAll(t, brokers, topic), 1)
	})
}

func TestLagCountsUncommittedRecords(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, brokers []string) {
		topic, group := testenv.Topic(t, brokers, 1), testenv.Name("group")
		testenv.Produce(t, brokers, &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic})
		assert.Zero(t, testenv.Lag(t, brokers, group))

		var offsets kadm.Offsets
		offsets.AddOffset(topic, 0, 1, -1)
		require.NoError(t, kadm.NewClient(newClient(t, brokers)).CommitAllOffsets(t.Context(), group, offsets))
		assert.EqualValues(t, 2, testenv.Lag(t, brokers, group))
	})
}

func TestMongoTakesTransactionsAndIsDroppedAfterwards(t *testing.T) {
	t.Parallel()
	client, err := mongo.Connect(options.Client().ApplyURI(testenv.Mongo(t)))
	require.NoError(t, err)
	defer func() { assert.NoError(t, client.Disconnect(t.Context())) }()

	var name string
	t.Run("use", func(t *testing.T) {
		base, _, _ := strings.Cut(testenv.Mongo(t), "?")
		name = base[strings.LastIndex(base, "/")+1:]
		session, err := client.StartSession()
		require.NoError(t, err)
		defer session.EndSession(t.Context())
		_, err = session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) {
			return client.Database(name).Collection("things").InsertOne(ctx, bson.M{"n": 1})
		})
		require.NoError(t, err)
	})

	left, err := client.ListDatabaseNames(t.Context(), bson.M{"name": name})
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestEachSQLDatabaseIsFresh(t *testing.T) {
	t.Parallel()
	for name, fresh := range map[string]func(testing.TB) string{"postgres": testenv.Postgres, "mysql": testenv.MySQL} {
		t.Run(name, func(t *testing.T) {
			for range 2 {
				db, err := servers.OpenSQL(fresh(t))
				require.NoError(t, err)
				_, err = db.ExecContext(t.Context(), "CREATE TABLE things (n INT)")
				require.NoError(t, err)
				require.NoError(t, db.Close())
			}
		})
	}
}
