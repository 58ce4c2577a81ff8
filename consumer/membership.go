package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/kv"
	"github.com/reprise/reprise/internal/groupmember"
	"github.com/reprise/reprise/internal/retry"
)

// memberCheckInterval is how often a session checks whether its member id or its lease has changed.
const memberCheckInterval = 250 * time.Millisecond

var errUnrecorded = errors.New("cannot save this group member in the store, so the leader could not remove it")

// membership keeps a session's member in the store.
type membership struct {
	*session
	stored kv.Versioned[groupmember.Member]
}

func (m *membership) recordLoop() {
	m.stored.Value.Session = boxes.NewToken()
	for retry.Sleep(m.sessionCtx, memberCheckInterval) == nil {
		current := m.stored.Value
		if current.ID, _ = m.client.GroupMetadata(); current.ID == "" {
			continue
		}
		if !m.Store.Leased() {
			if current.ID != m.stored.Value.ID && m.Joined() {
				m.end(errUnrecorded)
			}
			continue
		}
		ctx, cancel := context.WithTimeout(m.sessionCtx, 4*memberCheckInterval)
		term, err := m.Store.Lease(ctx)
		if current.Owner = term.Owner; err == nil && current != m.stored.Value {
			m.record(ctx, current)
		}
		cancel()
	}
}

// recordEnd asks the leader to remove the member, which the group would otherwise keep until the session times out.
func (m *membership) recordEnd() {
	if ended := m.stored.Value; ended.ID != "" {
		ctx, cancel := context.WithTimeout(m.runCtx, revokeWait)
		defer cancel()
		ended.Ended = true
		m.record(ctx, ended)
	}
}

// record retries until ctx ends. The store logs the failures.
func (m *membership) record(ctx context.Context, value groupmember.Member) {
	token, err := groupmember.Bucket(m.Store).Overwrite(ctx, value.Session.String(), value, m.stored.Token, time.Time{})
	if err == nil {
		m.stored = kv.Versioned[groupmember.Member]{Value: value, Token: token}
	}
}
