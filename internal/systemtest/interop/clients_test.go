package interop

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/testenv/servers"
)

func execute(t *testing.T, input, tool string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, tool), args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestKcat(t *testing.T) {
	r := newReaders(t, testenv.Mongo)
	kcat := func(input string, args ...string) {
		execute(t, input, "kcat", append([]string{"-P", "-b", strings.Join(r.Brokers, ","), "-t", r.in.Name()}, args...)...)
	}
	kcat("one\ntwo\n")
	for range 2 {
		kcat(`{"order": 42}`, "-k", "order-42", "-H", "ce_id=pay-1", "-H", "ce_type=TakePayment")
		kcat("typed by hand", "-H", "CE_ID=pay-2", "-H", "flag", "-z", "gzip")
		kcat("order-42:\n", "-K:", "-Z", "-H", "ce_id=forget-1")
	}
	r.assertHandledOnce(
		seen{ID: derived, Body: "one"}, seen{ID: derived, Body: "two"},
		seen{ID: "pay-1", Type: "TakePayment", Key: "order-42", Body: `{"order": 42}`},
		seen{ID: "pay-2", Body: "typed by hand"},
		seen{ID: "forget-1", Key: "order-42", Tombstone: true},
	)
}

func TestJavasClientInEachCompressionWithAbortedTransactions(t *testing.T) {
	r := newReaders(t, testenv.Mongo)
	classpath, err := servers.KafkaClasspath(t.Context())
	testenv.Require(t, "Kafka's Java client", err)
	execute(t, "", "java", servers.QuickJIT, "-XX:+UseSerialGC", "-Djava.io.tmpdir="+t.TempDir(), "-cp", classpath,
		"testdata/Produce.java", strings.Join(r.Brokers, ","), r.in.Name())

	// Four transactions in each compression, of a record and a marker each. The last marker may trail the client.
	const offsets = 5 * 4 * 2
	admin := r.Admin()
	r.Await("every transaction has ended", func() bool {
		ends, err := admin.ListCommittedOffsets(t.Context(), r.in.Name())
		return err == nil && ends[r.in.Name()][0].Offset == offsets
	})
	var want []seen
	committed := testenv.ReadAll(t, r.Brokers, r.in.Name())
	for code, compression := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		assert.EqualValues(t, code, committed[2*code].Attrs.CompressionType(), compression)
		want = append(want, seen{ID: compression, Key: "key", Body: strings.Repeat(compression, 100)})
	}
	r.assertHandledOnce(want...)
}
