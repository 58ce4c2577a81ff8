package state

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTurnsThatWaitedForRoomAskByTheLatestEstimates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const handlerTime = 10 * time.Millisecond
		b, began := newBudget(), time.Now()
		var turns sync.WaitGroup
		for range 1000 {
			turns.Go(func() {
				r := reservation{budget: b}
				defer r.release()
				assert.True(t, r.take(t.Context(), began.Add(time.Hour)))
				time.Sleep(handlerTime / 2) // reading the value
				r.fit(10)
				time.Sleep(handlerTime / 2)
				b.growth.observe(0)
			})
		}
		turns.Wait()
		assert.Less(t, time.Since(began), 15*handlerTime)
	})
}
