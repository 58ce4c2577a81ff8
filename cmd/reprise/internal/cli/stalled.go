package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/internal/cmdline"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/replay/control"
)

func (a *app) stalled() *cobra.Command {
	var names []string
	command := &cobra.Command{
		Use:   "stalled [SERVICE...]",
		Short: "List all that needs a person, the worst first, each with its fix",
		Long: `Ask the named services, or all that were heard from in the last half hour, for
lost messages, unsent and parked posts, failing and paused handlers, and open dead
letters. Lag and waiting timers are not listed.

The exit code is 4 if there is any, or a service does not answer. What cannot be
checked is noted, and does not change the exit code.`,
		Example: "  reprise stalled\n  reprise stalled payment shipping --json",
		RunE: a.do(func(ctx context.Context, _ []string) error {
			return a.withServices(ctx, names, func(client *control.Client, services []control.Service) error {
				report, err := stalled.Find(ctx, client, services, nil)
				if err != nil {
					return err
				}
				for i := range report.Findings {
					report.Findings[i] = a.retarget(report.Findings[i])
				}
				return cmp.Or(write(a, report, a.showReport), incompleteIf(len(report.Findings) > 0))
			})
		}),
	}
	takeServices(command, &names)
	return a.clientFlags(command)
}

// retarget makes a finding's commands reach the same workers as this one.
func (a *app) retarget(finding stalled.Finding) stalled.Finding {
	finding.Fixes = slices.Clone(finding.Fixes)
	for i := range finding.Fixes {
		finding.Fixes[i].Command += a.sameTarget()
	}
	return finding
}

func (a *app) showReport(report stalled.Report) {
	for _, finding := range report.Findings {
		a.showFinding(finding)
		a.say("")
	}
	for _, note := range report.Unchecked {
		a.say("%s", a.describeNote(note))
	}
	switch asked := strings.Join(report.Asked, ", "); {
	case len(report.Findings) > 0:
		a.say("%s.", cmdline.Count(len(report.Findings), "finding"))
	case report.Unchecked != nil:
		a.say("Nothing is stalled in what could be checked of %s.", asked)
	default:
		a.say("Nothing is stalled in %s.", asked)
	}
}

func (a *app) showFinding(finding stalled.Finding) {
	a.say("%s", a.headline(finding))
	line := func(label, value string) {
		if value != "" {
			a.say("  %-8s %s", label+":", text.Printable(value))
		}
	}
	line("cause", finding.Cause)
	for _, example := range finding.Examples {
		detail := "age " + age(example.Since)
		if example.Error != "" && example.Error != finding.Cause {
			detail += ": " + text.Printable(text.Clip(example.Error, maxErrorColumn))
		}
		line("id", example.ID.String()+", "+detail)
	}
	line("advice", finding.Advice)
	for _, fix := range finding.Fixes {
		line(fix.Action, fix.Command)
	}
}

func (a *app) headline(finding stalled.Finding) string {
	line := a.paint(red, strings.ToUpper(string(finding.Kind))) + " " + text.Printable(finding.Service) + ": " + text.Printable(finding.Summary)
	if !finding.Since.IsZero() {
		line += " (age " + age(finding.Since) + ")"
	}
	return line
}

func (a *app) describeNote(note stalled.Note) string {
	return a.paint(yellow, fmt.Sprintf("%s: %s cannot be checked: %s", note.Service, text.Printable(note.What), text.Printable(note.Why)))
}
