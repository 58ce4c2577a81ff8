package cli_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/replay/deadletter"
)

func TestAPausedHandlerIsListedUntilItIsResumed(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	fragile, sh := replaytest.StartFragile(rig, "unused"), operator(t, rig)
	fragile.Fixed.Store(true)
	pause := []string{"pause", "-s", rig.Name("fragile"), "--by=ada", "--reason=the bank\x1b[2J is down"}

	assert.Contains(t, sh.expect(1, append(pause, "--handler=absent")...), "it has take")
	assert.Contains(t, sh.expect(0, append(pause, "--dry-run")...), "would be paused")
	sh.expect(0, "stalled")
	assert.Contains(t, sh.expect(0, append(pause, "--handler=take")...), "take of "+rig.Name("fragile")+": paused.")
	assert.Contains(t, sh.expect(0, append(pause, "--handler=take")...), "paused already")
	rig.Produce(workertest.Record(fragile.Topic, "held", "key", ""))

	shown := sh.expect(4, "stalled")
	assert.Contains(t, shown, "take is paused by ada")
	assert.NotContains(t, shown, "\x1b")
	assert.Empty(t, fragile.Handled)
	sh.paste(0, sh.awaitFindings(stalled.Paused).Findings[0].Fixes[0].Command)
	rig.Await("the message is handled", func() bool { return len(fragile.Handled) == 1 })
	sh.awaitFindings()
}

func TestAFailingMessageIsListedWithItsIDAndError(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	in, sh := rig.Topic("in", 1), operator(t, rig)
	var fixed atomic.Bool
	rig.StartWith(rig.Config("shop", "MAX_ATTEMPTS=1000"), dispatcher.Handle("take", in, func(context.Context, *dispatcher.Request[[]byte]) error {
		if !fixed.Load() {
			return errors.New("card declined")
		}
		return nil
	}))
	replaytest.AwaitLeaders(rig, "shop")
	rig.Produce(workertest.Record(in.Name(), "pay-42", "key", ""))

	finding := sh.awaitFindings(stalled.Failing).Findings[0]
	assert.Contains(t, finding.Cause, "card declined")
	assert.EqualValues(t, "pay-42", finding.Examples[0].ID)
	assert.WithinRange(t, finding.Since, time.Now().Add(-time.Hour), time.Now())
	assert.Contains(t, sh.paste(4, finding.Fixes[0].Command), "pay-42 on "+in.Name())
	assert.Contains(t, sh.paste(0, finding.Fixes[1].Command, "--dry-run"), "would be paused")
}

func TestARerunRunsTheChosenMessagesAndItsFailureIsALetterOfItsOwn(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	fragile, sh, service := replaytest.StartFragile(rig, "declined"), operator(t, rig), rig.Name("fragile")
	fragile.Fixed.Store(true)
	rig.Produce(workertest.Record(fragile.Topic, "a", "1", "x"), workertest.Record(fragile.Topic, "b\x00", "2", "y"))
	rig.AwaitCommitted("fragile", fragile.Topic, 2)
	<-fragile.Handled
	<-fragile.Handled
	rerun := []string{"rerun", "-s", service, "--handler=take"}

	assert.Contains(t, sh.expect(0, append(rerun, "--from=1h", "--dry-run")...), "2 matched, 2 would be sent to run again")
	sh.expect(4, append(rerun, "--from=2h", "--to=1h")...)
	assert.Contains(t, sh.expect(1, "rerun", "-s", service, "--handler=absent", "--from=1h"), "it has take")
	sh.stdin = "id\r\n\"b\\x00\"\r\nunknown\r\n"
	assert.Contains(t, sh.expect(4, append(rerun, "--message-ids-file=-")...), "1 id matched nothing:\n    unknown")
	rig.AwaitCommitted("fragile", wire.RedriveTopic(service), 1)
	assert.Equal(t, "b\x00", (<-fragile.Handled).ID)

	fragile.Fixed.Store(false)
	sh.expect(0, append(rerun, "--message-id=a", "--id=again")...)
	rig.AwaitCommitted("fragile", wire.RedriveTopic(service), 2)
	letter := decode[deadletter.DeadLetter](t, sh.expect(0, "dead", "list", "-s", service, "--json"))
	assert.Equal(t, deadletter.Open, letter.State, "the first run is done, and the rerun is not")
	assert.Equal(t, "again", letter.Rerun)
	traced := sh.expect(4, "trace", "a")
	assert.Equal(t, 1, strings.Count(traced, "a on "+fragile.Topic), traced)
	assert.Contains(t, traced, "in rerun again")
	_, redrive, found := strings.Cut(traced, "resume with:")
	require.True(t, found, traced)

	fragile.Fixed.Store(true)
	sh.paste(0, strings.SplitN(redrive, "\n", 2)[0])
	rig.AwaitCommitted("fragile", wire.RedriveTopic(service), 3)
	assert.Equal(t, "a", (<-fragile.Handled).ID)
	sh.expect(0, "trace", "a")
	assert.Empty(t, fragile.Handled)
}

func TestARerunOfMoreIDsThanFitACommandGoesInParts(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	fragile, sh := replaytest.StartFragile(rig, "unused"), operator(t, rig)
	fragile.Fixed.Store(true)
	id := func(n int) string { return fmt.Sprintf("%04d%s", n, strings.Repeat("x", 250)) }
	for n := range 1000 {
		sh.stdin += id(n) + "\n"
	}
	rig.Produce(workertest.Record(fragile.Topic, id(0), "1", ""), workertest.Record(fragile.Topic, id(999), "2", ""))
	rig.AwaitCommitted("fragile", fragile.Topic, 2)

	shown := sh.expect(4, "rerun", "-s", rig.Name("fragile"), "--handler=take", "--message-ids-file=-", "--id=many")
	assert.Regexp(t, `(?s)2 matched, 2 sent.*998 ids matched nothing`, shown)
	assert.Regexp(t, `(?s)many\.2 .*ids=500.*many\.1 .*ids=500`, sh.expect(0, "jobs"))
}
