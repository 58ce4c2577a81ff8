package console

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// withOldService returns a server that has polled one service of a release without a list of jobs. It can send no query.
func withOldService(running ...replay.Result) *server {
	s := &server{conn: &connection{dialed: new(rpc.Conn)}}
	s.monitor = newMonitor(s.conn, &s.cache, time.Millisecond)
	s.monitor.services = []control.Service{{Name: "old", Profile: new(replay.Profile), Status: &replay.Status{Jobs: running}}}
	return s
}

func TestAnOldServiceIsNotAskedForJobsAndItsRunningOnesAreListed(t *testing.T) {
	s := withOldService(replay.Result{ID: "incident-7", Service: "old", Type: replay.TypeReplay, State: replay.Running})
	list, err := s.listJobs(t.Context(), struct{}{})
	require.NoError(t, err)
	require.Len(t, list.Jobs, 1)
	assert.Equal(t, running, list.Jobs[0].Phase)
	assert.Equal(t, kindReplay, list.Jobs[0].Action.Kind)
	assert.Contains(t, list.Problems["old"], "too old")
}

func TestAJobThatWaitedForAnOldServiceIsNotAwaitedForAnHour(t *testing.T) {
	r := &run{server: withOldService(), task: new(task), plan: plan{action: action{Service: "old"}}}
	assert.ErrorContains(t, r.awaitService(t.Context(), "incident-7"), "too old to say how it ended")
}

func TestAJobOutlivesTheTaskThatLostTrackOfIt(t *testing.T) {
	s := withOldService(replay.Result{ID: "incident-7", Service: "old", Type: replay.TypeReplay, State: replay.Running})
	lost := &task{begun: true, progress: progress{ID: "incident-7", Phase: failed}}
	require.NoError(t, s.tasks.add(lost))
	list, err := s.listJobs(t.Context(), struct{}{})
	require.NoError(t, err)
	assert.Equal(t, running, list.Jobs[0].Phase, "it is listed")
	assert.Equal(t, "incident-7", lost.stopUnlessJob(), "a cancel goes to its service")
}
