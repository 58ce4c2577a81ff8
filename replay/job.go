package replay

import (
	"context"
	"math"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/control/pace"
	"github.com/reprise/reprise/internal/engine"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/engine/resend"
	"github.com/reprise/reprise/internal/idrange"
	"github.com/reprise/reprise/internal/retry"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/message"
)

// cancelGrace lets a healthy broker acknowledge the current step, so that the counts are exact.
const cancelGrace = 2 * time.Second

// Job runs one replay in a service's leader. The worker makes it from a [Command]; applications do not.
type Job struct {
	Store   *engine.Store
	Command Command
	// Accepted is when the command was first read. A time window ends no later.
	Accepted time.Time
	// Result and Cursor are the job's progress. A resumed job starts with those of its last checkpoint.
	Result *Result
	Cursor cursor
	// Save writes Result and Cursor as a checkpoint.
	Save func(context.Context) error
	// Busy reports whether live traffic is waiting, which the job then yields to.
	Busy func() bool

	pacer           *pace.Pacer
	readerRetention map[string]time.Duration
}

// cursor is how far a [Job] has got in the outbox.
type cursor struct {
	// After is the last id that is finished for every topic.
	After boxes.PostID `json:"after"`
	// Lagging has the last finished id of each topic that the job went on without, and Front that of the others.
	Lagging map[string]boxes.PostID `json:"lagging,omitempty"`
	Front   boxes.PostID            `json:"front,omitzero"`
}

func (c *cursor) front() boxes.PostID { return idrange.Later(c.After, c.Front) }

// Run returns nil when the job has finished. A cancel ends ctx. stepCtx lasts longer,
// so that what the broker has acknowledged is still recorded and counted.
func (j *Job) Run(ctx, stepCtx context.Context) error {
	j.pacer = pace.New(pace.Limit(j.Command.Rate, j.Command.DryRun), j.Busy, j.Save)
	j.readerRetention = durations(j.Command.ReaderRetention)
	if j.Cursor.Lagging == nil {
		j.Cursor.Lagging = make(map[string]boxes.PostID)
	}
	selection, err := j.selectPosts(ctx, stepCtx)
	if err == nil && selection != nil {
		err = (&walk{Job: j, selection: selection, sending: make(map[string]int), sent: make(chan topicSend)}).run(ctx, stepCtx)
	}
	if err != nil {
		return err
	}
	result := j.Result
	if result.Matched == 0 && result.Skipped.Reason == "" {
		result.Skipped = resend.Skip{Reason: resend.NothingMatched, Detail: "no stored message matches the selectors"}
	}
	if result.Skipped.Reason != "" {
		result.State, result.Cause = Skipped, result.Skipped.Detail
	}
	return nil
}

// resendOptions returns the options for the next step.
func (j *Job) resendOptions() resend.Replay {
	options := resend.Replay{
		Replay: message.Replay{ID: j.Result.ID}, Force: j.Command.Force, DryRun: j.Command.DryRun,
		ReaderRetention: j.readerRetention, SkipTopics: j.Result.UnavailableTopics, For: j.Command.For,
	}
	if len(options.ID) > wire.MaxReplayID { // a position on a topic with a long name
		options.ID = boxes.DigestOf(options.ID).String()
	}
	return options
}

func (j *Job) resend(ctx, stepCtx context.Context, posts []outbox.Post, options resend.Replay) (resend.Report, error) {
	sendCtx, stop := context.WithCancel(stepCtx)
	defer stop()
	defer context.AfterFunc(ctx, func() {
		_ = retry.Sleep(sendCtx, cancelGrace) // it fails only if the step has ended
		stop()
	})()
	return j.Store.Resend(stepCtx, sendCtx, posts, options)
}

// durations converts retentions. Like a profile's, one that is not above 0 means for ever.
func durations(seconds map[string]float64) map[string]time.Duration {
	converted := make(map[string]time.Duration, len(seconds))
	for topic, n := range seconds {
		if nanos := n * float64(time.Second); nanos > 0 && nanos < math.MaxInt64 {
			converted[topic] = time.Duration(nanos)
		}
	}
	return converted
}
