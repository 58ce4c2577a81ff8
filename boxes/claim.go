package boxes

import (
	"context"
	"errors"
	"slices"

	"github.com/reprise/reprise/message"
)

// ErrBusy means that a live worker owns the entry. Ask again later.
var ErrBusy = errors.New("another copy of the message is being handled")

var errLapsed = errors.New("this worker's lease has lapsed")

// Arrival is one copy of a message, on its way to one handler.
type Arrival struct {
	Handler string
	Message *message.Message
	// EveryCopy runs the handler for each record that carries the id, and not only the first.
	EveryCopy bool
}

// entry is a fresh claim. bySource and byRecord set a copy apart from the first under its id.
func (a Arrival) entry(bySource, byRecord string) Entry {
	msg := a.Message
	key := EntryKey{DigestOf(msg.ID), DigestOf(a.Handler, bySource, byRecord)}
	return Entry{Handler: a.Handler, Source: msg.Source, Record: msg.Position.String(), id: msg.ID, key: key}
}

// Claim takes the message's inbox entry for this worker, which must end the claim
// with Commit, Release or Bury. If the message has had its outcome, Claim returns
// that entry and no claim. ctx can stop it only where that leaves nothing claimed.
func (s *Store) Claim(ctx context.Context, arrival Arrival) (*Claim, *Entry, error) {
	msg := arrival.Message
	var bySource, byRecord string
	for {
		term, err := s.Lease(ctx)
		if err != nil {
			return nil, nil, err
		}
		mine := arrival.entry(bySource, byRecord)
		mine.Owner = term.Owner
		found, err := s.createEntry(&mine)
		switch {
		case err != nil:
			return nil, nil, err
		case found == nil:
			return &Claim{store: s, entry: mine}, nil, nil
		case bySource == "" && msg.Source != "" && found.Source != "" && found.Source != msg.Source:
			bySource = msg.Source
			continue
		case found.Status == Done && arrival.EveryCopy && !found.RanFrom(mine.Record):
			if byRecord = mine.Record; byRecord == "" {
				byRecord = NewToken().String()
			}
			continue
		case found.Status == Done, found.Status == Dead && found.RanFrom(mine.Record):
			return nil, found, nil
		}
		claim, err := s.takeOver(ctx, *found, mine)
		if !errors.Is(err, ErrLost) {
			return claim, nil, err
		}
	}
}

// ClaimNew claims, in one call, those of up to [MaxBatch] arrivals that have no entry yet.
// It gives nil for the others, which need [Store.Claim].
func (s *Store) ClaimNew(ctx context.Context, arrivals []Arrival) ([]*Claim, error) {
	term, err := s.Lease(ctx)
	if err != nil {
		return nil, err
	}
	claims := make([]*Claim, len(arrivals))
	var rows []InboxRow
	var asked []int
	for i, arrival := range arrivals {
		mine := arrival.entry("", "")
		if mine.Owner = term.Owner; !slices.ContainsFunc(rows, func(row InboxRow) bool { return row.Key == mine.key }) {
			rows, asked = append(rows, *s.stamp(&mine)), append(asked, i)
			claims[i] = &Claim{store: s, entry: mine}
		}
	}
	found, err := persist(s.life, s, "claiming", s.claims, rows...)
	if err != nil {
		return nil, err
	}
	for i, row := range found {
		if row != nil && row.Token != rows[i].Token {
			claims[asked[i]] = nil
		}
	}
	return claims, nil
}

// createEntry returns nil if the entry is now stored, and otherwise the one that was there.
func (s *Store) createEntry(entry *Entry) (*Entry, error) {
	rows, err := persist(s.life, s, "claiming", s.claims, *s.stamp(entry))
	if err != nil || rows[0] == nil || rows[0].Token == entry.token { // ours, from a try whose answer was lost
		return nil, err
	}
	found, err := readEntry(entry.id, rows[0])
	return &found, err
}

func (s *Store) claimBatch(ctx context.Context, rows []InboxRow) ([]*InboxRow, error) {
	if !s.Leased() {
		return nil, errLapsed
	}
	keys := make([]EntryKey, len(rows))
	for i, row := range rows {
		keys[i] = row.Key
	}
	found, err := s.driver.Claim(ctx, rows)
	if errors.Is(err, ErrConflict) {
		err = errors.New("the claim met a concurrent write") // callers must retry it, not settle it
	}
	return align(keys, found, inboxKey), err
}

// takeOver replaces an entry that has no outcome, or is dead, with mine.
func (s *Store) takeOver(ctx context.Context, found, mine Entry) (*Claim, error) {
	mine.Runs = found.Runs
	if mine.Source == "" {
		mine.Source = found.Source
	}
	if found.Status != Dead { // a redrive starts with a clean slate
		mine.Failures, mine.Reason, mine.Lapses, mine.Kills = found.Failures, found.Reason, found.Lapses, found.Kills
	}
	if found.Status == Claimed {
		alive, err := s.Alive(ctx, found.Owner)
		if err != nil {
			return nil, err
		}
		if alive {
			return nil, ErrBusy
		}
		mine.Runs++
		mine.Lapses++
		if found.Alone {
			mine.Kills++
		}
	}
	claim := &Claim{store: s, entry: found}
	if err := claim.swap(mine, Change{}); err != nil {
		return nil, err
	}
	return claim, nil
}
