package deadletter

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

const maxIndexedError = 1 << 10

// Index keeps the descriptions of services' open dead letters in memory, for a program that asks again and again.
// Its zero value is ready for use with one control topic. It is safe for concurrent use.
type Index struct {
	mu       sync.Mutex
	services map[string]*serviceIndex
}

// List reads the records that were written since the last call, and returns the service's open dead letters that
// match, the oldest first. service is from [control.Client.Status], and the filter's Service and Closed are ignored.
//
// Each call asks the inbox about some hundreds of new letters. Those whose turn has not come are [Unverified].
// While the service reads a letter's topic, another copy may be handled, so it is asked again: about 100 letters in 30 seconds.
func (x *Index) List(ctx context.Context, client *control.Client, service control.Service, filter Filter) ([]DeadLetter, error) {
	conn := (*rpc.Conn)(client)
	if service.Profile == nil {
		return nil, conn.NoAnswer(service.Name)
	}
	index := x.of(service.Name)
	if err := index.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer index.lock.Release(1)
	if err := index.update(ctx, conn, service); err != nil {
		return nil, err
	}
	if err := index.verifySome(ctx, conn, service); err != nil {
		return nil, err
	}
	matcher := newMatcher(filter, func(id replay.ID) replay.ID { return id })
	matching := slices.DeleteFunc(slices.Clone(index.oldestFirst()), func(letter *indexed) bool { return !matcher.matchesLetter(&letter.DeadLetter) })
	letters := make([]DeadLetter, len(matching))
	for i, letter := range matching {
		letters[i] = letter.DeadLetter
	}
	return letters, nil
}

func (x *Index) of(service string) *serviceIndex {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.services == nil {
		x.services = make(map[string]*serviceIndex)
	}
	if x.services[service] == nil {
		x.services[service] = &serviceIndex{lock: semaphore.NewWeighted(1), rechecks: rate.NewLimiter(rate.Every(recheckInterval), recheckBurst)}
	}
	return x.services[service]
}

// serviceIndex is one service's part of an [Index].
type serviceIndex struct {
	lock *semaphore.Weighted
	// renamed is what the refs were computed with.
	renamed       map[string]string
	dead, redrive cursor
	history       history
	// open has the letters by ref. sorted has the same ones, or is nil after a change.
	open   map[string]*indexed
	sorted []*indexed
	// rechecks limits the queries about letters that the inbox was asked about before.
	rechecks *rate.Limiter
}

type indexed struct {
	DeadLetter
	// verifiedAt is when the inbox was last asked about it, if ever, and committed the service's offsets just before.
	verifiedAt time.Time
	committed  int64
}

// update reads new records. It starts over once retention or a re-creation has taken records that it has read.
func (s *serviceIndex) update(ctx context.Context, conn *rpc.Conn, service control.Service) error {
	dead, err := extentOf(ctx, conn.Producer(), service.Profile.DeadLetterTopic)
	if err != nil {
		return err
	}
	if !s.dead.continues(dead) || !maps.Equal(s.renamed, service.Profile.Renamed) {
		s.renamed, s.dead, s.redrive = service.Profile.Renamed, cursor{}, cursor{}
		s.history, s.open, s.sorted = newHistory(), make(map[string]*indexed), nil
	}
	err = s.dead.readTo(ctx, conn.Producer(), dead, service.Name, func(stored wire.DeadLetter) {
		if letter := describe(stored, service.Profile); s.history.addFailure(&letter) {
			letter.State, letter.Error, letter.stored = Unverified, text.Clip(letter.Error, maxIndexedError), nil
			s.open[letter.Ref], s.sorted = &indexed{DeadLetter: letter}, nil
			s.dropIfClosed(letter.Ref)
		}
	})
	if err != nil || len(s.open) == 0 { // with nothing to close, the redrives can wait
		return err
	}
	return s.readClosures(ctx, conn.Producer(), service)
}

func (s *serviceIndex) readClosures(ctx context.Context, producer *kafka.Producer, service control.Service) error {
	redrive, err := extentOf(ctx, producer, wire.RedriveTopic(service.Name))
	if err != nil {
		return err
	}
	if !s.redrive.continues(redrive) {
		s.redrive = cursor{}
	}
	return s.redrive.readTo(ctx, producer, redrive, service.Name, func(stored wire.DeadLetter) {
		s.dropIfClosed(s.history.addClosure(&stored, service.Profile))
	})
}

func (s *serviceIndex) dropIfClosed(ref string) {
	if letter := s.open[ref]; letter != nil && s.history.closed[failureKey(ref, letter.FailedAt)] != nil {
		s.drop(ref)
	}
}

func (s *serviceIndex) drop(ref string) {
	delete(s.open, ref)
	s.sorted = nil
}

func (s *serviceIndex) oldestFirst() []*indexed {
	if s.sorted == nil {
		s.sorted = slices.SortedFunc(maps.Values(s.open), func(a, b *indexed) int {
			return cmp.Or(a.FailedAt.Compare(b.FailedAt), cmp.Compare(a.Ref, b.Ref))
		})
	}
	return s.sorted
}
