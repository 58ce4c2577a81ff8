package boxes_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/memory"
	"github.com/reprise/reprise/internal/faults"
)

func (p *process) isBusy(id string) bool {
	_, _, err := p.Claim(p.t.Context(), arrival(id, 1))
	return errors.Is(err, boxes.ErrBusy)
}

func TestAFrozenWorkerIsTakenOverAndItsLateCommitRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		database := memory.New()
		frozen, successor := start(t, database), start(t, database)
		claim := frozen.claim(arrival("m", 1))
		unit := frozen.begin(claim, post("k", "late"))
		time.Sleep(10 * ttl)
		require.True(t, successor.isBusy("m"), "a slow handler keeps its claim while its worker lives")

		frozen.faults.Set(faults.Down)
		for frozen.Leased() {
			require.True(t, successor.isBusy("m"), "the holder must give up before the others do")
			time.Sleep(ttl / 50)
		}
		time.Sleep(ttl / 2)
		taken := successor.claim(arrival("m", 1))
		assert.Equal(t, 1, taken.Entry().Runs, "the rerun is announced")

		frozen.faults.Set(nil)
		_, err := claim.Commit(unit)
		require.ErrorIs(t, err, boxes.ErrLost)
		_, err = taken.Commit(successor.begin(taken, post("k", "on time")))
		require.NoError(t, err)
		assert.Equal(t, []string{"on time"}, bodies(successor.history()))
	})
}

func TestALapsedWorkerClaimsAndStartsNothingUntilItRenews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		database := memory.New()
		lapsed, other := start(t, database), start(t, database)
		taken, untouched := lapsed.claim(arrival("taken", 1)), lapsed.claim(arrival("untouched", 1))
		lapsed.faults.Set(faults.On(faults.Down, "PutNote"))
		time.Sleep(2 * ttl)

		ctx, cancel := context.WithTimeout(t.Context(), ttl)
		defer cancel()
		_, _, err := lapsed.Claim(ctx, arrival("new", 1))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = taken.Begin(ctx, false)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		other.claim(arrival("taken", 1))

		lapsed.faults.Set(nil)
		_, err = taken.Begin(t.Context(), false)
		require.ErrorIs(t, err, boxes.ErrLost)
		lapsed.begin(untouched)
		assert.True(t, other.isBusy("untouched"), "what it starts after renewing is its own again")
	})
}

func TestAStoreOutageIsNoEvidenceThatAnOwnerDied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		database := memory.New()
		owner, other := start(t, database), start(t, database)
		claim := owner.claim(arrival("m", 1))
		time.Sleep(ttl)
		owner.faults.Set(faults.Down)
		other.faults.Set(faults.Down)
		time.Sleep(20 * ttl)

		other.faults.Set(nil) // it reconnects well before the owner
		time.Sleep(ttl / 2)
		assert.True(t, other.isBusy("m"))
		owner.faults.Set(nil)
		time.Sleep(2 * ttl)
		assert.True(t, other.isBusy("m"))
		_, err := claim.Commit(owner.begin(claim))
		assert.NoError(t, err)
	})
}

func TestARenewalWhoseAnswerIsLostKeepsTheTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, memory.New())
		before, err := p.Lease(t.Context())
		require.NoError(t, err)
		p.faults.Set(faults.On(faults.Times(1, faults.LoseAnswer), "PutNote"))
		time.Sleep(3 * ttl)
		after, err := p.Lease(t.Context())
		require.NoError(t, err)
		assert.Equal(t, before, after)
	})
}

func TestAWorkerIsGivenTheTTLThatItDeclared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		database := memory.New()
		slow := start(t, database, func(o *boxes.Options) { o.LeaseTTL = 10 * ttl })
		quick := start(t, database)
		slow.claim(arrival("m", 1))
		time.Sleep(30 * ttl)
		assert.True(t, quick.isBusy("m"))
	})
}
