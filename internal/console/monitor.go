package console

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/retry"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/replay/control"
)

const (
	// A page counts as open for this many refreshes after it last asked.
	openRefreshes = 3
	// With no page open, the status is asked for once in this many refreshes, for the history alone.
	idleRefreshes = 6
	// rememberedFor is how long a service that has gone is still mentioned.
	rememberedFor = 24 * time.Hour
)

// monitor asks the services how they are doing. Pages only read what it last learned, so their number adds no load.
type monitor struct {
	conn    *connection
	cache   *stalled.Cache
	refresh time.Duration
	wake    chan struct{}
	history history
	// lastListed has when each service was last in a poll's answer.
	lastListed map[string]time.Time

	mu       sync.Mutex
	lastRead time.Time
	services []control.Service
	polledAt time.Time
	// latest is nil while no page is open. problem is why it is not being renewed.
	latest  *snapshot
	problem error
}

func newMonitor(conn *connection, cache *stalled.Cache, refresh time.Duration) *monitor {
	return &monitor{conn: conn, cache: cache, refresh: refresh, wake: make(chan struct{}, 1), lastListed: make(map[string]time.Time)}
}

// read returns what is known, without waiting, and notes that a page is open.
func (m *monitor) read() (latest *snapshot, problem error) {
	if !m.isWatched() {
		m.forget()
		defer m.pollSoon()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastRead = time.Now()
	return m.latest, m.problem
}

func (m *monitor) isWatched() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.lastRead) < openRefreshes*m.refresh
}

func (m *monitor) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest = nil
}

// pollSoon brings the next poll forward, as after an action.
func (m *monitor) pollSoon() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// lastServices returns the answers to the last poll that succeeded, and when they came. The caller must not change them.
func (m *monitor) lastServices() ([]control.Service, time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.services, m.polledAt
}

func (m *monitor) setProblem(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.problem = err
}

func (m *monitor) run(ctx context.Context) {
	for began := time.Now(); ; {
		interval := m.refresh
		if !m.isWatched() {
			interval *= idleRefreshes
		}
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
		case <-time.After(time.Until(began.Add(interval))):
		}
		began = time.Now()
		m.setProblem(m.poll(ctx))
		_ = retry.Sleep(ctx, time.Until(began.Add(m.refresh/5))) // so that a run of actions shares its polls
	}
}

func (m *monitor) poll(ctx context.Context) error {
	client, err := m.conn.client(ctx)
	if err != nil {
		return err
	}
	defer m.watchBrokers(ctx, client)()
	services, err := client.Status(ctx)
	if !slices.ContainsFunc(services, func(service control.Service) bool { return service.Status != nil }) {
		if err := m.probe(ctx, client); err != nil { // the services are not to blame
			return err
		}
	}
	if err != nil {
		return err
	}
	taken := time.Now()
	m.history.add(taken, services)
	for _, service := range services {
		m.lastListed[service.Name] = taken
	}

	m.mu.Lock()
	m.services, m.polledAt, m.problem = services, taken, nil
	isFirst := m.latest == nil
	m.mu.Unlock()
	if !m.isWatched() {
		return nil
	}
	if isFirst { // reading the dead letters for the first time can take a while
		if err := m.publish(taken, services, stalled.FromStatus(services), true); err != nil {
			return err
		}
	}
	report, err := stalled.Find(ctx, client, services, m.cache)
	if err != nil {
		return err
	}
	return m.publish(taken, services, report, false)
}

func (m *monitor) publish(taken time.Time, services []control.Service, report stalled.Report, counting bool) error {
	report.Unchecked = append(report.Unchecked, droppedOff(m.lastListed, taken)...)
	latest, err := newSnapshot(taken, services, report, counting, m.history.series())
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.latest = latest
	}
	return err
}

// droppedOff notes the services that the client has stopped expecting, so that a long outage does not end in green.
func droppedOff(lastListed map[string]time.Time, now time.Time) (notes []stalled.Note) {
	for _, name := range slices.Sorted(maps.Keys(lastListed)) {
		if absent := now.Sub(lastListed[name]); absent > 0 && absent < rememberedFor {
			notes = append(notes, stalled.Note{Service: name, What: "all of it", Why: "it has been silent for over half an hour"})
		}
	}
	return notes
}

// watchBrokers finds out whether a slow poll is waiting for Kafka, since the poll's own time-out is many refreshes away.
func (m *monitor) watchBrokers(ctx context.Context, client *control.Client) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for retry.Sleep(ctx, m.refresh/5) == nil {
			if err := m.probe(ctx, client); err != nil && ctx.Err() == nil {
				m.setProblem(err)
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

func (m *monitor) probe(ctx context.Context, client *control.Client) error {
	ctx, cancel := context.WithTimeout(ctx, m.refresh/2)
	defer cancel()
	return (*rpc.Conn)(client).Producer().Probe(ctx)
}
