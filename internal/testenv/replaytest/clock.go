package replaytest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/message"
)

// DepositBackdated posts one message as a worker would whose clock is two minutes slow, and returns once it is sent.
func DepositBackdated(r *workertest.Rig, store *engine.Store, topic message.TopicOf[[]byte]) {
	r.T.Helper()
	_, err := store.DepositWith(r.T.Context(), []message.Draft{topic.New("", []byte("late"))}, func(rows []boxes.OutboxRow) error {
		const timeBytes = 6
		earlier := boxes.PostIDAt(time.Now().Add(-2 * time.Minute))
		copy(rows[0].ID[:timeBytes], earlier[:])
		return store.Driver().Commit(r.T.Context(), []boxes.Change{{Posts: rows}})[0]
	})
	require.NoError(r.T, err)
	Deposit(r, store, topic, 0)
}
