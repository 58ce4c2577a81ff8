package consumer

import (
	"errors"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/metrics"
	"github.com/reprise/reprise/internal/pace"
	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/message"
)

// maxErrorHeader bounds the cause that a dead letter carries.
const maxErrorHeader = 1 << 10

// bury commits the entry as dead, but only once the dead letter is safe.
func (d *delivery) bury(task *dispatcher.Task, letter *message.DeadLetter, outcome dispatcher.Outcome) bool {
	if d.deadLetter(letter, outcome) {
		return task.Bury() == nil
	}
	_ = task.Abandon() // it fails only with the store closed, and then the lease frees the claim
	return false
}

// deadLetter reports false if the partition stopped before the letter was safe.
func (d *delivery) deadLetter(draft *message.DeadLetter, outcome dispatcher.Outcome) bool {
	d.lane.unreserve()
	c := d.consumer
	letter := *draft
	letter.Service, letter.Handler, letter.Attempts = c.Store.Service(), outcome.Handler, outcome.Attempts
	letter.Error, letter.FailedAt = text.Clip(outcome.Err.Error(), maxErrorHeader), time.Now()
	record := letter.Record(c.DeadLetterTopic)
	log := c.Logger.With("handler", letter.Handler, "topic", letter.Original.Topic, "id", letter.ID, "error", letter.Error)

	for backoff := pace.WhileBusy(); ; {
		err := c.Producer.Send(c.working, record)
		if errors.Is(err, boxes.ErrUndeliverable) {
			// The headers can push a record over the topic's limit. The outbox keeps it whole.
			var id boxes.PostID
			if id, err = c.Store.Park(c.working, record, err); err == nil {
				log = log.With("parked_as", id)
			}
		}
		if err == nil {
			metrics.DeadLetters.Add(c.working, 1, metrics.Topic(letter.Original.Topic), metrics.Label("handler", letter.Handler))
			log.Error("a message was dead-lettered; see `reprise dead list`", "attempts", letter.Attempts)
			return true
		}
		c.pauseComplaints.Do(func() { log.Warn("a dead letter cannot be sent yet; its key waits", "cause", err) })
		if backoff.Wait(d.mayStart) != nil {
			return false
		}
	}
}
