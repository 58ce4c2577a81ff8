package console

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/deadletter"
)

// phase is how far a [task] has got.
type phase string

const (
	// A task is counting during its dry run, and then counted until someone confirms it.
	counting phase = "counting"
	counted  phase = "counted"
	// A confirmed task is recounting while it checks that no more have come to match.
	recounting phase = "recounting"
	running    phase = "running"
	// A waiting task's command is on the control topic, and its service does not answer.
	waiting phase = "waiting"
	// A following task has sent dead letters back, and is finding out what becomes of them.
	following phase = "following"
	done      phase = "done"
	failed    phase = "failed"
)

func (p phase) isActive() bool { return p != counted && p != done && p != failed }

// progress is what the page shows of a task, or of a job that a service lists.
type progress struct {
	// ID is also that of the task's job.
	ID      string      `json:"id"`
	Action  shownAction `json:"action"`
	By      string      `json:"by,omitempty"`
	Started time.Time   `json:"started"`
	Phase   phase       `json:"phase"`
	// Count is how many messages it has acted on, or in its dry run would. Confirmed is the dry run's Count, once it runs.
	Count     int  `json:"count"`
	Confirmed *int `json:"confirmed,omitempty"`
	// Grew is set if it did not run, since more matched by then than were confirmed.
	Grew bool `json:"grew,omitempty"`
	// Cancelled is set once a cancel has been sent.
	Cancelled bool   `json:"cancelled,omitempty"`
	Error     string `json:"error,omitempty"`

	// A command has a Result. An action on letters has a Summary, and Outcomes if it sends them.
	Result   *replay.Result      `json:"result,omitempty"`
	Summary  *deadletter.Summary `json:"summary,omitempty"`
	Outcomes *outcomes           `json:"outcomes,omitempty"`
}

// task is an action from its dry run to its outcome. It lives in the server, so it outlasts the page that began it.
type task struct {
	mu sync.Mutex
	// What progress points to is replaced, and never changed.
	progress progress
	plan     plan
	// begun is set once it is past its dry run.
	begun bool
	// job is the id of the command that it is waiting for, if any. stop ends its present phase.
	job  string
	stop context.CancelFunc
}

func (t *task) update(change func(*progress)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.progress)
}

func (t *task) show() progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.progress
}

// stopUnlessJob stops what the console itself is doing, or else returns the job that a service has to cancel.
func (t *task) stopUnlessJob() (job string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.job == "" && t.progress.Phase.isActive() {
		t.progress.Cancelled = true
		t.stop()
		return ""
	}
	return cmp.Or(t.job, t.progress.ID) // the job of a task that has failed may still be running
}

// maxTasks bounds the tasks that are remembered, and so those that are active.
const maxTasks = 200

var errNoTask = errors.New("the console no longer knows this action, as after a restart: if it was confirmed, look under Jobs")

// tasks are the recent ones, the oldest first.
type tasks struct {
	mu  sync.Mutex
	all []*task
}

func (ts *tasks) add(t *task) error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if len(ts.all) == maxTasks {
		oldest := slices.IndexFunc(ts.all, func(t *task) bool { return !t.show().Phase.isActive() })
		if oldest < 0 {
			return errors.New("too many actions are under way: wait for some, or cancel them")
		}
		ts.all = slices.Delete(ts.all, oldest, oldest+1)
	}
	ts.all = append(ts.all, t)
	return nil
}

// find returns nil for an unknown id.
func (ts *tasks) find(id string) *task {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if i := slices.IndexFunc(ts.all, func(t *task) bool { return t.show().ID == id }); i >= 0 {
		return ts.all[i]
	}
	return nil
}

// begun returns the tasks that are past their dry runs.
func (ts *tasks) begun() (shown []progress) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.all {
		t.mu.Lock()
		if t.begun {
			shown = append(shown, t.progress)
		}
		t.mu.Unlock()
	}
	return shown
}
