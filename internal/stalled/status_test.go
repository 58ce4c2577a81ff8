package stalled_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

func service(name string, status replay.Status) control.Service {
	return control.Service{Name: name, Profile: &replay.Profile{Topics: []string{"in"}, Audit: "report"}, Status: &status}
}

func TestABusyServiceIsNotStalled(t *testing.T) {
	report := stalled.FromStatus([]control.Service{service("shop", replay.Status{
		Lag: map[string]int64{"in": 1e6}, Outstanding: 5000, OldestUnsent: time.Now(), Timers: 9, NextTimer: time.Now().Add(time.Hour),
		Jobs: []replay.Result{{State: replay.Running}},
	})})
	assert.Empty(t, report.Findings)
	assert.Empty(t, report.Unchecked)
}

func TestFindingsComeWorstFirstAndEachFixIsAValidCommand(t *testing.T) {
	hourAgo, dayAgo := time.Now().Add(-time.Hour), time.Now().Add(-24*time.Hour)
	loss := func(from time.Time) []replay.Loss {
		return []replay.Loss{{Poster: "p", Topic: "in", Count: 1, From: from, To: from.Add(time.Millisecond)}}
	}
	report := stalled.FromStatus([]control.Service{
		service("a", replay.Status{Pauses: []replay.Pause{{Handler: "it's", Since: dayAgo}}, Parked: 1, Losses: loss(hourAgo)}),
		service("b", replay.Status{Losses: loss(dayAgo), Outstanding: 1, OldestUnsent: hourAgo, Failing: []replay.FailingHandler{
			{Handler: "take", Paused: 1, Oldest: []replay.FailingMessage{{ID: "--json", Since: hourAgo}}},
		}}),
		{Name: "c", Problem: "no worker answers"},
	})

	var order, commands []string
	for _, finding := range report.Findings {
		order = append(order, string(finding.Kind)+" "+finding.Service)
		require.NotEmpty(t, finding.Fixes)
		commands = append(commands, finding.Fixes[0].Command)
		if run := finding.Fixes[0].Run; run != nil {
			require.NoError(t, protocol.CheckRequest(*run))
		}
	}
	assert.Equal(t, []string{"silent c", "lost b", "lost a", "unsent b", "failing b", "parked a", "paused a"}, order)
	assert.Subset(t, commands, []string{`reprise trace '"--json"'`, `reprise resume --service=a --handler='it'\''s'`})
	assert.Equal(t, []string{"a", "b"}, report.Asked)
}

func TestWhatCannotBeCheckedIsANoteAndNoFinding(t *testing.T) {
	off := service("off", replay.Status{})
	off.Profile.Audit = "off"
	report := stalled.FromStatus([]control.Service{off, service("shop", replay.Status{Unchecked: []replay.Unchecked{{Topic: "in", Why: "its handler has no inbox"}}})})
	assert.Empty(t, report.Findings)
	assert.Equal(t, []stalled.Note{
		{Service: "off", Kind: stalled.Lost, What: "lost messages", Why: "its REPRISE_AUDIT is off"},
		{Service: "shop", Kind: stalled.Lost, What: "messages on in", Why: "its handler has no inbox"},
	}, report.Unchecked)
}

func TestAPausedHandlerThatWasFailingIsNotToBePausedAgain(t *testing.T) {
	failing := []replay.FailingHandler{{Handler: "take", Failing: 1, Oldest: []replay.FailingMessage{{ID: "a"}}}}
	for paused, want := range map[string][]string{"take": {"trace"}, "": {"trace"}, "other": {"trace", "pause"}} {
		finding := stalled.FromStatus([]control.Service{service("shop", replay.Status{Failing: failing, Pauses: []replay.Pause{{Handler: paused}}})}).Findings[0]
		var actions []string
		for _, fix := range finding.Fixes {
			actions = append(actions, fix.Action)
		}
		assert.Equal(t, want, actions, paused)
		assert.Equal(t, len(want) == 1, strings.Contains(finding.Advice, "resume"), finding.Advice)
	}
}
