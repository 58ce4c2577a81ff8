package browser

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/console"
)

func (s *shop) lettersWith(cause string) string {
	return "#dead/" + s.Name("mail") + "?error=" + url.QueryEscape(cause)
}

// redrives counts what has been sent back to mail.
func (s *shop) redrives(t *testing.T) int { return len(s.in(t).ReadAll(s.Name("mail") + ".redrive")) }

func (s *shop) keepsTextAsText(t *testing.T) {
	b := s.open(t, s.lettersWith(markup))
	b.await(".letter .error", markup)
	assert.Equal(t, "0", b.count("main img, main b"))
	b.await("header", "234") // which comes with the word on bodies
	assert.Equal(t, "0", b.count(".read"), "bodies are hidden by default")
	b.click(".letter a")
	b.await(".stall", "dead-lettered it: "+markup)
	assert.Equal(t, markup, b.value("text"))
	assert.Equal(t, "0", b.count("main img, main b"))
}

func (s *shop) followsRedrives(t *testing.T) {
	b := s.open(t, "#dead/"+s.Name("mail"))
	b.await(".errors", "228", mailboxFull)
	b.click(".errors li:last-child a")
	b.await(".summary", "5 dead letters")
	b.click(".all")
	b.confirm("Redrive 5 dead letters")
	b.await(".outcome.bad[data-phase=done]", "5 of 5 dead letters redriven. 5 failed again.", noTemplate)
	b.await(".letter", "redriven 1 time")
	assert.Equal(t, "5", b.count(".letter"))
	b.inspect("failed-again")
}

func (s *shop) sendsOneLetterForADoubleClick(t *testing.T) {
	const first = ".letter:first-child"
	b, before := s.open(t, s.lettersWith(mailboxFull)), s.redrives(t)
	b.await(".summary", "228 dead letters")
	rows := b.text(".letter a")
	b.clickTimes(first+" .send", 2)
	b.await(first+" .outcome[data-phase=done]", "1 dead letter redriven. 1 failed again.")
	assert.Equal(t, before+1, s.redrives(t))
	assert.Equal(t, rows, b.text(".letter a"), "no row moves")
	assert.True(t, b.isFocused(first+" .send"))

	for _, outcome := range []string{"1 failed again", "1 failed again", "1 held back"} {
		b.click(first + " .send")
		b.await(first+" .outcome[data-phase=done]", outcome)
	}
	b.click(first + " .anyway")
	b.confirm("Redrive 1 dead letter")
	b.await(first+" .outcome[data-phase=done]", "1 of 1 dead letter redriven. 1 failed again.")
	assert.Equal(t, before+4, s.redrives(t))
	assert.True(t, b.isFocused(first+" *"), "the focus stays in the row when its button is gone")

	b.click(".more")
	b.await(".letters", "The oldest 100 are shown")
	assert.Equal(t, "100", b.evaluate(`new Set([...document.querySelectorAll(".letter a")].map((link) => link.href)).size`))
}

func (s *shop) namesWhatItActsOn(t *testing.T) {
	b := s.open(t, s.lettersWith(noTemplate))
	b.await(".summary", "5 dead letters in "+s.Name("mail"))
	b.click(".all")
	b.await("dialog[open]", "Redrive 5 dead letters in "+s.Name("mail"), noTemplate, "Until")
	b.click(".dismiss")
	b.choose("service", s.Name("payment"))
	b.await(".summary", "No dead letters in "+s.Name("payment"))
	assert.Equal(t, "1", b.count(".all[aria-disabled]"), "nothing is left that acts on the first service")
}

func (s *shop) reportsAFailedResume(t *testing.T) {
	b := s.open(t, "#flows/shipped-1100")
	b.click(".resume")
	b.confirm("Redrive 1 dead letter")
	b.fill("text", "half an i")
	b.await(".hop .outcome.bad[data-phase=done]", "1 failed again", mailboxFull)
	b.awaitGone("[aria-busy]")
	b.awaitRefresh()
	b.press("d")
	assert.Equal(t, "half an id", b.value("text"))
}

func (s *shop) correctsALetter(t *testing.T) {
	b := s.chromium.open(t, serve(t, s.Rig, console.Console{Refresh: refresh, Bodies: true}), s.lettersWith(markup))
	b.click(".read")
	b.await(".body", "customer-5", "ce_id")
	assert.Contains(t, b.value("body"), `"order":"order-1005"`)
	b.inspect("body")
	b.fill("body", `{"order":"fixé"}`)
	assert.Equal(t, "1", b.count(".send[aria-disabled]"), "a plain redrive would drop the correction")
	b.click(".correct")
	b.await("dialog[open]", "Corrected, 17 bytes")
	b.confirm("Redrive 1 dead letter")
	b.await(".letter .outcome.good", "1 handled")
	mailed, _ := s.mailed.Load(markup)
	assert.Equal(t, mailing{Order: "fixé"}, mailed)
}

func (s *shop) emptiesTheDeadLetters(t *testing.T) {
	b := s.open(t, s.lettersWith(noTemplate))
	b.await("header nav", "233") // the count that the list is compared with
	b.click(".letter .discard")
	b.await(".confirm:not([aria-disabled])", "Discard 1 dead letter")
	b.fill("reason", "a test order\r")
	b.await(".letter.closed .outcome", "1 of 1 dead letter discarded")
	b.await(".search .list", "Changed: list again")
	b.click(".discard-all")
	b.await(".confirm:not([aria-disabled])", "Discard 4 dead letters")
	b.fill("reason", "test orders\r")
	b.await(".summary", "No dead letters")

	s.mailFixed.Store(true)
	row := s.finding("dead", "mail")
	b.visit("#overview")
	b.click(row + " .redrive")
	b.await("dialog[open]", "1 held back")
	b.confirm("Redrive 227 dead letters")
	b.await(row+" .outcome[data-phase=done]", "227 of 227 dead letters redriven. 227 handled.")
	b.click(row + " .anyway")
	b.confirm("Redrive 1 dead letter")
	b.await(row, "1 of 1 dead letter redriven. 1 handled.", "No longer reported")
	_, wasMailed := s.mailed.Load("shipped-1000")
	assert.False(t, wasMailed, "a discarded letter is not redriven")
}
