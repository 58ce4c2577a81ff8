// Package pace keeps long work to its rate, has it yield to live traffic, and times its checkpoints.
package pace

import (
	"context"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/retry"
)

// How many times as long as it has worked that work rests, while live traffic is waiting.
const (
	// Job leaves live traffic three quarters of the time.
	Job = 3
	// Background leaves it nineteen twentieths.
	Background = 19
)

const (
	checkpointInterval = 500 * time.Millisecond
	// stepsPerSecond is how finely a rate is kept.
	stepsPerSecond = 10
	// maxRest keeps a step that waited out an outage from being followed by a far longer rest.
	maxRest = 5 * time.Second
)

// Rest follows work that began at a time. It sleeps only if live traffic is waiting.
func Rest(ctx context.Context, busy func() bool, factor int, began time.Time) error {
	if !busy() {
		return context.Cause(ctx)
	}
	return retry.Sleep(ctx, min(time.Duration(factor)*time.Since(began), maxRest))
}

// Pacer paces one job, which works in steps of Wait, the work, and EndStep. It is not for concurrent use.
type Pacer struct {
	limiter *rate.Limiter
	busy    func() bool
	save    func(context.Context) error
	savedAt time.Time
	// began is when the last step ended, moved on by the time spent in Wait since.
	began time.Time
}

// Limit is the rate that a job keeps. A dry run changes nothing, so it has none.
func Limit(perSecond *float64, dryRun bool) *float64 {
	if dryRun {
		return nil
	}
	return perSecond
}

// New takes a rate a second, or nil for no limit. busy reports whether live traffic is waiting, and save writes a checkpoint.
func New(perSecond *float64, busy func() bool, save func(context.Context) error) *Pacer {
	p := &Pacer{limiter: rate.NewLimiter(rate.Inf, boxes.MaxBatch), busy: busy, save: save, savedAt: time.Now(), began: time.Now()}
	if perSecond != nil {
		p.limiter = rate.NewLimiter(rate.Limit(*perSecond), int(min(math.Ceil(*perSecond/stepsPerSecond), boxes.MaxBatch)))
	}
	return p
}

// StepSize is how many messages a step should have at most, for the rate to be even.
func (p *Pacer) StepSize() int { return p.limiter.Burst() }

// Wait returns when the rate allows n more messages.
func (p *Pacer) Wait(ctx context.Context, n int) error {
	defer func(from time.Time) { p.began = p.began.Add(time.Since(from)) }(time.Now())
	for ; n > 0; n -= p.StepSize() {
		if err := p.limiter.WaitN(ctx, min(n, p.StepSize())); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// EndStep writes a checkpoint if one is due, under stepCtx, and then yields until ctx ends.
func (p *Pacer) EndStep(ctx, stepCtx context.Context) error {
	err := p.SaveIfDue(stepCtx)
	if err == nil {
		err = Rest(ctx, p.busy, Job, p.began)
	}
	p.began = time.Now()
	return err
}

// SaveIfDue writes a checkpoint twice a second at most.
func (p *Pacer) SaveIfDue(ctx context.Context) error {
	if time.Since(p.savedAt) < checkpointInterval {
		return nil
	}
	return p.Save(ctx)
}

// Save writes a checkpoint now.
func (p *Pacer) Save(ctx context.Context) error {
	err := p.save(ctx)
	p.savedAt = time.Now()
	return err
}
