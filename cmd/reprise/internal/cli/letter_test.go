package cli_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/message"
)

// letters is a service that has dead-lettered some messages.
type letters struct {
	*workertest.Rig
	shell
	fragile *replaytest.Fragile
}

// deadLetter takes ids and bodies in turn.
func deadLetter(t *testing.T, pairs ...string) *letters {
	t.Parallel()
	rig := workertest.Embedded(t)
	l := &letters{Rig: rig, shell: operator(t, rig), fragile: replaytest.StartFragile(rig, "declined\x1b[2J\nsecond line")}
	for pair := range slices.Chunk(pairs, 2) {
		rig.Produce(workertest.Record(l.fragile.Topic, pair[0], "key\x07", pair[1], "note\x1b", "\u202evalue"))
	}
	rig.AwaitCommitted("fragile", l.fragile.Topic, int64(len(pairs)/2))
	return l
}

func (l *letters) dead(code int, args ...string) string {
	l.t.Helper()
	return l.expect(code, slices.Concat([]string{"dead"}, args, []string{"-s", l.Name("fragile")})...)
}

func (l *letters) awaitRedriven(n int64) {
	l.t.Helper()
	l.AwaitCommitted("fragile", wire.RedriveTopic(l.Name("fragile")), n)
}

func TestALetterIsShownWholeAndSafely(t *testing.T) {
	const textual, binary = "{\r\n\t\"amount\": \"\x1b[31m\"\r\n}", "\x00\x00\x01\xff\x1b"
	l := deadLetter(t, "text", textual, "bytes", binary, "text", "another message with the id")

	assert.Contains(t, l.run("dead", "show", "-s", l.Name("fragile"), "text").err, "several dead letters match")
	first := decode[struct{ Ref string }](t, l.dead(0, "list", "--json", "--limit=1"))
	shown := l.dead(0, "show", "--ref", first.Ref) + l.dead(0, "show", "bytes")
	t.Log(shown)
	for _, part := range []string{"amount", "second line", `"key\a"`, `"note\x1b"`, "00 00 01 ff 1b", "state:     open"} {
		assert.Contains(t, shown, part)
	}
	assert.NotRegexp(t, `[\p{Cc}\p{Cf}]`, strings.ReplaceAll(shown, "\n", ""))
	assert.Equal(t, textual, l.dead(0, "show", "--ref", first.Ref, "--body"))
	assert.Equal(t, binary, l.dead(0, "show", "--id=bytes", "--body"))
	whole := decode[struct{ Key, Body []byte }](t, l.dead(0, "show", "bytes", "--json"))
	assert.Equal(t, []string{"key\x07", binary}, []string{string(whole.Key), string(whole.Body)})
	l.dead(4, "show", "unknown")
}

func TestADiscardedLetterIsClosedAndCanStillBeRedriven(t *testing.T) {
	l := deadLetter(t, "a", "1", "b", "2")
	l.fragile.Fixed.Store(true)
	assert.Equal(t, 2, l.awaitFindings(stalled.Dead).Findings[0].Count)

	l.dead(1, "discard", "--all", "--reason", strings.Repeat("r", 1025))
	l.dead(1, "discard", "--all", "--reason=r", "--by", strings.Repeat("b", 257))
	assert.Contains(t, l.dead(0, "discard", "--all", "--reason=r", "--dry-run"), "2 would be discarded")
	assert.Contains(t, l.dead(0, "discard", "--id=a", "--reason=refunded by hand", "--by=ada"), "1 dead letter matched, 1 discarded")
	l.dead(4, "discard", "--id=a", "--reason=again")
	assert.Regexp(t, `state: +discarded\nby: +ada\nreason: +refunded by hand`, l.dead(0, "show", "a"))
	assert.Contains(t, l.expect(0, "trace", "a"), "ada discarded it: refunded by hand")
	finding := l.awaitFindings(stalled.Dead).Findings[0]
	assert.Equal(t, 1, finding.Count)
	assert.Contains(t, l.paste(0, finding.Fixes[2].Command, "--reason=spam"), "1 discarded")
	l.awaitRedriven(2)
	assert.Empty(t, l.fragile.Handled)
	l.expect(0, "stalled")

	l.dead(0, "redrive", "--closed", "--id=a")
	l.awaitRedriven(3)
	assert.Equal(t, "1", string((<-l.fragile.Handled).Body))
	assert.Contains(t, l.dead(0, "show", "a"), "redriven")
}

func TestACorrectedBodyGoesToExactlyOneLetter(t *testing.T) {
	l := deadLetter(t, "a", "wrong", "b", "wrong")
	l.stdin = "still wrong"
	assert.Contains(t, l.run("dead", "redrive", "-s", l.Name("fragile"), "--all", "--body-file=-").err, "several match")
	assert.Empty(t, l.ReadAll(wire.RedriveTopic(l.Name("fragile"))))
	l.dead(4, "redrive", "--id=unknown", "--body-file=-")
	for _, l.stdin = range []string{"\ufeffok", "\xff\xfeo\x00k\x00"} {
		assert.Contains(t, l.run("dead", "redrive", "-s", l.Name("fragile"), "--id=a", "--body-file=-").err, "byte-order mark")
	}

	l.stdin = "still wrong"
	l.dead(0, "redrive", "--id=a", "--body-file=-")
	l.awaitRedriven(1)
	assert.Equal(t, 3, strings.Count(l.dead(0, "list"), "\n"), "the second failure replaces the first")
	assert.Contains(t, l.dead(0, "show", "a"), "as an operator corrected it\n\nstill wrong")

	l.fragile.Fixed.Store(true)
	l.stdin = "right\xff\r\n"
	l.dead(0, "redrive", "--id=a", "--body-file=-")
	l.awaitRedriven(2)
	handled := <-l.fragile.Handled
	assert.Equal(t, []string{"a", l.stdin}, []string{handled.ID, string(handled.Body)})
	l.expect(0, "trace", "a")
}

func TestStalledListsTheWorstFirst(t *testing.T) {
	l := deadLetter(t, "a", "1")
	out := l.Topic("out", 1)
	_, err := l.fragile.Store().Park(t.Context(), message.Record{Topic: out.Name(), Value: []byte("large")}, assert.AnError)
	require.NoError(t, err)
	l.expect(0, "pause", "-s", l.Name("fragile"))

	findings := l.awaitFindings(stalled.Parked, stalled.Dead, stalled.Paused).Findings
	t.Log(l.expect(4, "stalled"), l.expect(0, "status"), l.expect(0, "jobs"))
	assert.Contains(t, findings[0].Cause, assert.AnError.Error())
	l.fragile.Fixed.Store(true)
	for _, finding := range findings {
		l.paste(0, finding.Fixes[0].Command)
	}
	l.awaitFindings()
	l.awaitRedriven(1)
	assert.Len(t, l.fragile.Handled, 1)
	assert.Len(t, l.ReadAll(out.Name()), 1)
}
