package cli_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// lossy is a shop whose messages were deleted while their reader was down.
type lossy struct {
	*workertest.Rig
	shell
	shop    *workertest.Running
	out     message.TopicOf[[]byte]
	lost    []string
	handled chan string
}

// lose has the reader read the topic before the loss, unless it is new.
func lose(t *testing.T, n int, readerIsNew bool, settings ...string) *lossy {
	t.Parallel()
	rig := workertest.Embedded(t)
	l := &lossy{Rig: rig, shell: operator(t, rig), out: rig.Topic("out", 1), handled: make(chan string, 2*n)}
	reader := dispatcher.Handle("take", l.out, func(_ context.Context, req *dispatcher.Request[[]byte]) error {
		l.handled <- req.Message.ID
		return nil
	})
	if l.shop = rig.StartWith(rig.Config("shop", settings...)); !readerIsNew {
		rig.Start("reader", reader).Stop()
	}
	l.lost = replaytest.Deposit(rig, l.shop.Store(), l.out, n)
	rig.Lose(l.out.Name())
	rig.StartWith(rig.Config("reader", settings...), reader)
	replaytest.AwaitLeaders(rig, "shop", "reader")
	return l
}

func (l *lossy) awaitHandled(ids []string) {
	l.t.Helper()
	l.Await("the reader has them", func() bool { return len(l.handled) >= len(ids) })
	var handled []string
	for len(l.handled) > 0 {
		handled = append(handled, <-l.handled)
	}
	assert.ElementsMatch(l.t, ids, handled)
	assert.Empty(l.t, l.ReadAll(l.out.Name()), "the topic's other readers see nothing")
}

func TestStalledFindsALossAndItsCommandRepairsIt(t *testing.T) {
	l := lose(t, 7, false, "LEASE_TTL=2s")
	var finding stalled.Finding
	l.Await("all seven are found", func() bool { finding = l.awaitFindings(stalled.Lost).Findings[0]; return finding.Count == 7 })
	assert.Equal(t, []string{l.Name("reader"), l.Name("shop"), l.out.Name()}, []string{finding.Service, finding.Poster, finding.Topic})

	shown := l.expect(4, "stalled")
	t.Log(shown)
	assert.Contains(t, shown, "LOST "+l.Name("reader")+": it never got 7 messages")
	assert.Contains(t, shown, l.lost[0])
	assert.Contains(t, shown, finding.Fixes[0].Command)
	assert.Contains(t, l.expect(0, "status"), "never got 7 messages")
	l.expect(0, "stalled", l.Name("shop"))
	assert.Equal(t, []string{l.Name("reader"), l.Name("shop")}, decode[stalled.Report](t, l.expect(4, "stalled", l.Name("shop")+", "+l.Name("reader"), "--json")).Asked)
	var listed []string
	for line := range strings.Lines(l.expect(4, "audit", "missing", "-s", l.Name("reader"), "--json")) {
		listed = append(listed, decode[struct{ ID string }](t, line).ID)
	}
	assert.ElementsMatch(t, l.lost, listed)

	l.paste(2, finding.Fixes[1].Command) // an accept needs its reason filled in
	assert.Contains(t, l.paste(4, finding.Fixes[0].Command, "--dry-run"), "7 missing, 7 would be repaired")
	assert.Empty(t, l.handled)
	l.run(append(strings.Fields(finding.Fixes[0].Command)[1:], "--id=fix-1", "--by=ada", "--reason=incident 7")...)
	l.awaitHandled(l.lost)
	l.awaitFindings()
	assert.Contains(t, l.expect(0, "stalled"), "Nothing is stalled in "+l.Name("reader"))
	assert.Contains(t, l.expect(0, "audit", "--from=1h"), "7 messages checked, 7 received, 0 missing.")
	l.expect(0, "audit", "missing", "-s", l.Name("reader"))
	assert.Regexp(t, `fix-1 +audit +done +posters=\S+ topics=\S+ from=\S+ to=\S+ repair +\d missing, 7 repaired, 0 accepted +ada +incident 7`, l.expect(0, "jobs"))
}

