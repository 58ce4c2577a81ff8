package browser

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/reprise/reprise/internal/cmdline"
	"github.com/reprise/reprise/internal/console"
	"github.com/reprise/reprise/internal/testenv/replaytest"
)

func (s *shop) followsReleases(t *testing.T) {
	rig, b := s.in(t), s.open(t, "")
	b.click(s.finding("parked", "ledger") + " .list")
	b.click(".all")
	b.confirm("Release 5 parked posts")
	b.await(".outcome.bad[data-phase=done]", "0 of 5 parked posts sent. 5 refused again.")
	b.awaitGone("[aria-busy]")
	assert.Equal(t, "5", b.count(".letter"))
	b.inspect("parked")

	_, err := rig.Admin().AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("100000")}}, s.images.Name())
	require.NoError(t, err)
	rig.Await("the broker takes a post", func() bool { // it applies the new limit in its own time
		b.click(".letter:first-child .send")
		b.await(".letter:first-child .outcome[data-phase=done]", "sent")
		return b.count(".letter.closed") == "1"
	})
	b.click(".all")
	b.confirm("Release 4 parked posts")
	b.await(".outcome.good", "4 of 4 parked posts sent")
	b.await(".summary", "No parked posts")
	assert.Len(t, rig.ReadAll(s.images.Name()), parkedPosts)
}

func (s *shop) replaysWhatWasConfirmed(t *testing.T) {
	rig, b, store := s.in(t), s.open(t, "#replay/"+s.Name("ledger")), s.ledger[0].Store()
	b.evaluate(`((Real) => window.Date = class extends Real {
		constructor(...time) { super(...(time.length ? time : [Date.now()])); }
		static now() { return Real.now() - 120_000; }
	})(Date)`)
	replaytest.Deposit(rig, store, s.entries, 5)
	b.fill("topics", s.entries.Name())
	b.fill("from", "2020-01-01T00:00\r")
	b.await("dialog[open] .bad", "ambiguous")
	b.click(".dismiss")

	b.fill("from", "10m\r")
	b.failNextCall("confirm")
	b.confirm("Replay 5 messages")
	b.await(".outcome.bad", "Replay failed.", "may have begun")

	b.click(".submit")
	b.await(".confirm:not([aria-disabled])", "Replay 5 messages")
	replaytest.Deposit(rig, store, s.entries, 40)
	replaytest.DepositBackdated(rig, store, s.entries)
	b.click(".confirm")
	b.await(".outcome.bad", "Nothing was done", "6 match now, and 5 were confirmed")
	b.shoot("more-than-confirmed")
	b.click(".again")
	b.await(".confirm:not([aria-disabled])", "Replay 6 messages")
	b.clickTimes(".confirm", 2)
	b.await(".outcome.good", "6 of 6 messages resent")
	assert.Len(t, rig.ReadAll(s.entries.Name()), 5+40+1+6)

	b.visit("#jobs")
	b.await(".job", "6 of 6 messages resent")
	assert.NotRegexp(t, `(?m)^0 s ago`, b.text(".job:last-child time"), "ages go by the server's clock")
}

func (s *shop) listsACancelledJob(t *testing.T) {
	rig, b := s.in(t), s.open(t, "#replay/"+s.Name("ledger"))
	replaytest.Deposit(rig, s.ledger[1].Store(), s.reports, 302)
	b.fill("topics", s.reports.Name())
	b.fill("rate", "0.5")
	b.fill("from", "1h\r")
	b.await(".confirm:not([aria-disabled])", "Replay 302 messages")
	b.fill("reason", "the archive missed them\r")
	rig.Await("it has resent some", func() bool { return b.evaluate(`document.querySelector("progress")?.value > 0`) == "true" })
	assert.Regexp(t, `^\d+ of 302 messages resent`, b.text(".outcome"), "the other topics' messages are not counted")
	assert.Equal(t, "302", b.evaluate(`document.querySelector("progress").max`))
	assert.Equal(t, "true", b.evaluate(`document.querySelector(".cancel").getBoundingClientRect().bottom <= innerHeight`), "it is on the screen")
	b.inspect("replay")

	b.visit("#jobs")
	b.reload()
	b.click(`.job:has(progress[max="302"]) .cancel`)
	b.await(".job", "Cancelled.")
	b.reload()
	resent := len(rig.ReadAll(s.reports.Name())) - 302
	b.await(".job", fmt.Sprintf("Cancelled. %d of 302 messages resent", resent), s.reports.Name(), "the archive missed them", "0.5 a second")
	b.inspect("jobs")

	b.load("http://" + serve(t, s.Rig, console.Console{Refresh: refresh}) + "/#jobs") // which knows only what the services say
	b.await(".job", "Cancelled. "+cmdline.Count(resent, "message")+" resent", s.reports.Name(), "the archive missed them")
}

func (s *shop) showsATimer(t *testing.T) {
	ids, err := s.ledger[0].Store().Deposit(t.Context(), s.entries.New("key", nil).At(time.Date(2999, time.January, 2, 3, 0, 0, 0, time.UTC)))
	require.NoError(t, err)
	b := s.open(t, "#services/"+s.Name("ledger"))
	b.await(".outbox", "2999-01-02 03:00:00Z")
	b.await(".no-findings", "Nothing needs a person")

	b.visit("#flows/" + ids[0].String())
	b.await(".flows", "No stall was found", "due at 2999-01-02 03:00:00.000Z")

	b.visit("#replay/" + s.Name("ledger"))
	b.fill("messages", ids[0].String())
	b.click(".submit")
	b.await("dialog[open]", "no message to act on", "1 timer will be sent when due")
}
