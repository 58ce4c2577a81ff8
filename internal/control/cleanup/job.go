// Package cleanup has the jobs that remove a service's stored data: erase, by key, and prune, by age.
package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/control/pace"
	"github.com/reprise/reprise/internal/engine"
	"github.com/reprise/reprise/internal/engine/inbox"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/engine/storage"
	"github.com/reprise/reprise/replay"
)

// Job is what an erase and a prune share.
type Job struct {
	Store *engine.Store
	// Rate is how many rows a second to look at, or nil for no limit.
	Rate   *float64
	DryRun bool
	// Busy reports whether live traffic is waiting, which the job then yields to.
	Busy func() bool
	// Result and the job's cursor are its progress, which Save writes as a checkpoint.
	Result *replay.Result
	Save   func(context.Context) error

	steps steps
	at    *place
	pacer *pace.Pacer
	// stepCtx outlasts a cancel, so that what a step removes is counted.
	stepCtx context.Context
}

// place is how far a job has got.
type place struct {
	Phase int `json:"phase"`
	// LastPost and Scan are the place within a phase that lists posts, or scans the inbox.
	LastPost boxes.PostID `json:"last_post,omitzero"`
	Scan     []byte       `json:"scan,omitempty"`
	ScanDone bool         `json:"scan_done,omitempty"`
	// Pending is the encoded [removal] that the job was about to make. It is saved first, and
	// counted once it is made, so that the next leader neither loses its count nor repeats it.
	Pending []byte `json:"pending,omitempty"`
}

// removal is what one step takes away.
type removal struct {
	Posts   []boxes.PostVersion  `cbor:"1,keyasint,omitempty"`
	Timers  int                  `cbor:"2,keyasint,omitzero"`
	Unsent  int                  `cbor:"3,keyasint,omitzero"`
	Entries []inbox.EntryVersion `cbor:"4,keyasint,omitempty"`
	States  []boxes.StateKey     `cbor:"5,keyasint,omitempty"`
}

// counts is what the removal takes if all of it succeeds.
func (r *removal) counts() replay.Removed {
	return replay.Removed{Posts: len(r.Posts), Timers: r.Timers, Unsent: r.Unsent, Entries: len(r.Entries), States: len(r.States)}
}

// steps is what differs between an erase and a prune.
type steps interface {
	// Check says why the job may not run.
	Check(context.Context) error
	// apply makes a removal, which an earlier leader may have made in part, and returns its counts.
	apply(context.Context, *removal) (replay.Removed, error)
}

// run finishes a pending removal, and then runs the phases that are left. A phase ends the job early by setting the result's state.
func (j *Job) run(ctx, stepCtx context.Context, steps steps, at *place, phases ...func(context.Context) error) error {
	j.steps, j.at, j.pacer, j.stepCtx = steps, at, pace.New(pace.Limit(j.Rate, j.DryRun), j.Busy, j.Save), stepCtx
	j.count(replay.Removed{})
	if err := j.applyPending(ctx); err != nil {
		return err
	}
	if err := steps.Check(ctx); err != nil { // again, since the job may have waited, or be resumed after a deploy
		return err
	}
	for ; at.Phase < len(phases); *at = (place{Phase: at.Phase + 1}) {
		if err := phases[at.Phase](ctx); err != nil || j.Result.State != replay.Running {
			return err
		}
	}
	j.Result.State, j.Result.Total = replay.Done, j.Result.Scanned
	return nil
}

func (j *Job) unlessDryRun(phase func(context.Context) error) func(context.Context) error {
	if j.DryRun {
		return func(context.Context) error { return nil }
	}
	return phase
}

// endStep counts the rows that a step has looked at, and makes its removal. The cursor must already be past those rows.
func (j *Job) endStep(ctx context.Context, scanned int, found *removal) error {
	if j.Result.Scanned += scanned; j.Result.Total > 0 {
		j.Result.Total = max(j.Result.Total, j.Result.Scanned)
	}
	switch {
	case len(found.Posts)+len(found.Entries)+len(found.States) == 0:
	case j.DryRun:
		j.count(found.counts())
	default:
		j.at.Pending = storage.Encode(found)
		if err := j.pacer.Save(j.stepCtx); err != nil {
			return err
		}
		if err := j.applyPending(ctx); err != nil {
			return err
		}
	}
	return j.pacer.EndStep(ctx, j.stepCtx)
}

func (j *Job) applyPending(ctx context.Context) error {
	if j.at.Pending == nil {
		return nil
	}
	var pending removal
	if err := storage.Decode(j.at.Pending, &pending); err != nil {
		return fmt.Errorf("reading the job's checkpoint: %w", err)
	}
	removed, err := j.steps.apply(ctx, &pending)
	if err == nil {
		j.at.Pending = nil
		j.count(removed)
	}
	return err
}

// count replaces the result's counts, since other goroutines hold the old ones.
func (j *Job) count(more replay.Removed) {
	sum := *cmp.Or(j.Result.Removed, &replay.Removed{})
	sum.Posts += more.Posts
	sum.Timers += more.Timers
	sum.Unsent += more.Unsent
	sum.States += more.States
	sum.Entries += more.Entries
	sum.Kept += more.Kept
	if more.LeftInKafka != nil {
		sum.LeftInKafka = slices.Compact(slices.Sorted(slices.Values(slices.Concat(sum.LeftInKafka, more.LeftInKafka))))
	}
	j.Result.Removed = &sum
}

// warn adds a sentence to the result's cause.
func (j *Job) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !strings.Contains(j.Result.Cause, warning) {
		j.Result.Cause = strings.TrimPrefix(j.Result.Cause+"; "+warning, "; ")
	}
}

// posts reads a listing at the job's rate.
func (j *Job) posts(ctx context.Context, listing outbox.Listing) iter.Seq2[outbox.Page, error] {
	return j.Store.Read(ctx, func(yield func([]boxes.PostID, error) bool) {
		for ids, err := range listing {
			if err != nil {
				yield(nil, err)
				return
			}
			for step := range slices.Chunk(ids, j.pacer.StepSize()) {
				if err := j.pacer.Wait(ctx, len(step)); !yield(step, err) || err != nil {
					return
				}
			}
		}
	})
}

// scanEntries has pick choose from each page of the inbox what to remove, starting at the cursor.
func (j *Job) scanEntries(ctx context.Context, pick func([]inbox.Entry) (removal, error)) error {
	for at := j.at; !at.ScanDone; {
		entries, next, err := j.Store.ScanEntriesUpTo(ctx, at.Scan, j.pacer.StepSize())
		if err == nil {
			err = j.pacer.Wait(ctx, len(entries))
		}
		if err != nil {
			return err
		}
		found, err := pick(entries)
		if err != nil {
			return err
		}
		at.Scan, at.ScanDone = next, next == nil
		if err := j.endStep(ctx, len(entries), &found); err != nil {
			return err
		}
	}
	return nil
}

// measure counts a listing's ids and returns the last. It reads no post, so the rate does not apply.
func (j *Job) measure(ctx context.Context, listing outbox.Listing) (count int, last boxes.PostID, err error) {
	for ids, err := range listing {
		if err == nil {
			count, last = count+len(ids), ids[len(ids)-1]
			err = j.pacer.EndStep(ctx, j.stepCtx)
		}
		if err != nil {
			return 0, last, err
		}
	}
	return count, last, nil
}
