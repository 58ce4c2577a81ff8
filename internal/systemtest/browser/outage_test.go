package browser

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/console"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/testenv/proxy"
	"github.com/reprise/reprise/internal/testenv/replaytest"
)

const token = "0123456789abcdef"

// outlastsOutages has a control topic to itself, since a silent service would keep the shop's patient console waiting.
func (s *shop) outlastsOutages(t *testing.T) {
	rig := newRig(t)
	in, out := rig.Topic("restocks", partitions), rig.Topic("levels", partitions)
	restock := dispatcher.Handle("restock", in, func(context.Context, *dispatcher.Request[[]byte]) error { return nil })
	stock := startPair(rig, "stock", restock)
	replaytest.Deposit(rig, stock[0].Store(), out, 100)
	replaytest.AwaitLeaders(rig, "stock")

	toBroker, toConsole := proxy.NewKafka(nil), proxy.New()
	t.Cleanup(toBroker.Close)
	t.Cleanup(toConsole.Close)
	broker, err := toBroker.Addr(rig.Brokers[0])
	require.NoError(t, err)
	addr, err := toConsole.Addr(serve(t, rig, console.Console{Cluster: kafka.Cluster{Brokers: []string{broker}}, Wait: 3 * time.Second, Refresh: refresh, Token: token}))
	require.NoError(t, err)

	b := s.chromium.open(t, addr, "")
	b.fill("token", "wrong\r")
	b.await("dialog[open]", "That token is wrong")
	b.inspect("token")
	b.fill("token", token+"\r")

	for _, outage := range []struct {
		name        string
		begin, heal func()
		cause       string
	}{
		{"frozen", toConsole.Stall, toConsole.Heal, "The console's worker does not answer"},
		{"stopped", toConsole.Refuse, toConsole.Heal, "The console's worker cannot be reached"},
		{"broker-frozen", toBroker.Stall, toBroker.Heal, "no broker answers at " + broker},
		{"broker-stopped", toBroker.Refuse, toBroker.Heal, "no broker answers at " + broker},
	} {
		b.await("main:not(.stale) .no-findings.good", "Nothing needs a person")
		outage.begin()
		b.await(".banner", outage.cause, "old")
		assert.NotContains(t, b.text(".banner"), "context deadline")
		assert.Equal(t, "Not live", b.text(".freshness"))
		assert.Equal(t, "0", b.count(".no-findings.good"))
		b.inspect(outage.name)
		outage.heal()
	}
	b.await("main:not(.stale) .no-findings.good", "Nothing needs a person")

	b.visit("#replay/" + rig.Name("stock"))
	b.fill("rate", "0.5")
	rig.Await("the dry run is answered", func() bool { // a loaded machine may miss this console's short wait
		b.fill("from", "1h\r")
		b.awaitGone("dialog .waiting")
		if b.count("dialog .bad") == "0" {
			return true
		}
		b.click(".dismiss")
		return false
	})
	stock.stop()
	b.confirm("Replay 100 messages")
	b.await(".outcome", "Waiting for "+rig.Name("stock"))
	b.visit("#overview")
	b.await(".finding.is-silent", rig.Name("stock"))

	b.visit("#jobs")
	b.reload()
	b.await(".job", "Waiting for "+rig.Name("stock"), "0.5 a second")
	b.inspect("waiting")
	b.click(".job .cancel")
	b.await(".job", "Cancel sent")
	startPair(rig, "stock", restock)
	b.await(".job", "Cancelled. 0 of 100 messages resent")
	assert.Len(t, rig.ReadAll(out.Name()), 100)
}
