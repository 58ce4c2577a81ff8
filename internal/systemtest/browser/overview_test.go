package browser

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/internal/testenv/workertest"
)

func (s *shop) opensOnTrouble(t *testing.T) {
	b := s.open(t, "")
	b.await(s.finding("lost", "shipping"), "never got 4 messages that "+s.Name("payment")+" sent")
	b.await(s.finding("lost", "invoicing"), "never got 4 messages")
	b.await(s.finding("failing", "billing"), "holds 6 messages", "503")
	b.await(s.finding("parked", "ledger"), "refused 5 posts")
	b.await(s.finding("dead", "mail"), "234 open dead letters", mailboxFull)
	assert.Equal(t, "Lost\nLost\nFailing\nParked\nDead letters", b.text(".finding .badge"), "the worst comes first")

	b.await(s.node("shipping")+".bad", "4 lost")
	b.await(s.node("mail")+".bad", "234 dead")
	b.await(s.node("billing")+".bad", "Failing")
	b.await(s.node("billing"), "lag 6")
	b.await(s.node("order")+".good", "Healthy")
	assert.Equal(t, "2", b.count(".map .edge.bad"))
	assert.Equal(t, "9", b.count(".map .edge"))
	assert.Empty(t, b.overlappingNodes())
	b.inspect("overview")
	b.evaluate(`document.documentElement.style.colorScheme = "dark"`)
	b.shoot("overview-dark")
}

func (b *tab) overlappingNodes() string {
	return b.evaluate(`((nodes) => nodes.filter((a) => nodes.some((b) => {
		const [p, q] = [a.getBoundingClientRect(), b.getBoundingClientRect()];
		return a !== b && p.left < q.right && q.left < p.right && p.top < q.bottom && q.top < p.bottom;
	})).map((node) => node.title))([...document.querySelectorAll(".map .node")])`)
}

// The screens that show an outcome are inspected by the steps that reach them.
func (s *shop) fitsAPhone(t *testing.T) {
	b := s.open(t, "#services")
	b.await("table.services", s.Name("invoicing"))
	assert.Equal(t, "2\n2\n2\n2\n2\n2\n2", b.text(`td[data-label="Workers"]`))
	b.inspect("services")
	b.click(`a[href="#services/` + s.Name("billing") + `"]`)
	b.await("table.handlers", "6 failing")
	b.await("table.workers", "Leader")
	b.inspect("service")
	b.click(`header a[href="#dead"]`)
	b.await(".summary", "234 dead letters in "+s.Name("mail"))
	b.inspect("letters")
}

func (s *shop) isGreenWhenHealthy(t *testing.T) {
	rig, b := s.in(t), s.open(t, "")
	b.await(".no-findings.good", "Nothing needs a person", "All 7 services answer")
	assert.Equal(t, "7", b.count(".map a.good"))

	next := 100
	rig.Await("the chart shows throughput", func() bool {
		var orders []*kgo.Record
		for ; len(orders) < 10; next++ {
			orders = append(orders, s.orderRecord(fmt.Sprint("place-order-", next), next))
		}
		rig.Produce(orders...)
		var rate float64
		_, _ = fmt.Sscanf(b.text(s.node("order")+" .quiet"), "%f/s", &rate)
		return rate > 0
	})
	assert.NotEqual(t, "0/s", b.text(".chart.rate strong"))
	assert.NotContains(t, b.text(".chart.lag"), "peak 0", "the history has the held refunds")
	workertest.Await(t, "the page is live", func() bool { return b.text(".freshness.good") == "Live" })
	b.inspect("healthy")
}
