package dispatcher

import (
	"sync"
	"time"
)

// calmAnswers is how many clean answers in a row show that a route's troubles are over.
const calmAnswers = 20

// routeHealth tells a message that the route cannot take from a route that is down or
// overloaded. A failure is the message's own only if the route has been well since its last.
type routeHealth struct {
	mu sync.Mutex
	// lastGood is when the latest request began that was answered well at its first try.
	lastGood time.Time
	// lastTrouble is when a message last failed for the first time, or passed after failing.
	// Either shows that failures are not down to a few bad messages.
	lastTrouble time.Time
	goodSince   int
}

func (h *routeHealth) wellSince(lastOutage time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !lastOutage.IsZero() && h.lastGood.After(lastOutage) &&
		(!h.lastTrouble.After(lastOutage) || h.goodSince >= calmAnswers)
}

func (h *routeHealth) answered(began, lastOutage time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !lastOutage.IsZero() {
		h.lastTrouble, h.goodSince = time.Now(), 0
		return
	}
	if h.goodSince++; began.After(h.lastGood) {
		h.lastGood = began
	}
}

// failed returns the time of the failure.
func (h *routeHealth) failed(lastOutage time.Time) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if lastOutage.IsZero() {
		h.lastTrouble, h.goodSince = now, 0
	}
	return now
}
