package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/engine/inbox"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/internal/identity"
)

// maxBatchBytes limits the dead letters that are held in memory while their service is asked about them.
const maxBatchBytes = 8 << 20

// List calls visit for each matching dead letter, the oldest first, up to the last that existed when it began.
// It returns those of the filter's ids that matched nothing.
func List(ctx context.Context, client *control.Client, filter Filter, visit func(DeadLetter) error) (unmatched []replay.ID, err error) {
	service, err := findService(ctx, client, filter.Service)
	if err != nil {
		return nil, err
	}
	return visitEach(func(visit func([]DeadLetter) error) ([]replay.ID, error) {
		return listBatches(ctx, (*rpc.Conn)(client), service, filter, visit)
	}, visit)
}

func findService(ctx context.Context, client *control.Client, name string) (control.Service, error) {
	if err := topicname.Check(strings.TrimSpace(name)); err != nil {
		return control.Service{}, fmt.Errorf("a service is named like a topic: %w", err)
	}
	services, err := client.Status(ctx, strings.TrimSpace(name))
	if err != nil {
		return control.Service{}, err
	}
	return services[0], nil
}

// listBatches holds one batch at a time, and a few digests for each message that has failed.
func listBatches(ctx context.Context, conn *rpc.Conn, service control.Service, filter Filter, visit func([]DeadLetter) error) (unmatched []replay.ID, err error) {
	topic := cmp.Or(filter.DeadLetterTopic, service.Name+".dead")
	if service.Profile != nil {
		topic = service.Profile.DeadLetterTopic
	}
	since := filter.From.Add(-time.Hour) // a record's timestamp may be from another clock than its failure time
	history, err := readHistory(ctx, conn, service, topic, since)
	if errors.Is(err, rpc.ErrNoTopic) && service.Status == nil {
		return nil, conn.NoAnswer(service.Name)
	}
	if err != nil {
		return nil, err
	}

	matcher := newMatcher(filter, func(id replay.ID) replay.ID { return id })
	var batch []DeadLetter
	var size int
	flush := func() error {
		letters := batch
		batch, size = nil, 0
		if err := verify(ctx, conn, service, letters); err != nil {
			return err
		}
		letters = slices.DeleteFunc(letters, func(letter DeadLetter) bool { return letter.State == Handled && !filter.Closed })
		for i := range letters {
			matcher.markFound(letters[i].ID)
		}
		return visit(letters)
	}
	err = conn.ScanDeadLetters(ctx, topic, service.Name, since, func(stored wire.DeadLetter) error {
		letter := describe(stored, service.Profile)
		letter.State = history.stateOf(&letter)
		if letter.State == "" || letter.State != Unverified && !filter.Closed || !matcher.matchesLetter(&letter) {
			return nil
		}
		if letter.State == Discarded {
			closed := history.closed[failureKey(letter.Ref, letter.FailedAt)]
			letter.DiscardedBy, letter.DiscardReason = closed.by, closed.reason
		}
		batch, size = append(batch, letter), size+letter.Bytes
		if len(batch) < protocol.MaxTraceIDs && size < maxBatchBytes {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	return matcher.unmatched(), err
}

// verify asks the service's inbox which of the messages have been handled since.
func verify(ctx context.Context, conn *rpc.Conn, service control.Service, letters []DeadLetter) error {
	ids := make([]replay.ID, len(letters))
	for i := range letters {
		ids[i] = letters[i].ID
	}
	for service.Status != nil && len(ids) > 0 {
		n := protocol.IDsPerTrace(ids)
		answer, err := conn.Ask(ctx, &protocol.Trace{Header: protocol.Header{Service: service.Name}, IDs: ids[:n], InboxOnly: true}, 0)
		if err != nil {
			return err
		}
		for i, traced := range answer.Sightings[:min(n, len(answer.Sightings))] {
			if letter := &letters[i]; letter.State == Unverified {
				letter.State = Open
				if letter.isHandled(traced, service.Profile) {
					letter.State = Handled
				}
			}
		}
		ids, letters = ids[n:], letters[n:]
	}
	return nil
}

// isHandled reports whether the inbox has entries for the message, handler and rerun, and all are done.
func (l *DeadLetter) isHandled(traced replay.TraceResult, profile *replay.Profile) (handled bool) {
	for _, entry := range traced.Handlings {
		sameHandler := l.Handler == "" || identity.HandlerName(profile, l.Handler) == identity.HandlerName(profile, entry.Handler)
		if !sameHandler || entry.Rerun != l.Rerun || !l.identity.Matches(identity.OfEntry(&entry)) {
			continue
		}
		handled = entry.Status == inbox.Done.String()
		if !handled {
			break
		}
	}
	return handled && !traced.Truncated
}
