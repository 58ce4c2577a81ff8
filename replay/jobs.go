package replay

import (
	"context"
	"errors"
	"time"

	"github.com/reprise/reprise/boxes"
)

// checkpoint is an unfinished job's place. It exists for as long as the job must be resumed.
type checkpoint struct {
	Result Result `json:"result"`
	// After is the last id that the job is through with.
	After boxes.PostID `json:"after"`
}

func checkpoints(store *boxes.Store) boxes.Notes[checkpoint] {
	return boxes.Notes[checkpoint]{Store: store, Kind: "job"}
}

// Jobs lists a service's unfinished replays, as of their last checkpoints.
func Jobs(ctx context.Context, store *boxes.Store) ([]Result, error) {
	places, err := checkpoints(store).List(ctx)
	results := make([]Result, len(places))
	for i, place := range places {
		results[i] = place.Value.Result
	}
	return results, err
}

func (c *controller) resumeJobs(ctx context.Context) error {
	places, err := checkpoints(c.Store).List(ctx)
	if err != nil {
		return err
	}
	for _, place := range places {
		identity, _ := place.Value.Result.identity()
		admitted, err := c.admissions().Get(ctx, identity)
		if err != nil {
			return err
		}
		if command, over := Parse(admitted.Value.Command); over == nil {
			c.Logger.Info("resuming a replay", "command", place.Value.Result.ID, "scanned", place.Value.Result.Scanned)
			c.launch(ctx, &job{command: command, admitted: admitted, place: place, resumed: true})
		} else if err := checkpoints(c.Store).Delete(ctx, identity, place.Token); err != nil {
			return err
		}
	}
	return nil
}

func (c *controller) startJob(ctx context.Context, admitted boxes.Noted[admission], command Command) (err error) {
	j := &job{command: command, admitted: admitted}
	j.place.Value.Result = admitted.Value.Result
	identity, _ := admitted.Value.Result.identity()
	if j.place.Token, err = checkpoints(c.Store).Put(ctx, identity, j.place.Value, boxes.Token{}, time.Time{}); err != nil {
		return err
	}
	c.launch(ctx, j)
	return nil
}

func (c *controller) running(identity string) *job {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.jobs[identity]
}

func (c *controller) launch(leading context.Context, j *job) {
	identity, _ := j.place.Value.Result.identity()
	ctx, cancel := context.WithCancelCause(leading)
	j.controller, j.identity, j.id, j.cancel, j.ended = c, identity, j.place.Value.Result.ID, cancel, make(chan struct{})
	j.noteProgress()
	c.mu.Lock()
	c.jobs[identity] = j
	c.mu.Unlock()
	c.working.Go(func() {
		defer close(j.ended)
		defer cancel(nil)
		stopReporting := j.report(leading)
		err := j.run(ctx, leading)
		stopReporting()
		if errors.Is(context.Cause(ctx), errCancelled) && err != nil {
			err = errCancelled
		}
		if leading.Err() == nil {
			if err := j.finish(leading, err); err != nil && leading.Err() == nil {
				c.Logger.Error("a replay's end could not be recorded", "command", j.id, "error", err)
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.jobs, identity)
	})
}
