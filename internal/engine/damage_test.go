package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/memory"
	"github.com/reprise/reprise/message"
)

func TestADamagedPostIsParkedAndBlocksNoOther(t *testing.T) {
	p := start(t, memory.New())
	drafts := []message.Draft{post("key", "1"), post("key", "2"), post("key", "3"), post("other", "4")}
	_, err := p.DepositWith(t.Context(), drafts, func(rows []boxes.OutboxRow) error {
		rows[1].Content = rows[1].Content[:len(rows[1].Content)/2]
		return p.Driver().Commit(t.Context(), []boxes.Change{{Posts: rows}})[0]
	})
	require.NoError(t, err)

	require.NoError(t, p.SendDue(t.Context(), p.queued(boxes.Due)))

	assert.ElementsMatch(t, []string{"1", "3", "4"}, p.broker.log())
	assert.Empty(t, p.queued(boxes.Due))
	parked := p.queued(boxes.Parked)
	require.Len(t, parked, 1)
	assert.Contains(t, parked[0].Refusal, "a stored row is damaged")

	report, err := p.SendParked(t.Context(), t.Context(), parked, nil)
	require.NoError(t, err)
	assert.Zero(t, report.Resent, "a release must not send an empty record in its place")
	assert.Len(t, p.broker.log(), 3)

	_, err = p.SendParked(t.Context(), t.Context(), parked, []string{parked[0].Record.Topic})
	require.NoError(t, err)
	assert.Contains(t, p.queued(boxes.Parked)[0].Refusal, "a stored row is damaged", "an unavailable topic is not its cause")
}
