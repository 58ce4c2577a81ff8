package deadletter

import (
	"context"
	"slices"

	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// maxFailures is how many new dead letters an [Outcome] describes.
const maxFailures = 10

// Outcome counts what has become of redriven messages.
type Outcome struct {
	Handled, Failed, Waiting int
	// Failures are the new dead letters of the first few that failed again.
	Failures []DeadLetter
}

// Tracker follows the messages of one [Redrive] until each is handled, or fails again.
// Its zero value is ready for use. It is not safe for concurrent use.
type Tracker struct {
	// waiting has the letters by ref.
	waiting map[string]DeadLetter
	outcome Outcome
}

// Add is for [Request.OnSent]. It does not keep the letter's body.
func (t *Tracker) Add(letter DeadLetter) {
	if t.waiting == nil {
		t.waiting = make(map[string]DeadLetter)
	}
	letter.stored, letter.Error, letter.State = nil, "", Unverified
	t.waiting[letter.Ref] = letter
}

// Update returns the outcome so far, with an error too. Call it until none is Waiting.
func (t *Tracker) Update(ctx context.Context, client *control.Client, index *Index) (_ Outcome, err error) {
	for _, letter := range t.waiting { // all are of one service
		err = t.update(ctx, client, index, letter.Service)
		break
	}
	t.outcome.Waiting = len(t.waiting)
	return t.outcome, err
}

func (t *Tracker) update(ctx context.Context, client *control.Client, index *Index, name string) error {
	conn := (*rpc.Conn)(client)
	service, err := findService(ctx, client, name)
	if err != nil {
		return err
	}
	if service.Status == nil {
		return conn.NoAnswer(name)
	}
	// An offset passes a record only once its dead letter is written. So with the lag read first,
	// no lag and no new letter together mean that the message was handled, even with no inbox to ask.
	lag, isKnown := service.Status.Lag[wire.RedriveTopic(service.Name)]
	if err := t.findFailures(ctx, conn, index.of(service.Name), service); err != nil {
		return err
	}
	if isKnown && lag == 0 {
		t.outcome.Handled += len(t.waiting)
		clear(t.waiting)
		return nil
	}
	// Another message may hold the offsets back. The map's order gives each letter its turn.
	var some []DeadLetter
	for _, letter := range t.waiting {
		some = append(some, letter)
		if len(some) == verifiedPerList {
			break
		}
	}
	err = verify(ctx, conn, service, some)
	for _, letter := range slices.DeleteFunc(some, func(letter DeadLetter) bool { return letter.State != Handled }) {
		t.outcome.Handled++
		delete(t.waiting, letter.Ref)
	}
	return err
}

func (t *Tracker) findFailures(ctx context.Context, conn *rpc.Conn, index *serviceIndex, service control.Service) error {
	if err := index.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer index.lock.Release(1)
	if err := index.update(ctx, conn, service); err != nil {
		return err
	}
	var openByID map[replay.ID]*indexed
	for ref, sent := range t.waiting {
		again, hasFailed := index.open[ref], index.history.latest[ref].isAfter(failure{at: sent.FailedAt, redrives: sent.Redrives})
		if !hasFailed && sent.Handler == "" { // it may have reached a handler this time, which changes its ref
			if openByID == nil {
				openByID = latestByID(index.oldestFirst())
			}
			again = openByID[sent.ID]
			hasFailed = again != nil && again.Topic == sent.Topic && again.Redrives > sent.Redrives
		}
		if !hasFailed {
			continue
		}
		t.outcome.Failed++
		delete(t.waiting, ref)
		if again != nil && len(t.outcome.Failures) < maxFailures { // it is nil if someone has closed it already
			t.outcome.Failures = append(slices.Clip(t.outcome.Failures), again.DeadLetter)
		}
	}
	return nil
}

func latestByID(oldestFirst []*indexed) map[replay.ID]*indexed {
	byID := make(map[replay.ID]*indexed)
	for _, letter := range oldestFirst {
		byID[letter.ID] = letter
	}
	return byID
}
