package engine_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/memory"
	"github.com/reprise/reprise/internal/engine"
	"github.com/reprise/reprise/internal/engine/resend"
	"github.com/reprise/reprise/internal/engine/sender"
	"github.com/reprise/reprise/message"
)

func TestASendNeverPassesOneThatFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, memory.New())
		until := time.Now().Add(time.Hour)
		p.broker.answer = func(record message.Record) error {
			if string(record.Value) == "1" && time.Now().Before(until) {
				return errors.New("not enough replicas")
			}
			return nil
		}
		p.deliver(p.commit(copyOf("m", 1), post("k", "1"), post("k", "2"), message.Draft{Topic: "other", Body: []byte("3")}))
		assert.Equal(t, []string{"1", "2", "3"}, p.broker.log())
	})
}

func TestARefusedPostIsParkedAndCanBeReleased(t *testing.T) {
	p := start(t, memory.New())
	p.broker.answer = func(record message.Record) error {
		if string(record.Value) == "large" {
			return fmt.Errorf("%w: too large", sender.ErrUndeliverable)
		}
		return nil
	}
	p.deliver(p.commit(copyOf("m", 1), post("k", "1"), post("k", "large"), post("k", "2")))
	parked := p.queued(boxes.Parked)
	require.Equal(t, []string{"large"}, bodies(parked))
	assert.Contains(t, parked[0].Refusal, "too large")
	assert.Equal(t, map[resend.Reason]int{resend.IsParked: 1}, p.replay("m", replayID("r")).LeftOut)

	p.broker.answer = nil
	report, err := p.SendParked(t.Context(), t.Context(), parked, nil)
	require.NoError(t, err)
	assert.Equal(t, resend.Report{Matched: 1, Resent: 1}, report)
	require.NoError(t, p.SendDue(t.Context(), p.queued(boxes.Due)))
	assert.Equal(t, []string{"1", "2", "large", "1@r", "2@r"}, p.broker.log())
	backlog, err := p.Backlog(t.Context())
	require.NoError(t, err)
	assert.Zero(t, backlog)
}

func TestAPostThatStaysParkedHasItsLatestCause(t *testing.T) {
	p := start(t, memory.New())
	p.fail("a", fmt.Errorf("%w: too large", sender.ErrUndeliverable), time.Hour)
	p.deliver(p.commit(copyOf("m", 1), post("k", "a")))

	p.fail("a", fmt.Errorf("%w: invalid timestamp", sender.ErrUndeliverable), time.Hour)
	p.sendParked()
	parked := p.queued(boxes.Parked)
	assert.Contains(t, parked[0].Refusal, "invalid timestamp")

	_, err := p.SendParked(t.Context(), t.Context(), parked, []string{parked[0].Record.Topic})
	require.NoError(t, err)
	assert.Equal(t, sender.ErrTopicUnavailable.Error(), p.queued(boxes.Parked)[0].Refusal)
}

func TestTheMarkOfAFirstSendDoesNotSwallowAReplay(t *testing.T) {
	p := start(t, memory.New())
	sent, err := p.Send(t.Context(), p.commit(copyOf("m", 1), post("k", "a")))
	require.NoError(t, err)
	p.replay("m", replayID("r"))
	require.NoError(t, p.Mark(t.Context(), sent))

	require.NoError(t, p.SendDue(t.Context(), p.queued(boxes.Due)))
	assert.Equal(t, []string{"a", "a@r"}, p.broker.log())
	assert.Empty(t, p.queued(boxes.Due))
}

func TestTheMarkOfOneReplayDoesNotSwallowTheNext(t *testing.T) {
	p := start(t, memory.New())
	p.deliver(p.commit(copyOf("m", 1), post("k", "a")))
	p.replay("m", replayID("first"))
	underWay := p.queued(boxes.Due)
	p.replay("m", replayID("second"))
	require.NoError(t, p.SendDue(t.Context(), underWay))
	require.NoError(t, p.SendDue(t.Context(), p.queued(boxes.Due)))
	assert.Equal(t, []string{"a", "a@first", "a@second"}, p.broker.log())
}

func TestTheMarkOfAReplayLeavesAPostNeverSent(t *testing.T) {
	p := start(t, memory.New())
	p.commit(copyOf("m", 1), post("k", "a"))
	p.replay("m", replayID("r"))
	require.NoError(t, p.SendDue(t.Context(), p.queued(boxes.Due)))

	unsent, err := p.Unsent(t.Context(), p.seen(copyOf("m", 1)))
	require.NoError(t, err)
	assert.Equal(t, []string{"a"}, bodies(unsent))
}

func TestNothingUnsentExpiresAndAPostOutlivesItsEntry(t *testing.T) {
	const retention = time.Hour
	synctest.Test(t, func(t *testing.T) {
		database := memory.New()
		opener := func(service string, retention time.Duration) *engine.Store {
			store, err := engine.Open(t.Context(), database.Open, memory.URL, engine.Options{
				Service: service, Retention: retention, Producer: &broker{}, LeaseTTL: time.Hour,
			})
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, store.Close()) })
			return store
		}
		limited, keeping := &process{Store: opener("limited", retention), t: t}, &process{Store: opener("keeping", 0), t: t}
		for _, p := range []*process{limited, keeping} {
			p.deliver(p.commit(copyOf("sent", 1), post("k", "sent")))
			p.commit(copyOf("unsent", 2), post("k", "unsent"))
		}
		after := func(d time.Duration, p *process) (entries int, posts []string) {
			time.Sleep(d)
			require.NoError(t, p.Expire(t.Context()))
			found, err := p.Entries(t.Context(), "sent")
			require.NoError(t, err)
			return len(found), bodies(p.history())
		}
		entries, posts := after(retention+time.Minute, limited)
		assert.Zero(t, entries)
		assert.Equal(t, []string{"sent", "unsent"}, posts)
		_, posts = after(10*retention, limited)
		assert.Equal(t, []string{"unsent"}, posts)
		entries, posts = after(0, keeping)
		assert.Equal(t, 1, entries)
		assert.Len(t, posts, 2)
	})
}
