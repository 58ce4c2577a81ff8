// Package rerun has a handler run again for messages that it has finished. The inbox says which those are, and
// where their records were. The job sends them to the service's redrive topic, from Kafka or from their posters' outboxes.
package rerun

import (
	"context"
	"slices"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/control/pace"
	"github.com/reprise/reprise/internal/control/peer"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/dispatch"
	"github.com/reprise/reprise/internal/engine"
	"github.com/reprise/reprise/internal/engine/inbox"
	"github.com/reprise/reprise/internal/engine/resend"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/rerun/grant"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/replay"
)

// Job runs one rerun in a service's leader.
type Job struct {
	Store    *engine.Store
	Producer *kafka.Producer
	Peers    *peer.Channel
	Handlers dispatch.Engine
	Reader   wire.Reader
	Command  *protocol.Rerun
	// Handler is the current name of the command's handler, and Topic the one that it reads.
	Handler, Topic string
	// Accepted is when the command was first read. The window ends no later.
	Accepted time.Time
	// Result and Cursor are the job's progress. A resumed job starts with those of its last checkpoint.
	Result *replay.Result
	Cursor Cursor
	// Save writes Result and Cursor as a checkpoint.
	Save func(context.Context) error
	// Busy reports whether live traffic is waiting, which the job then yields to.
	Busy func() bool

	pacer *pace.Pacer
	// stepCtx outlasts a cancel, so that what the broker has acknowledged is still counted.
	stepCtx context.Context
	names   []string
	// ids has the command's, by the digests that entries' keys have. It is nil if there are none.
	ids map[boxes.Digest]replay.ID
}

// Cursor is a job's plan, and how far it has got.
type Cursor struct {
	Planned bool `json:"planned,omitempty"`
	// Posters are those whose outboxes are still to be read. They come first, since Kafka deletes the oldest records.
	Posters []poster `json:"posters,omitempty"`
	Spans   []*span  `json:"spans,omitempty"`
}

// Run returns nil when the job has finished. A cancel ends ctx, and stepCtx a little later.
func (j *Job) Run(ctx, stepCtx context.Context) error {
	j.pacer, j.stepCtx, j.names = pace.New(pace.Limit(j.Command.Rate, j.Command.DryRun), j.Busy, j.Save), stepCtx, j.Handlers.Names(j.Handler)
	if j.Command.IDs != nil {
		j.ids = make(map[boxes.Digest]replay.ID, len(j.Command.IDs))
	}
	for _, id := range j.Command.IDs {
		j.ids[boxes.DigestOf(string(id))] = id
	}
	if !j.Cursor.Planned {
		if err := j.plan(ctx); err != nil {
			return err
		}
	}
	if !j.Command.DryRun && j.Result.Total > 0 {
		if err := grant.Allow(ctx, j.Store, j.id(), grant.Grant{Handler: j.names, NewIdempotencyKey: j.Command.NewIdempotencyKey}); err != nil {
			return err
		}
	}
	if err := j.sendFromOutboxes(ctx); err != nil {
		return err
	}
	if err := j.sendFromKafka(ctx); err != nil {
		return err
	}

	result := j.Result
	resend.LeaveOut(&result.Report, resend.Missing, max(result.Total-result.Matched, 0))
	result.Total, result.Scanned = result.Matched, result.Matched // more than planned if a handler was committing during the scan
	if result.Matched == 0 {
		result.Skipped = resend.Skip{Reason: resend.NothingMatched, Detail: j.Handler + " has finished no message that matches the selectors"}
		result.State, result.Cause = replay.Skipped, result.Skipped.Detail
	}
	return nil
}

// id is the command's. One that has none gets a digest, since positions repeat if the control topic is re-created.
func (j *Job) id() string {
	if j.Result.ID != j.Result.Position {
		return j.Result.ID
	}
	return boxes.DigestOf(j.Result.Position, j.Accepted.UTC().Format(time.RFC3339Nano)).String()
}

// selects reports whether the entry, which may be nil, is of a message to run again.
func (j *Job) selects(entry *inbox.Entry) bool {
	if entry == nil || entry.Status != inbox.Done || entry.Rerun != "" || !slices.Contains(j.names, entry.Handler) {
		return false
	}
	if _, named := j.ids[entry.Key().Message]; j.ids != nil && !named {
		return false
	}
	at, to := entry.Time(), j.Command.To
	return !at.Before(j.Command.From.Time) && (to.IsZero() || at.Before(to.Time)) && !at.After(j.Accepted)
}

// count adds what a step has sent, or in a dry run would send.
func (j *Job) count(report resend.Report) {
	j.Result.Add(replay.Result{Report: report, Scanned: report.Matched})
}
