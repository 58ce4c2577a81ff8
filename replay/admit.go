package replay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/reprise/reprise/boxes"
)

// anonymousLifetime is how long a command without an id is remembered. It has expired long before.
const anonymousLifetime = 24 * time.Hour

// admission is the store's memory that a command was taken up, and in the end of its result.
type admission struct {
	// Command is the record's value. It is dropped once the result is final.
	Command json.RawMessage `json:"command,omitempty"`
	// Fingerprint tells the same command, sent again, from another under its id.
	Fingerprint string    `json:"fingerprint"`
	At          time.Time `json:"at"`
	Result      Result    `json:"result"`
}

func (c *controller) admissions() boxes.Notes[admission] {
	return boxes.Notes[admission]{Store: c.Store, Kind: "command"}
}

// identity is what a command runs once under. A dry run does not use up its id.
func (r Result) identity() (name string, expires time.Time) {
	if r.DryRun || r.ID == r.Position {
		return "position " + r.Position, time.Now().Add(anonymousLifetime)
	}
	return "id " + r.ID, time.Time{}
}

// admit takes a command up, unless that was done before.
func (c *controller) admit(ctx context.Context, command Command, value []byte, result Result, expired bool) error {
	identity, _ := result.identity()
	running := c.running(identity) // asked first, since a job records its end before it is gone
	known, err := c.admissions().Get(ctx, identity)
	switch first := known.Value.Result; {
	case err != nil:
		return err
	case known.Token.IsZero() && expired:
		c.answerSoon(ctx, result.ended(Expired, fmt.Sprintf("the command is over %s old: send it again if it still holds", MaxAge)))
		return nil
	case known.Token.IsZero():
		known.Value = admission{Command: value, Fingerprint: command.fingerprint(), At: time.Now(), Result: result.ended(Running, "")}
		if known.Token, err = c.admissions().Put(ctx, identity, known.Value, known.Token, time.Time{}); err != nil {
			return err
		}
	case known.Value.Fingerprint != command.fingerprint():
		c.answerSoon(ctx, result.ended(Refused, fmt.Sprintf("id %q was used by a different command: choose another", result.ID)))
		return nil
	case first.Position != result.Position:
		if running != nil && first.State == Running {
			first = *running.progress.Load()
		}
		first.Position, first.Repeat = result.Position, true
		c.answerSoon(ctx, first)
		return nil
	case first.State != Running, running != nil: // read again after a change of leader: it has ended, or was resumed
		return nil
	}
	if command.Type == TypeCancel {
		return c.conclude(ctx, known, c.cancel(ctx, command.Job, result))
	}
	return c.startJob(ctx, known, command)
}

// conclude publishes a final result, and then remembers it.
func (c *controller) conclude(ctx context.Context, admitted boxes.Noted[admission], result Result) error {
	c.answer(ctx, result)
	identity, expires := result.identity()
	admitted.Value.Command, admitted.Value.Result = nil, result
	_, err := c.admissions().Put(ctx, identity, admitted.Value, admitted.Token, expires)
	return err
}

var errCancelled = errors.New("a cancel command ended the replay")

// cancel returns once the job has recorded its end, so that no later leader resumes it.
func (c *controller) cancel(ctx context.Context, id string, result Result) Result {
	var cancelled []*job
	c.mu.Lock()
	for _, j := range c.jobs {
		if j.id == id {
			j.cancel(errCancelled)
			cancelled = append(cancelled, j)
		}
	}
	c.mu.Unlock()
	for _, j := range cancelled {
		select {
		case <-j.ended:
		case <-ctx.Done():
		}
	}
	if cancelled == nil {
		return result.ended(Refused, fmt.Sprintf("no replay %.128q is running", id))
	}
	return result.ended(Done, "")
}
