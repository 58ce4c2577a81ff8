package consumer_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/dispatcher"
)

// startRoute runs a worker whose route answers with the status that answer gives for a message's id.
func (r *relay) startRoute(answer func(id string) int, settings ...string) (calls *atomic.Int64) {
	calls = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		calls.Add(1)
		response.WriteHeader(answer(request.Header.Get("Ce-Id")))
	}))
	r.T.Cleanup(server.Close)
	r.StartWith(r.Config("relay", append([]string{"ROUTES=" + r.in.Name() + "=" + server.URL, "RETRY_BACKOFF=1ms"}, settings...)...))
	return calls
}

func TestARouteThatIsDownGetsProbesAndNotItsBacklog(t *testing.T) {
	for _, status := range []int{http.StatusInternalServerError, http.StatusServiceUnavailable} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			r := newRelay(t, 2)
			const backlog, concurrency = 2000, 8
			var up atomic.Bool
			var last atomic.Pointer[string]
			var repeats atomic.Int64
			claims := r.countRows("Claim")
			calls := r.startRoute(func(id string) int {
				if previous := last.Swap(&id); previous != nil && *previous == id {
					repeats.Add(1)
				}
				if up.Load() {
					return http.StatusOK
				}
				return status
			}, "MAX_ATTEMPTS=4", "ROUTE_CONCURRENCY="+strconv.Itoa(concurrency))
			r.sendKeys(r.in.Name(), backlog)
			r.Await("one probe has been repeated", func() bool { return repeats.Load() >= 6 })
			assert.Less(t, calls.Load(), int64(backlog/10))
			assert.Less(t, claims.Load(), calls.Load()-4, "a repeated probe writes nothing")

			up.Store(true)
			r.awaitCommitted(backlog)
			assert.Empty(t, r.ReadAll(r.Name("relay.dead")))
		})
	}
}

func TestAFormerProbeIsSentSoonAfterItsRouteIsBack(t *testing.T) {
	r := newRelay(t, 1)
	const maxBackoff = 5 * time.Second
	var mu sync.Mutex
	var probe string
	var probes int
	var upSince, lastPassed time.Time
	r.startRoute(func(id string) int {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case !upSince.IsZero():
		case id == probe:
			probes++
			return http.StatusServiceUnavailable
		case probes < 4:
			probe, probes = id, 1
			return http.StatusServiceUnavailable
		default: // another message has just become the probe
			upSince = time.Now()
		}
		lastPassed = time.Now()
		return http.StatusOK
	}, "RETRY_BACKOFF=50ms", "MAX_RETRY_BACKOFF="+maxBackoff.String())
	r.send(series(3, 1)...)
	r.awaitCommitted(3)
	mu.Lock()
	defer mu.Unlock()
	assert.Less(t, lastPassed.Sub(upSince), maxBackoff*2/3)
}

func TestMessagesThatARouteCannotTakeHoldBackNoOthersAndEndAsDeadLetters(t *testing.T) {
	r := newRelay(t, 1)
	var passed atomic.Int64
	calls := r.startRoute(func(id string) int {
		if strings.HasPrefix(id, "k") {
			return http.StatusInternalServerError
		}
		passed.Add(1)
		return http.StatusOK
	}, "MAX_ATTEMPTS=3", "MAX_RETRY_BACKOFF=20ms")
	r.send(series(5, 1)...)
	r.Await("they look like an outage", func() bool { return calls.Load() > 5 })
	sent := int64(0)
	r.Await("all five are dead letters", func() bool {
		sent++
		r.send("good/" + strconv.FormatInt(sent, 10))
		r.Await("the good one passes", func() bool { return passed.Load() == sent })
		return len(r.ReadAll(r.Name("relay.dead"))) == 5
	})
}

func TestAPausedGoHandlerRetriesOneKeyAtATimeAndStillTriesNewOnes(t *testing.T) {
	r := newRelay(t, 1)
	var up atomic.Bool
	var retrying, overlaps atomic.Int64
	r.start(func(_ context.Context, req request) error {
		if up.Load() || req.Message.ID == "other/0" {
			return nil
		}
		if req.Attempt > 2 { // by when the outage is known
			if retrying.Add(1) > 1 {
				overlaps.Add(1)
			}
			time.Sleep(5 * time.Millisecond)
			retrying.Add(-1)
		}
		return dispatcher.Pause(errBroken)
	})
	ids := series(20, 1)
	r.send(ids...)
	r.Await("each has had its turn as the probe", func() bool {
		return !slices.ContainsFunc(ids, func(id string) bool { return len(r.attempts(id)) < 4 })
	})
	assert.Zero(t, overlaps.Load())
	r.send("other/0")
	r.Consume(r.out.Name(), 1)
	up.Store(true)
	r.awaitCommitted(len(ids) + 1)
}

func TestAProbeThatRunsLongHoldsBackNoOtherPausedKey(t *testing.T) {
	r := newRelay(t, 1)
	var up, slowOneStarted atomic.Bool
	slow := newGate()
	defer slow.open()
	r.start(func(ctx context.Context, req request) error {
		switch {
		case !up.Load():
			return dispatcher.Pause(errBroken)
		case slowOneStarted.CompareAndSwap(false, true):
			return slow.handle(ctx, req)
		default:
			return nil
		}
	})
	ids := series(5, 1)
	r.send(ids...)
	r.Await("each has had its turn as the probe", func() bool {
		return !slices.ContainsFunc(ids, func(id string) bool { return len(r.attempts(id)) < 4 })
	})
	up.Store(true)
	r.Await("the others pass", func() bool { return len(r.ReadAll(r.out.Name())) == len(ids)-1 })
	slow.open()
	r.awaitCommitted(len(ids))
}

// A crash would count against a message that is marked as isolated, though it was only waiting.
func TestASuspectedMessageKeepsNoClaimBetweenProbes(t *testing.T) {
	r := newRelay(t, 1)
	ids := series(3, 1)
	for _, id := range slices.Repeat(ids, 2) {
		r.crashIn(r.in.Name(), id, false)
	}
	claims := r.countRows("Claim")
	calls := r.startRoute(func(string) int { return http.StatusServiceUnavailable })
	r.send(ids...)
	r.Await("the route has been probed", func() bool { return calls.Load() >= 15 })
	assert.LessOrEqual(t, calls.Load(), claims.Load(), "each try has a claim of its own")
}
