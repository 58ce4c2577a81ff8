package servers_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/testenv/servers"
)

// holdVariable makes the test binary a parent for a test to kill.
const holdVariable = "TEST_HOLD_A_SERVER"

func TestMain(m *testing.M) {
	if os.Getenv(holdVariable) == "" {
		testenv.Main(m)
	}
	postgres, err := servers.StartPostgres(context.Background())
	if err != nil {
		panic(err)
	}
	fmt.Printf("%s\n%s\n", postgres.Addr, postgres.Dir)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

func TestKafkaKeepsItsRecordsAndListenersAcrossACrash(t *testing.T) {
	t.Parallel()
	kafka, err := servers.StartKafka(t.Context(), servers.KafkaConfig{
		JVMFlags:  []string{servers.QuickJIT},
		Listeners: map[string]string{"SECURE": "SASL_PLAINTEXT"},
		Properties: map[string]string{
			"sasl.enabled.mechanisms": "PLAIN",
			"listener.name.secure.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule" +
				` required user_tester="secret";`,
		},
	})
	testenv.Require(t, "kafka", err)
	t.Cleanup(kafka.Close)
	topic := testenv.Topic(t, kafka.Brokers(), 1)
	testenv.Produce(t, kafka.Brokers(), &kgo.Record{Topic: topic, Value: []byte("kept")})

	kafka.Kill()
	assert.False(t, listening(kafka.Addr))
	require.NoError(t, kafka.Restart(t.Context()))

	assert.Equal(t, "kept", string(testenv.Consume(t, kafka.Brokers(), topic, 1)[0].Value))
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Listeners["SECURE"]),
		kgo.SASL(plain.Auth{User: "tester", Pass: "secret"}.AsMechanism()))
	require.NoError(t, err)
	defer client.Close()
	assert.NoError(t, client.Ping(t.Context()))
}

func TestReplicaSetKeepsItsDocumentsAcrossAStepDownAndACrash(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	set, err := servers.StartReplicaSet(ctx, 3)
	testenv.Require(t, "mongo", err)
	defer set.Close()
	client, err := mongo.Connect(options.Client().ApplyURI(set.URL("test") + "&w=majority"))
	require.NoError(t, err)
	defer func() { _ = client.Disconnect(ctx) }()
	things := client.Database("test").Collection("things")
	_, err = things.InsertOne(ctx, bson.M{"n": 1})
	require.NoError(t, err)

	term := func() int64 {
		var status struct{ Term int64 }
		require.NoError(t, client.Database("admin").RunCommand(ctx, bson.M{"replSetGetStatus": 1}).Decode(&status))
		return status.Term
	}
	before := term()
	require.NoError(t, set.StepDown(ctx))
	assert.Greater(t, term(), before)

	set.Kill()
	require.NoError(t, set.Restart(ctx))
	assert.NoError(t, things.FindOne(ctx, bson.M{"n": 1}).Err())
}

func TestPostgresKeepsItsTablesUntilClosed(t *testing.T) {
	t.Parallel()
	postgres, err := servers.StartPostgres(t.Context())
	testenv.Require(t, "postgres", err)
	defer postgres.Close()
	execute := func(statement string) {
		db, err := servers.OpenSQL(postgres.URL("postgres"))
		require.NoError(t, err)
		defer db.Close()
		_, err = db.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	execute("CREATE TABLE things (n INT)")

	for _, end := range []func(){postgres.Kill, postgres.Stop} {
		end()
		assert.False(t, listening(postgres.Addr))
		require.NoError(t, postgres.Restart(t.Context()))
		execute("INSERT INTO things VALUES (1)")
	}

	postgres.Close()
	assert.NoDirExists(t, postgres.Dir)
}

func TestAServerThatCannotStartShowsItsLog(t *testing.T) {
	t.Parallel()
	_, err := servers.SharedPostgres.Install(t.Context())
	testenv.Require(t, "postgres", err)

	_, err = servers.StartPostgres(t.Context(), "no_such_setting=1")
	require.ErrorContains(t, err, "no_such_setting")
	assert.NotErrorIs(t, err, servers.ErrUnavailable)
}

func TestAServerAndItsDataGoWithAKilledParent(t *testing.T) {
	t.Parallel()
	_, err := servers.SharedPostgres.Install(t.Context())
	testenv.Require(t, "postgres", err)
	parent := exec.CommandContext(t.Context(), os.Args[0])
	parent.Env, parent.Stderr = append(os.Environ(), holdVariable+"=1"), os.Stderr
	_, err = parent.StdinPipe()
	require.NoError(t, err)
	output, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	lines := bufio.NewScanner(output)
	require.True(t, lines.Scan())
	addr := lines.Text()
	require.True(t, lines.Scan())
	dir := lines.Text()
	require.True(t, listening(addr))
	require.DirExists(t, dir)

	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())

	assert.Eventually(t, func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err) && !listening(addr)
	}, time.Minute, 50*time.Millisecond)
}

func TestAMissingInstallerMakesAServerUnavailable(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("TEST_CACHE_DIR", t.TempDir())
	t.Setenv("TEST_CLOUD_SDK_DIR", "")
	for _, kind := range servers.Kinds() {
		_, err := kind.Start(t.Context())
		assert.ErrorIs(t, err, servers.ErrUnavailable, kind.Name)
	}
}
