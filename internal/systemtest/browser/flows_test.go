package browser

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/testenv/workertest"
)

func (s *shop) linksToAnyID(t *testing.T) {
	const root = ".tree > li > .hop .title code"
	b := s.open(t, "#flows/shop/42")
	b.await(root, "shop/42")
	b.visit("#flows/50%off")
	b.await(root, "50%off")
	b.fill("text", " a b#c?d=é \r")
	b.await(root, "a b#c?d=é")
	b.reload()
	b.await(root, "a b#c?d=é")
	b.await(".verdict", "No stall was found")

	for _, id := range []string{"50%off", "shop/42"} {
		b.evaluate("history.back()")
		b.await(root, id)
		assert.Equal(t, id, b.value("text"))
	}
}

func (s *shop) resumesAFlowFoundByKey(t *testing.T) {
	b := s.open(t, "#keys")
	b.fill("text", "order-42\r")
	b.await("table.matches", "place-order-42", "never saw it")
	b.inspect("key")
	b.click("table.matches a")
	b.await(".verdict", "stalled in 2 places")
	b.inspect("flow")

	runs := s.Runs()
	b.click(".stall:has(+ .outcome-region) .resume") // the stalls are in order of service
	b.await(".confirm:not([aria-disabled])", "Replay 1 message")
	assert.Equal(t, runs, s.Runs(), "a dry run sends nothing")
	b.confirm("Replay 1 message")
	b.await(".hop .outcome", "1 of 1 message resent")
	b.await(".tree", "Handled by "+s.Name("shipping")+"/ship-order")
	b.await(".verdict", "stalled in 1 place")
	assert.Equal(t, [3]int64{runs[0], runs[1], runs[2] + 1}, s.Runs())
}

func (s *shop) repairsALoss(t *testing.T) {
	b, row := s.open(t, ""), s.finding("lost", "shipping")
	b.click(row + " .repair")
	b.await("dialog[open]", "Repair 3 lost messages in "+s.Name("shipping"), s.Name("shipments"))
	b.inspect("confirmation")
	b.confirm("Repair 3 lost messages")
	b.await(row+" .outcome.good", "3 of 3 lost messages repaired")
	b.await(row, "No longer reported")
	workertest.Await(t, "the orders are shipped", func() bool { return s.Shipping.Runs.Load() == int64(len(oddIDs)+lostOrders) })
	assert.EqualValues(t, len(oddIDs), s.invoices.Load(), "the other reader gets nothing")
}

func (s *shop) acceptsALoss(t *testing.T) {
	b := s.open(t, "#audit")
	b.choose("service", s.Name("invoicing"))
	b.click(".submit")
	b.await(".outcome.bad", "3 received, 4 missing")
	b.inspect("audit")
	b.click(".accept")
	b.confirm("Accept 4 lost messages")
	assert.Equal(t, "1", b.count("dialog[open] :invalid[name=reason]"), "it needs a reason")
	b.fill("reason", "invoiced by hand\r")
	b.await(".row .outcome.good", "4 of 4 lost messages accepted")
	b.click(".submit")
	b.await(".outcome.good", "3 received, 0 missing, 4 accepted as lost")
	assert.EqualValues(t, len(oddIDs), s.invoices.Load())
}

func (s *shop) rerunsAHandler(t *testing.T) {
	b := s.open(t, "#services/"+s.Name("invoicing"))
	b.click(`table.handlers a[href^="#rerun"]`)
	b.click(".presets .chip")
	assert.Equal(t, []string{s.Name("invoicing"), "invoice", "10m"}, []string{b.value("service"), b.value("handler"), b.value("from")})
	b.click(".submit")
	b.confirm("Rerun 3 messages")
	b.await(".outcome.good", "3 of 3 messages sent for a rerun")
	workertest.Await(t, "the handler has run again", func() bool { return s.invoices.Load() == int64(2*len(oddIDs)) })
	b.inspect("rerun")

	b.choose("service", s.Name("mail"))
	assert.Empty(t, b.value("handler"), "it was the other service's")
	b.visit("#rerun/" + s.Name("order") + "?handler=place-order")
	workertest.Await(t, "a new link starts the form afresh", func() bool { return b.value("handler")+b.value("from") == "place-order" })
}

func (s *shop) pausesByKeyboard(t *testing.T) {
	const toggle = "table.handlers button"
	b := s.open(t, "")
	b.tabTo(`header a[href="#services"]`)
	b.press("\r")
	b.await("h1:focus", "Services")
	b.tabTo(`a[href="#services/` + s.Name("order") + `"]`)
	b.awaitRefresh()
	b.press("\r")
	b.tabTo(toggle)
	b.press("\r")
	b.await(".confirm:not([aria-disabled])", "Pause place-order")
	b.press("\r") // a second Enter only closes it
	b.await(toggle+":focus", "Pause")
	assert.Equal(t, "0", b.count(".outcome"))

	b.press("\r")
	b.await(".confirm:not([aria-disabled])", "Pause place-order")
	b.tabTo("dialog " + field("reason"))
	b.press("a bad deploy\r")
	b.await(s.finding("paused", "order"), "place-order is paused by the console", "a bad deploy")
	b.await(toggle+":focus", "Resume")
	b.awaitRefresh()
	b.press(" ")
	b.await(".confirm:not([aria-disabled])", "Resume place-order")
	b.tabTo(".confirm")
	b.press("\r")
	b.awaitGone(".finding")
	b.await(toggle+":focus", "Pause")
}
