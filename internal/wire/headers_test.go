package wire_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/message"
)

func TestDeadLetterHeadersDoNotGrowFromRoundToRound(t *testing.T) {
	letter := wire.DeadLetter{
		Original: record("body", "a", "1"), Partition: 2, Offset: 9, Service: "s", Handler: "h", ID: "id",
		Error: "failed", Attempts: 8, Redrives: 1, FailedAt: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC),
	}
	first := letter.Record("s.dead")
	read, ok := wire.ReadDeadLetter(first)
	require.True(t, ok)
	assert.Equal(t, letter, read)
	assert.Equal(t, first, read.Record("s.dead"))

	_, ok = wire.ReadDeadLetter(record("body"))
	assert.False(t, ok)
}

func TestADraftCannotPassForAReplay(t *testing.T) {
	for _, name := range []string{wire.HeaderReplay, wire.HeaderHops, wire.HeaderForced} {
		_, err := message.Draft{Topic: "orders"}.WithHeader(name, "1").Record("id", "", time.Time{})
		assert.ErrorContains(t, err, "Reprise's to write", name)
	}
}

func marked() wire.DeadLetter {
	return wire.DeadLetter{Original: record("body", "ce_id", "1", "ce_source", "a/b"), Service: "s", Handler: "h", ID: "1", Rerun: "r", Decoded: 7}
}

// rewrittenByAnOlderWorker keeps the headers that the first release does not know, and appends its own.
func rewrittenByAnOlderWorker(r message.Record) message.Record {
	own := wire.DeadLetter{Original: record(""), Service: "s", ID: "1"}.Record("s.dead").Headers
	for _, header := range own {
		r.Headers = r.Headers.Without(header.Key)
	}
	r.Headers = append(r.Headers, own...)
	return r
}

func TestAProducerCannotMarkALetter(t *testing.T) {
	corrected, discarded, resent := marked(), marked(), marked()
	corrected.Correct([]byte("other"))
	discarded.Discarded, discarded.Reason, discarded.By, resent.Resent = true, "why", "who", true
	plain := wire.DeadLetter{Original: record(""), Service: "s", ID: "1"}.Record("s.dead")
	for _, letter := range []wire.DeadLetter{corrected, discarded, resent} {
		forged := letter.Record("orders")
		for _, header := range forged.Headers[len(forged.Headers.Without("reprise-rerun"))-1:] {
			if plain.Headers.Get(header.Key) == "" {
				_, err := message.Draft{Topic: "orders"}.WithHeader(header.Key, "1").Record("id", "", time.Time{})
				assert.ErrorContains(t, err, "Reprise's to write", header.Key)
			}
		}

		msg, first, err := wire.Reader{}.ReadInput(forged, message.Position{Topic: "orders"}, "s.redrive")
		require.NoError(t, err)
		assert.False(t, msg.Resent || msg.Corrected || msg.RerunID != "" || first.Discarded)
		first.Service = "s"
		for _, stored := range []message.Record{first.Record("s.dead"), rewrittenByAnOlderWorker(forged)} {
			read, ok := wire.ReadDeadLetter(stored)
			require.True(t, ok)
			assert.False(t, read.Resent || read.Discarded || read.Corrected() || read.Rerun != "" || read.Decoded != 0)
		}
	}
}

func TestAMarkerHasTheLettersIdentityAndNoneOfItsContent(t *testing.T) {
	letter := marked()
	letter.Original.Key, letter.Error = []byte("key"), "echoes the body"
	letter.Discarded, letter.Reason, letter.By = true, "a test order", "ana"
	marker := letter.Record("s.redrive")
	assert.Nil(t, marker.Key)
	assert.Nil(t, marker.Value)
	for _, name := range []string{"ce_id", "reprise-error", "reprise-topic"} {
		assert.Empty(t, marker.Headers.Get(name), "an older worker must not take it for a redrive")
	}

	read, ok := wire.ReadDeadLetter(marker)
	require.True(t, ok)
	assert.Equal(t, letter.Identity(), read.Identity())
	assert.Equal(t, []string{"a test order", "ana", "r"}, []string{read.Reason, read.By, read.Rerun})
	assert.False(t, read.IsRedrive() || read.Corrected())
}
