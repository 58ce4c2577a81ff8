package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/internal/cmdline"
	"github.com/reprise/reprise/internal/control/peer"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// notLost explains why a message with no inbox entry is no loss.
var notLost = map[string]string{
	"on_its_way":           "the reader has yet to get to them; audit again once it has caught up",
	"ignored_type":         "the reader skips their type",
	"no_handler":           "no handler of the reader takes them",
	"before_first_read":    "they are from before it first read the topic; --force expects them too",
	"older_than_retention": "its inbox may have forgotten them",
	"compacted":            "compaction may have replaced them",
	"unsent":               "their poster has yet to send them",
}

func (a *app) audit() *cobra.Command {
	request := replay.Command{Type: replay.TypeAudit}
	command := &cobra.Command{
		Use:   "audit --from TIME [--service NAME]",
		Short: "Find the messages that a service never got, and deliver just those",
		Long: `Hold what services sent against what a reader's inbox has. --service is the
reader. Without it, every service that reads a matching topic is audited in turn.

--repair sends the missing messages to that reader alone, in each key's order.
--accept gives them up. The exit code is 4 while any is missing, and otherwise 3
if a reader or a poster does not answer.`,
		Example: `  reprise audit --from 2h
  reprise audit --service shipping --topic shipments --from 2h --repair
  reprise audit --service shipping --from 2d --to 1d --accept --reason "test orders"
  reprise audit missing --service shipping`,
		Args: cobra.NoArgs,
		RunE: a.do(func(ctx context.Context, _ []string) error {
			if request.From.IsZero() {
				return usage("--from is required, such as --from 2h")
			}
			if time.Until(request.From.Time) > protocol.MaxClockSkew { // nothing would be missing, which would pass for health
				return usage("--from is in the future: check its date and zone")
			}
			sample := request
			sample.Service = cmp.Or(request.Service, "any")
			if err := checkRequest(sample); err != nil {
				return err
			}
			return a.withClient(ctx, func(client *control.Client) error {
				progress := &jobProgress{app: a}
				results, err := client.Audit(ctx, request, progress.show)
				if err = progress.end(ctx, err); results == nil {
					return err
				}
				return cmp.Or(err, a.showAudits(&request, results))
			})
		}),
	}
	flags := command.Flags()
	flags.Var(namesFlag(&request.Posters), "poster", "only what the service with this `name` sent; may be repeated")
	flags.Var(namesFlag(&request.Topics), "topic", "only what was sent to this `topic`; may be repeated")
	windowFlags(flags, &request.From, &request.To, "what was posted")
	flags.BoolVar(&request.Repair, "repair", false, "send the missing messages to the reader")
	flags.BoolVar(&request.Accept, "accept", false, "give the missing messages up; needs --reason")
	flags.BoolVar(&request.Force, "force", false, "also expect what is from before the reader first read the topic; with --repair, also send accepted losses and to compacted topics")
	command.AddCommand(a.auditMissing())
	return a.jobFlags(command, &request, "the `name` of the service that reads the messages")
}

func (a *app) showAudits(request *replay.Command, results []replay.Result) error {
	if !a.json {
		for i := range results {
			a.showAudit(request, &results[i])
		}
	} else if err := writeJSON(a.Out, results); err != nil {
		return err
	}
	switch {
	case slices.ContainsFunc(results, hasFailed):
		return exit{code: exitFailed}
	case slices.ContainsFunc(results, func(result replay.Result) bool { return result.Audit.Missing > 0 || result.State == replay.Cancelled }):
		return incompleteIf(true)
	case slices.ContainsFunc(results, func(result replay.Result) bool { return slices.ContainsFunc(result.Audit.Unchecked, isUnanswered) }):
		return exit{code: exitNoAnswer}
	default:
		return nil
	}
}

// isUnanswered reports whether a service was silent, to the client or to the reader that asked it.
func isUnanswered(unchecked replay.Unchecked) bool {
	return unchecked.Why == control.ErrNoAnswer.Error() || strings.HasSuffix(unchecked.Why, peer.ErrNoAnswer.Error())
}

func (a *app) showAudit(request *replay.Command, result *replay.Result) {
	if result.ID == "" { // no job ran
		a.say("%s", a.paint(yellow, text.Printable(result.Service+" cannot be checked: "+result.Cause+".")))
		return
	}
	report := result.Audit
	counts := fmt.Sprintf("%s checked, %d received, %d missing", cmdline.Count(result.Scanned, "message"), report.Received, report.Missing)
	if report.Repaired > 0 {
		counts += fmt.Sprintf(", %d %s", report.Repaired, tense(result, "repaired"))
	}
	if request.Accept && result.DryRun {
		counts += fmt.Sprintf(", %d would be accepted", report.Missing)
	}
	if report.Accepted > 0 {
		counts += fmt.Sprintf(", %d accepted as lost", report.Accepted)
	}
	if report.Unchecked != nil {
		counts += ", and more that cannot be checked"
	}
	a.showHead(result, "Audit", counts+".")
	a.showByReason(report.NotLost, "not lost, but", notLost)
	a.showByReason(result.LeftOut, "left out of the repair as", advice)
	for _, unchecked := range report.Unchecked {
		a.say("  %s", a.describeNote(stalled.OfUnchecked(result.Service, unchecked)))
	}
	for _, loss := range report.Losses {
		finding := a.retarget(stalled.OfLoss(result.Service, loss))
		for i := 0; request.Force && i < len(finding.Fixes); i++ { // without it, the fix would not expect these messages
			finding.Fixes[i].Command += " --force"
		}
		a.say("")
		a.showFinding(finding)
	}
}

// missingMessage is a row of audit missing.
type missingMessage struct {
	ID     replay.ID `json:"id"`
	Poster string    `json:"poster"`
	Topic  string    `json:"topic"`
}

func (a *app) auditMissing() *cobra.Command {
	var service string
	command := &cobra.Command{
		Use:   "missing --service NAME",
		Short: "List every message that a service's audits have found missing, the oldest first",
		Long: `List the ids that audits have found missing, and that were neither repaired nor
accepted. With --json, each is one line. The exit code is 4 if there is any.`,
		Example: "  reprise audit missing --service shipping --json | jq -r .id",
		Args:    cobra.NoArgs,
		RunE: a.do(func(ctx context.Context, _ []string) error {
			if err := requireService(service); err != nil {
				return err
			}
			return a.withClient(ctx, func(client *control.Client) error {
				rows, found := a.table("POSTED", "ID", "POSTER", "TOPIC"), false
				err := client.Missing(ctx, service, func(missing replay.MissingMessages) error {
					for _, id := range missing.IDs {
						if found = true; !a.json {
							rows.row(stamp(id.Time()), id.String(), missing.Poster, missing.Topic)
						} else if err := writeJSON(a.Out, missingMessage{replay.ID(id.String()), missing.Poster, missing.Topic}); err != nil {
							return err
						}
					}
					return nil
				})
				if rows.flush(); err == nil && !found {
					a.warn("None is known to be missing.")
				}
				return cmp.Or(err, incompleteIf(found))
			})
		}),
	}
	serviceFlag(command.Flags(), &service, "the `name` of the service that reads the messages")
	return command
}
