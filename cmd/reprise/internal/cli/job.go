package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/reprise/reprise/internal/cmdline"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// changeFlags are those of every command that has a service change something.
func (a *app) changeFlags(command *cobra.Command, request *replay.Command, serviceHelp string) *cobra.Command {
	flags := command.Flags()
	serviceFlag(flags, &request.Service, serviceHelp)
	flags.StringVar(&request.Reason, "reason", "", "why, for the record of jobs and the log")
	byFlag(flags, &request.By)
	flags.BoolVar(&request.DryRun, "dry-run", false, "say what would happen, and change nothing")
	return a.clientFlags(command)
}

// jobFlags are those of every command that starts a job.
func (a *app) jobFlags(command *cobra.Command, request *replay.Command, serviceHelp string) *cobra.Command {
	flags := command.Flags()
	flags.Var(textFlag(&request.ID), "id", "a `name` for the job, under which it runs once however often it is sent")
	flags.Var(parsed(func(value string) error {
		rate, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		if request.Rate = &rate; err != nil || !(rate > 0) || math.IsInf(rate, 0) {
			return errors.New("it takes a number above 0")
		}
		return nil
	}), "rate", "at most this `number` of messages a second")
	return a.changeFlags(command, request, serviceHelp)
}

// runJob sends a command, and follows it. show writes its result as text, and isComplete judges one that was not refused.
func (a *app) runJob(ctx context.Context, request replay.Command, show func(*replay.Result), isComplete func(*replay.Result) bool) error {
	if err := checkRequest(request); err != nil {
		return err
	}
	return a.withClient(ctx, func(client *control.Client) error {
		progress := &jobProgress{app: a}
		result, err := client.Run(ctx, request, progress.show)
		if err := progress.end(ctx, err); err != nil {
			return err
		}
		if err := write(a, &result, show); err != nil {
			return err
		}
		if hasFailed(result) {
			return exit{code: exitFailed}
		}
		return incompleteIf(!isComplete(&result))
	})
}

func checkRequest(request replay.Command) error {
	if err := requireService(request.Service); err != nil {
		return err
	}
	if err := protocol.CheckRequest(request); err != nil {
		return exit{exitUsage, err}
	}
	return nil
}

func hasFailed(result replay.Result) bool {
	return result.State == replay.Refused || result.State == replay.Expired || result.State == replay.Failed
}

func isDone(result *replay.Result) bool { return result.State == replay.Done }

// jobProgress draws a bar on a terminal, and remembers which job runs.
type jobProgress struct {
	*app
	latest replay.Result
	bar    *progressbar.ProgressBar
}

func (p *jobProgress) show(progress replay.Result) {
	if p.latest = progress; progress.Scanned == 0 || !p.canDraw(p.Err) {
		return
	}
	total := max(progress.Total, progress.Scanned)
	if progress.Total == 0 { // not every job knows it
		total = -1
	}
	if p.bar == nil || p.bar.IsFinished() { // a full bar stays so, and more parts may follow
		p.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(p.Err), progressbar.OptionShowCount(), progressbar.OptionFullWidth())
	}
	if total > 0 {
		p.bar.ChangeMax(total)
	}
	p.bar.Describe(text.Printable(progress.ID) + ", " + outcomeOf(&progress))
	_ = p.bar.Set(progress.Scanned) // only the drawing can fail
}

// end clears the bar, and adds to an interrupt's error how to end the job.
func (p *jobProgress) end(ctx context.Context, err error) error {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	switch job := p.latest; {
	case err == nil || ctx.Err() == nil || job.ID == "":
		return err
	case job.Type == replay.TypePause || job.Type == replay.TypeResume:
		return fmt.Errorf("%w; the command may still take effect", err)
	default:
		return fmt.Errorf("%w; the job goes on. To end it:\n  %s%s -- %s", err, cmdline.Line("jobs cancel", "service", job.Service), p.sameTarget(), cmdline.Quote(job.ID))
	}
}

// outcomeOf gives the main counts of any job.
func outcomeOf(result *replay.Result) string {
	switch {
	case result.Audit != nil:
		return fmt.Sprintf("%d missing, %d repaired, %d accepted", result.Audit.Missing, result.Audit.Repaired, result.Audit.Accepted)
	case result.Removed != nil:
		return describeRemoved(result.Type, result.Removed) + " removed"
	case result.Type == replay.TypeReplay:
		return fmt.Sprintf("%d resent", result.Resent)
	case result.Type == replay.TypeRerun:
		return fmt.Sprintf("%d sent to run again", result.Resent)
	default:
		return ""
	}
}

// showHead writes the lines that every result begins with. counts is a sentence, or empty.
func (a *app) showHead(result *replay.Result, name, counts string) {
	if result.DryRun {
		name = "Dry run"
	}
	if hasFailed(*result) && result.Scanned == 0 {
		counts = ""
	}
	a.say("%s", strings.TrimSpace(fmt.Sprintf("%s %s on %s: %s. %s", name, text.Printable(result.ID), result.Service, text.Printable(string(result.State)), counts)))
	if result.Repeat {
		a.say("  That is the result of an earlier command with this id. Nothing ran again.")
	}
	if result.Cause != "" {
		a.say("  %s", text.Printable(result.Cause))
	}
}

// showByReason writes a line for each count, with its explanation if there is one.
func (a *app) showByReason(counts map[string]int, as string, explanations map[string]string) {
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		a.say("  %s", text.Printable(strings.TrimSuffix(fmt.Sprintf("%d %s %s: %s", counts[reason], as, reason, explanations[reason]), ": ")))
	}
}

// tense words what a result did, or in a dry run would.
func tense(result *replay.Result, participle string) string {
	if result.DryRun {
		return "would be " + participle
	}
	return participle
}
