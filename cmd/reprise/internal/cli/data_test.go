package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/tracer"
)

func TestTheFlowsOfAKeyAreDrawnOnceEachTheNewestFirst(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	flow, sh := rig.Flow(), operator(t, rig)
	rig.Start("order", flow.Order.Handler())
	rig.Start("payment", flow.Payment.Handler())
	rig.Start("shipping", flow.Shipping.Handler())
	replaytest.AwaitLeaders(rig, "order", "payment", "shipping")
	for n, key := range []string{"customer-7", "other", "customer-7", "customer-7"} {
		rig.Produce(workertest.Record(flow.Order.From.Name(), fmt.Sprint("place-", n), key, `{"order":"`+key+`"}`))
		rig.Consume(flow.Shipping.To.Name(), n+1)
	}
	rig.Await("the last posts are marked as sent", func() bool { return sh.run("trace", "--key=customer-7").code == 0 })

	before := len(rig.ReadAll(rig.ControlTopic()))
	found := decode[tracer.KeyFlows](t, sh.expect(0, "trace", "--key= customer-7 ", "--json"))
	assert.Len(t, rig.ReadAll(rig.ControlTopic()), before+3, "a status, the search, and one query for all the flows")
	var roots []replay.ID
	for _, one := range found.Flows {
		require.Len(t, one.Roots, 1)
		roots = append(roots, one.Roots[0].ID)
		assert.Equal(t, decode[tracer.Flow](t, sh.expect(0, "trace", one.ID.String(), "--json")).Roots[0].Children[0].Children[0].Handlings,
			one.Roots[0].Children[0].Children[0].Handlings)
	}
	assert.Equal(t, []replay.ID{"place-3", "place-2", "place-0"}, roots)
	assert.False(t, found.More)

	limited := sh.expect(0, "trace", "--key=customer-7", "--limit=2")
	assert.Equal(t, 2, strings.Count(limited, "OrderShipped"))
	assert.Contains(t, limited, "raise --limit")
	sh.expect(1, "trace", "--key=Customer-7")
	for _, command := range rig.ReadAll(rig.ControlTopic()) {
		assert.NotContains(t, string(command.Body), "ustomer-7")
	}
}

func TestAStalledFlowIsFoundByItsKey(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	replaytest.Stall(rig, "place-42")
	assert.Regexp(t, `resume with: reprise replay .* --for=`+rig.Name("shipping"), operator(t, rig).expect(4, "trace", "--key=order-42"))
}

func TestEraseAndPruneRemoveWhatTheySay(t *testing.T) {
	t.Parallel()
	const key, typed = "\x00\xffsecret ", `"\x00\xffsecret "`
	rig := workertest.Embedded(t)
	out, w, sh, service := rig.Topic("out", 1), rig.Start("shop"), operator(t, rig), rig.Name("shop")
	_, err := w.Store().Deposit(t.Context(), out.New(key, []byte("1")), out.New(key, []byte("2")))
	require.NoError(t, err)
	replaytest.Deposit(rig, w.Store(), out, 3)
	stored := func() int {
		return decode[replay.Result](t, sh.run("replay", "-s", service, "--from=1h", "--dry-run", "--json").out).Resent
	}

	assert.Contains(t, sh.expect(4, "erase", "-s", service, "--key=secret"), "stores nothing under that key")
	assert.Contains(t, sh.expect(0, "erase", "-s", service, "--key", typed, "--dry-run"), "2 posts would be removed")
	assert.Equal(t, 5, stored())
	erased := sh.expect(0, "erase", "-s", service, "--key", typed)
	assert.Regexp(t, `(?s)2 posts removed.*Kafka may still hold .*`+out.Name(), erased)
	assert.Equal(t, 3, stored())
	for _, topic := range []string{rig.ControlTopic(), protocol.ResultsTopic(rig.ControlTopic())} {
		for _, record := range rig.ReadAll(topic) {
			assert.NotContains(t, string(record.Body), "secret")
		}
	}

	assert.Contains(t, sh.expect(0, "prune", "-s", service, "--before=1d"), "0 posts, 0 inbox rows removed")
	assert.Contains(t, sh.expect(0, "prune", "-s", service, "--before=0s", "--dry-run"), "3 posts, 0 inbox rows would be removed")
	assert.Equal(t, 3, decode[replay.Result](t, sh.expect(0, "prune", "-s", service, "--before=0s", "--json")).Removed.Posts)
	assert.Zero(t, stored())
}
