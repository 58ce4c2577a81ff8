package console

import (
	"context"
	"encoding/json"
	"time"

	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/replay/control"
)

// snapshot is one poll's result, encoded once for all pages.
type snapshot struct {
	// version is a time, so that a restarted console repeats none.
	version int64
	encoded json.RawMessage
}

// newSnapshot takes counting to mean that the report has yet to include dead letters.
func newSnapshot(taken time.Time, services []control.Service, report stalled.Report, counting bool, history series) (*snapshot, error) {
	encoded, err := json.Marshal(struct {
		Taken    time.Time         `json:"taken"`
		Services []control.Service `json:"services"`
		stalled.Report
		Counting bool   `json:"counting"`
		History  series `json:"history"`
	}{taken.UTC(), services, report, counting, history})
	return &snapshot{time.Now().UnixMicro(), encoded}, err
}

type overview struct {
	// Now lets the page tell ages without trusting its own clock.
	Now           time.Time `json:"now"`
	RefreshMillis int64     `json:"refresh_millis"`
	Bodies        bool      `json:"bodies"`
	// MaxCounted is where a service stops counting its unsent posts, parked posts and timers.
	MaxCounted int `json:"max_counted"`
	// Problem is why there is no newer snapshot.
	Problem string `json:"problem,omitempty"`
	// Snapshot is left out if the page has this Version already, or there is none yet.
	Version  int64           `json:"version"`
	Snapshot json.RawMessage `json:"snapshot,omitempty"`
}

func (s *server) overview(_ context.Context, known struct{ Version int64 }) (overview, error) {
	out := overview{Now: time.Now().UTC(), RefreshMillis: s.monitor.refresh.Milliseconds(), Bodies: s.Bodies, MaxCounted: outbox.MaxCounted}
	latest, problem := s.monitor.read()
	if problem != nil {
		out.Problem = s.conn.explain(problem)
	}
	if latest != nil {
		out.Version = latest.version
		if out.Version != known.Version {
			out.Snapshot = latest.encoded
		}
	}
	return out, nil
}
