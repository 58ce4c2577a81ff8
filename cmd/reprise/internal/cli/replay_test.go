package cli_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/cmdline"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay/control"
)

func TestTheCheckForUnsentPostsNamesTheMissingTopic(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	w, sh := rig.Start("shop"), operator(t, rig)
	_, err := w.Store().Deposit(t.Context(), message.Topic[[]byte]("absent").New("k", []byte("1")))
	require.NoError(t, err)
	sh.expect(0, "stalled", rig.Name("shop")) // it is too young

	services := decode[[]control.Service](t, sh.expect(0, "status", "--json"))
	posted := services[0].Status.OldestUnsent
	services[0].Status.OldestUnsent = posted.Add(-time.Hour)
	check := stalled.FromStatus(services).Findings[0].Fixes[0].Command
	assert.Contains(t, sh.paste(4, check, "--to", cmdline.Time(posted.Add(time.Second))), "Unavailable: absent")
}

func TestAReplayOrReleaseThatTheBrokerDoesNotTakeExitsWith4(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	out, w, sh := rig.Topic("out", 1), rig.Start("shop"), operator(t, rig)
	body := make([]byte, 200_000)
	_, _ = rand.Read(body)
	_, err := w.Store().Deposit(t.Context(), out.New("k", body))
	require.NoError(t, err)
	replaytest.Deposit(rig, w.Store(), out, 0)
	_, err = rig.Admin().DeleteTopic(t.Context(), out.Name())
	require.NoError(t, err)

	replay := []string{"replay", "-s", rig.Name("shop"), "--topic", out.Name()}
	missing := sh.expect(4, replay...)
	assert.Contains(t, missing, "1 matched, 0 resent")
	assert.Contains(t, missing, "Unavailable: "+out.Name())

	rig.Topic("out", 1, map[string]string{"max.message.bytes": "100000"})
	assert.Contains(t, sh.expect(4, replay...), "1 left out as parked")
	assert.Contains(t, sh.expect(4, "dead", "redrive", "--parked", "--all", "-s", rig.Name("shop")), "1 parked post matched, 0 released.\n  1 still parked")
}
