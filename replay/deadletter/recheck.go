package deadletter

import (
	"context"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/replay/control"
)

// Only the inbox knows that another copy of a letter's message was handled, so an [Index] has to keep asking it.
const (
	// verifiedPerList is how many letters one call finds still open, before it stops asking.
	verifiedPerList = 5 * protocol.MaxTraceIDs
	// After a burst, a query that repeats an earlier one and learns nothing is sent once in recheckInterval.
	recheckInterval, recheckBurst = 30 * time.Second, 5
	// maxVerifiedAge is for a copy that is dispatched in process, which moves no offset.
	maxVerifiedAge = time.Hour
)

// verifySome asks the inbox about new letters, and then about those that may have been handled since it last asked.
// It drops the handled ones. Those count to no limit, so that it never leaves only handled ones.
func (s *serviceIndex) verifySome(ctx context.Context, conn *rpc.Conn, service control.Service) error {
	if service.Status == nil {
		return nil
	}
	var unverified, outdated []*indexed
	now, mayRecheck := time.Now(), s.rechecks.Tokens() >= 1
	for _, letter := range s.oldestFirst() {
		if letter.verifiedAt.IsZero() {
			unverified = append(unverified, letter)
		} else if mayRecheck && letter.isOutdated(service, now) {
			outdated = append(outdated, letter)
		}
	}
	slices.SortStableFunc(outdated, func(a, b *indexed) int { return a.verifiedAt.Compare(b.verifiedAt) })

	left := verifiedPerList
	for _, queue := range [][]*indexed{unverified, outdated} {
		for batch := range slices.Chunk(queue, protocol.MaxTraceIDs) {
			isRecheck := !batch[0].verifiedAt.IsZero()
			if left <= 0 || isRecheck && s.rechecks.Tokens() < 1 {
				return nil
			}
			stillOpen, err := s.verifyBatch(ctx, conn, service, batch)
			if err != nil {
				return err
			}
			left -= stillOpen
			if isRecheck && stillOpen == len(batch) {
				s.rechecks.Allow()
			}
		}
	}
	return nil
}

func (s *serviceIndex) verifyBatch(ctx context.Context, conn *rpc.Conn, service control.Service, batch []*indexed) (stillOpen int, err error) {
	letters := make([]DeadLetter, len(batch))
	for i := range batch {
		letters[i] = batch[i].DeadLetter
		letters[i].State = Unverified
	}
	if err := verify(ctx, conn, service, letters); err != nil {
		return 0, err
	}
	now := time.Now()
	for i, letter := range batch {
		letter.State, letter.verifiedAt = letters[i].State, now
		letter.committed = letter.sumOf(service.Status.Committed, service)
		if letter.State == Handled {
			s.drop(letter.Ref)
		} else {
			stillOpen++
		}
	}
	return stillOpen, nil
}

// isOutdated reports whether a copy may have been handled since the inbox was asked.
// A lag counts too, since a stuck record keeps the offsets from showing what was handled after it.
func (l *indexed) isOutdated(service control.Service, now time.Time) bool {
	status := service.Status
	return status.Committed == nil || l.sumOf(status.Committed, service) != l.committed ||
		l.sumOf(status.Lag, service) > 0 || now.Sub(l.verifiedAt) > maxVerifiedAge
}

// sumOf adds the figures of the two topics that a copy can come on.
func (l *indexed) sumOf(byTopic map[string]int64, service control.Service) int64 {
	return byTopic[l.Topic] + byTopic[wire.RedriveTopic(service.Name)]
}
