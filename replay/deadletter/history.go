package deadletter

import (
	"context"
	"strconv"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/internal/identity"
)

// history is what the dead-letter and redrive topics say of each message that has failed.
type history struct {
	// latest has each message's last failure, by [DeadLetter.Ref].
	latest map[string]failure
	// closed has the failures that were redriven or discarded, by [failureKey].
	closed map[boxes.Digest]*closure
}

func newHistory() history {
	return history{latest: make(map[string]failure), closed: make(map[boxes.Digest]*closure)}
}

type failure struct {
	at       time.Time
	redrives int
	listed   bool
}

// isAfter trusts the count of redrives over clocks that may disagree.
func (f failure) isAfter(other failure) bool {
	if f.redrives != other.redrives && f.at.Sub(other.at).Abs() < protocol.MaxClockSkew {
		return f.redrives > other.redrives
	}
	return f.at.After(other.at)
}

// closure is what an operator did with a dead letter.
type closure struct {
	state      State
	by, reason string
}

var redriven = &closure{state: Redriven}

// readHistory reads the dead letters before the redrives, so that if it sees a second failure, it also sees the redrive that led to it.
func readHistory(ctx context.Context, conn *rpc.Conn, service control.Service, topic string, since time.Time) (history, error) {
	h := newHistory()
	err := conn.ScanDeadLetters(ctx, topic, service.Name, since, func(stored wire.DeadLetter) error {
		h.addFailure(new(describe(stored, service.Profile)))
		return nil
	})
	if err != nil {
		return h, err
	}
	return h, conn.ScanDeadLetters(ctx, wire.RedriveTopic(service.Name), service.Name, since, func(stored wire.DeadLetter) error {
		h.addClosure(&stored, service.Profile)
		return nil
	})
}

// addFailure reports whether the letter is its message's latest so far, and no duplicate.
func (h history) addFailure(letter *DeadLetter) bool {
	this := failure{at: letter.FailedAt, redrives: letter.Redrives}
	if latest, known := h.latest[letter.Ref]; known && !this.isAfter(latest) {
		return false
	}
	h.latest[letter.Ref] = this
	return true
}

// addClosure takes any record of the redrive topic, and returns the ref of the letter that it closes, or "".
// A redrive counts over a discard, since only a redrive can select a closed letter.
func (h history) addClosure(stored *wire.DeadLetter, profile *replay.Profile) (ref string) {
	if !stored.IsRedrive() && !stored.Discarded {
		return ""
	}
	_, ref = identity.OfDeadLetter(stored, profile)
	if key := failureKey(ref, stored.FailedAt); !stored.Discarded {
		h.closed[key] = redriven
	} else if h.closed[key] == nil {
		h.closed[key] = &closure{state: Discarded, by: stored.By, reason: stored.Reason}
	}
	return ref
}

// stateOf returns Unverified for at most one dead letter of a message. It returns "" for
// one that must be skipped: a duplicate, or one written after the history was read.
func (h history) stateOf(letter *DeadLetter) State {
	latest, known := h.latest[letter.Ref]
	this := failure{at: letter.FailedAt, redrives: letter.Redrives}
	isLatest := this.at.Equal(latest.at)
	switch {
	case !known, isLatest && latest.listed, this.isAfter(latest):
		return ""
	case isLatest:
		latest.listed = true
		h.latest[letter.Ref] = latest
	}
	closed := h.closed[failureKey(letter.Ref, letter.FailedAt)]
	switch {
	case closed != nil:
		return closed.state
	case !isLatest:
		return Superseded
	default:
		return Unverified
	}
}

// failureKey identifies one failure. A dead letter has the same key as its redrive or discard.
func failureKey(ref string, at time.Time) boxes.Digest {
	return boxes.DigestOf(ref, strconv.FormatInt(at.UnixNano(), 10))
}
