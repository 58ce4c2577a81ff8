package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/message"
)

// A hot key would wait for two writes a message, with no neighbours to share them. So while
// fewer than fewLanes are at work, a lane that takes less than briskHandling for a record claims
// its next reach records at once. Slow lanes do not: a crash marks each claim as "may have run".
const (
	fewLanes      = 100
	briskHandling = 100 * time.Millisecond
	reach         = 32
)

// plan is what a record calls for: its tasks, or else a dead letter.
type plan struct {
	msg   message.Message
	tasks []*dispatcher.Task
	err   error
	// letter is the start of its dead letter, should it need one.
	letter message.DeadLetter
}

func (c *Consumer) read(h *held) *plan {
	p := &plan{letter: message.DeadLetter{Original: h.record, Partition: h.position.Partition, Offset: h.position.Offset}}
	if h.position.Topic == c.redriveTopic {
		if redrive, ok := message.ReadDeadLetter(h.record); ok {
			p.letter = redrive
		}
	}
	p.msg, p.err = c.Reader.Read(p.letter.Original, h.position)
	p.msg.ID = cmp.Or(p.letter.ID, p.msg.ID) // a derived id would differ on the redrive topic
	if p.letter.ID = p.msg.ID; p.err == nil {
		p.tasks, p.err = c.Dispatcher.Tasks(&p.msg)
	}
	// A redrive is for the handler that failed. The event's others have had their outcome.
	if i := slices.IndexFunc(p.tasks, func(task *dispatcher.Task) bool { return task.Handler() == p.letter.Handler }); i >= 0 {
		p.tasks = p.tasks[i : i+1]
	}
	return p
}

// reserveAhead claims this record together with those behind it, if the lane is hot.
func (d *delivery) reserveAhead() {
	c := d.consumer
	if !d.lane.brisk || len(c.slots) >= min(fewLanes, c.Concurrency) {
		return
	}
	d.mu.Lock()
	behind := slices.Clone(d.lane.queue[:min(len(d.lane.queue), reach-1)])
	d.mu.Unlock()
	if len(behind) == 0 {
		return
	}
	tasks := slices.Clone(d.plan.tasks)
	for _, h := range behind {
		h.plan = c.read(h)
		tasks = append(tasks, h.plan.tasks...)
	}
	d.lane.reserved = c.Dispatcher.Reserve(d.mayStart, tasks)
}

// unreserve must come before the lane waits for a retry or for another copy. Two lanes that each
// held a copy of what the other waits for would wait for ever.
func (l *lane) unreserve() {
	dispatcher.Unreserve(l.reserved)
	l.reserved = nil
}
