package dispatcher

import (
	"sync"
	"time"
)

// calmAnswers is how many good answers in a row show that a route's troubles are over.
const calmAnswers = 20

// routeHealth tells a message that the route cannot take from a route that is down or
// overloaded. A failure is the message's own only if the route has been well since its last.
type routeHealth struct {
	mu sync.Mutex
	// lastGood is when the latest request began that was answered well at its first try.
	lastGood time.Time
	// balance is such answers, less failures.
	balance int
	// lastTrouble is when a message last failed for the first time, or passed after failing.
	// Either shows that failures are not down to a few bad messages.
	lastTrouble      time.Time
	goodSinceTrouble int
}

// setback is a message's last failure, and the route's balance then. It is zero before the first.
type setback struct {
	at      time.Time
	balance int
}

func (h *routeHealth) wellSince(last setback) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	calm := !h.lastTrouble.After(last.at) || h.goodSinceTrouble >= calmAnswers
	return !last.at.IsZero() && h.lastGood.After(last.at) && h.balance >= last.balance && calm
}

func (h *routeHealth) answered(began time.Time, last setback) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !last.at.IsZero() {
		h.lastTrouble, h.goodSinceTrouble = time.Now(), 0
		return
	}
	h.balance++
	if h.goodSinceTrouble++; began.After(h.lastGood) {
		h.lastGood = began
	}
}

func (h *routeHealth) failed(last setback) setback {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if h.balance--; last.at.IsZero() {
		h.lastTrouble, h.goodSinceTrouble = now, 0
	}
	return setback{now, h.balance}
}