func TestAnAcceptedLossIsNoLongerListed(t *testing.T) {
	l := lose(t, 2, false)
	results := decode[[]replay.Result](t, l.expect(4, "audit", "--from=1h", "--topic", l.out.Name(), "--json"))
	require.Len(t, results, 1, "the shop reads nothing")
	assert.Equal(t, 2, results[0].Audit.Missing)
	assert.Contains(t, results[0].By, "@")

	accept := l.awaitFindings(stalled.Lost).Findings[0].Fixes[1].Command
	assert.Contains(t, l.paste(4, accept, "--reason=test orders", "--dry-run"), "2 would be accepted")
	assert.Contains(t, l.paste(0, accept, "--reason=test orders"), "0 missing, 2 accepted as lost")
	l.awaitFindings()
	assert.Empty(t, l.handled)
}

func TestHistoryIsMissingOnlyWithForce(t *testing.T) {
	l := lose(t, 3, true)
	assert.Contains(t, l.expect(0, "audit", "--from=1h"), "3 not lost, but before_first_read")
	_, fix, _ := strings.Cut(l.expect(4, "audit", "--from=1h", "--force"), "repair:")
	fix, _, _ = strings.Cut(fix, "\n")
	l.run(strings.Fields(fix)[1:]...)
	l.awaitHandled(l.lost)
}

func TestAnAuditSaysWhatItCannotCheck(t *testing.T) {
	l := lose(t, 1, false)
	for want, args := range map[string][]string{
		l.Name("reader") + " does not read other: it reads " + l.out.Name(): {"-s", l.Name("reader"), "--topic=other"},
		l.Name("shop") + " reads no topic":                                  {"-s", l.Name("shop")},
		"no service reads other":                                            {"--topic=other"},
	} {
		got := l.run(append([]string{"audit", "--from=1h"}, args...)...)
		assert.Equal(t, 1, got.code)
		assert.Contains(t, got.err, want)
	}

	replaytest.Deposit(l.Rig, l.Start("other").Store(), l.out, 1)
	replaytest.AwaitLeaders(l.Rig, "other")
	l.shop.Stop()
	var got outcome
	l.Await("the reader answers within a short wait, and the shop does not", func() bool {
		got = l.run("audit", "--from=1h", "-s", l.Name("reader"), "--wait=500ms")
		return strings.Contains(got.out, "and more that cannot be checked") && strings.Contains(got.out, "messages from "+l.Name("shop")+" cannot be checked")
	})
	assert.Equal(t, 3, got.code, "an audit that a poster did not answer must not pass for a clean one")
	assert.Contains(t, l.expect(4, "stalled", "--wait=50ms"), "SILENT "+l.Name("shop"))
	l.expect(3, "jobs", "--wait=50ms")
}

func TestAReplayForOneReaderReachesNoOther(t *testing.T) {
	l := lose(t, 3, false)
	replayFor := []string{"replay", "-s", l.Name("shop"), "--from=1h", "--for"}
	assert.Contains(t, l.run(append(replayFor, l.Name("reader"), "--topic=other")...).err, "does not read other")
	assert.Contains(t, l.run(append(replayFor, l.Name("shop"))...).err, "reads no topic")
	l.expect(3, append(replayFor, "raeder", "--wait=50ms")...)

	replaytest.Deposit(l.Rig, l.shop.Store(), l.Topic("unread", 1), 2)
	assert.Contains(t, l.expect(0, append(replayFor, strings.ToUpper(l.Name("reader")))...), "3 matched, 3 resent")
	l.awaitHandled(l.lost)
	jobs := decode[control.JobList](t, l.expect(0, "jobs", "-s", l.Name("shop"), "--json")).Jobs
	require.Len(t, jobs, 1)
	assert.Equal(t, l.Name("reader"), jobs[0].Command.For)
}
