package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

func (a *app) status() *cobra.Command {
	var names []string
	command := &cobra.Command{
		Use:   "status [SERVICE...]",
		Short: "Show each service's workers, leader, lag, outbox, timers, jobs and troubles",
		Long: `Ask the named services how they are doing, or all that were heard from in the
last half hour. The exit code is 3 if any of them does not answer.`,
		Example: "  reprise status\n  reprise status payment shipping --json",
		RunE: a.do(func(ctx context.Context, _ []string) error {
			return a.withServices(ctx, names, func(_ *control.Client, services []control.Service) error {
				err := write(a, services, a.showServices)
				if err == nil && slices.ContainsFunc(services, func(service control.Service) bool { return service.Status == nil }) {
					err = exit{code: exitNoAnswer}
				}
				return err
			})
		}),
	}
	takeServices(command, &names)
	return a.clientFlags(command)
}

func (a *app) showServices(services []control.Service) {
	overview := a.table("SERVICE", "WORKERS", "LEADER", "LAG", "OUTSTANDING", "PARKED", "OLDEST UNSENT", "TIMERS", "NEXT TIMER")
	var jobs []replay.Result
	var notes []string
	for _, service := range services {
		status := service.Status
		if status == nil {
			overview.row(service.Name, "", "", "", "", "", "", "", "")
			if !service.LastSeen.IsZero() {
				service.Problem += "; last heard from at " + stamp(service.LastSeen)
			}
			notes = append(notes, service.Name+": "+service.Problem)
			continue
		}
		overview.row(service.Name, strconv.Itoa(len(status.Workers)), leaderOf(status), lagOf(status),
			counted(status.Outstanding), counted(status.Parked), age(status.OldestUnsent), counted(status.Timers), nextTimer(status))
		if jobs = append(jobs, status.Jobs...); status.LagUnknown != "" {
			notes = append(notes, service.Name+": "+status.LagUnknown)
		}
	}
	overview.flush()

	if jobs != nil {
		a.say("")
	}
	running := a.table("SERVICE", "JOB", "SCANNED", "SO FAR", "REASON")
	for _, job := range jobs {
		if job.DryRun {
			job.ID += " (dry run)"
		}
		running.row(job.Service, job.ID, fmt.Sprintf("%d/%d", job.Scanned, job.Total), outcomeOf(&job), job.Reason)
	}
	running.flush()
	for _, note := range notes {
		a.say("%s", a.paint(yellow, text.Printable(note)))
	}
	a.showInShort(stalled.FromStatus(services))
}

// showInShort leaves out silent services, which have a row and a note already.
func (a *app) showInShort(report stalled.Report) {
	for _, note := range report.Unchecked {
		a.say("%s", a.describeNote(note))
	}
	findings := slices.DeleteFunc(report.Findings, func(finding stalled.Finding) bool { return finding.Kind == stalled.Silent })
	if len(findings) == 0 {
		return
	}
	a.say("")
	for _, finding := range findings {
		a.say("%s", a.headline(finding))
	}
	a.say("For the fixes, and dead letters: reprise stalled%s", a.sameTarget())
}

func leaderOf(status *replay.Status) string {
	for _, worker := range status.Workers {
		if worker.ID == status.Leader {
			return fmt.Sprintf("%s (pid %d)", worker.Host, worker.PID)
		}
	}
	return ""
}

func lagOf(status *replay.Status) string {
	if status.LagUnknown != "" {
		return "?"
	}
	var sum int64
	for _, lag := range status.Lag {
		sum += lag
	}
	return strconv.FormatInt(sum, 10)
}

func nextTimer(status *replay.Status) string {
	if status.NextTimer.IsZero() {
		return ""
	}
	return stamp(status.NextTimer)
}

func counted(n int) string {
	if n >= outbox.MaxCounted {
		return strconv.Itoa(n) + "+"
	}
	return strconv.Itoa(n)
}

func age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return max(time.Since(since), 0).Round(time.Second).String()
}
