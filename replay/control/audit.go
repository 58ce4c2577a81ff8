package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/replay"
)

// Audit runs an audit on the command's Service, which is the reader. With no Service it runs one on each service
// that reads one of the Topics, or any topic, one after the other. It returns the results so far with an error too.
//
// Each result has an Audit. Its Unchecked also names the services that are silent or too old, since they may have
// posted. A reader that is silent or too old is an error if it was named, and otherwise gets a skipped result.
func (c *Client) Audit(ctx context.Context, command replay.Command, progress func(replay.Result)) (results []replay.Result, err error) {
	command.Type, command.Service, command.Topics = replay.TypeAudit, strings.TrimSpace(command.Service), protocol.Trimmed(command.Topics)
	sample := command
	sample.Service = cmp.Or(command.Service, "any")
	if err := protocol.CheckRequest(sample); err != nil {
		return nil, err
	}
	services, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	readers, err := c.auditReaders(command, services)
	if err != nil {
		return nil, err
	}
	for _, reader := range readers {
		if why := reader.whyNoAudit(); why != "" {
			results = append(results, replay.Result{
				Service: reader.Name, Type: replay.TypeAudit, State: replay.Skipped, Time: time.Now().UTC(), Cause: why, DryRun: command.DryRun,
				Audit: &replay.AuditReport{Unchecked: []replay.Unchecked{{Why: why}}},
			})
			continue
		}
		audit, unchecked := auditOf(reader, command, services)
		result, err := c.runParts(ctx, audit, progress)
		if err != nil {
			return results, err
		}
		result.Audit = cmp.Or(result.Audit, new(replay.AuditReport))
		for _, poster := range unchecked {
			if !slices.ContainsFunc(result.Audit.Unchecked, func(known replay.Unchecked) bool { return known.Poster == poster.Poster && known.Topic == "" }) {
				result.Audit.Unchecked = append(result.Audit.Unchecked, poster)
			}
		}
		results = append(results, result)
	}
	return results, nil
}

// auditReaders returns the services to audit, of which there is at least one.
func (c *Client) auditReaders(command replay.Command, services []Service) ([]Service, error) {
	if command.Service == "" {
		readers := slices.DeleteFunc(slices.Clone(services), func(service Service) bool {
			return service.Profile != nil && service.auditedTopics(command.Topics) == nil
		})
		if len(readers) == 0 {
			return nil, errors.New("no service reads " + cmp.Or(strings.Join(command.Topics, " or "), "any topic"))
		}
		return readers, nil
	}
	switch i := indexOf(services, command.Service); {
	case i < 0 || services[i].Status == nil:
		return nil, c.conn().NoAnswer(command.Service)
	case services[i].whyNoAudit() != "":
		return nil, tooOld(services[i].Name, replay.TypeAudit)
	default:
		reader := services[i]
		unknown := slices.DeleteFunc(slices.Clone(command.Topics), func(topic string) bool { return reader.auditedTopics([]string{topic}) != nil })
		if len(unknown) == 0 && reader.auditedTopics(nil) != nil {
			return []Service{reader}, nil
		}
		return nil, reader.checkReads(unknown)
	}
}

// auditOf returns the command for one reader, and the posters that it leaves out since they cannot answer.
func auditOf(reader Service, command replay.Command, services []Service) (_ replay.Command, unchecked []replay.Unchecked) {
	topics := reader.auditedTopics(command.Topics)
	if command.Service = reader.Name; command.Topics != nil {
		command.Topics = topics
	}
	if command.Posters != nil {
		command.Posters = protocol.Trimmed(command.Posters)
		for i, name := range command.Posters {
			if known := indexOf(services, name); known >= 0 {
				command.Posters[i] = services[known].Name
			}
		}
		return command, nil
	}
	isAudited := func(topic string) bool { return slices.Contains(topics, topic) }
	for _, poster := range services {
		if why := poster.whyNoAudit(); why != "" {
			unchecked = append(unchecked, replay.Unchecked{Poster: poster.Name, Why: why})
		} else if command.Force || slices.ContainsFunc(poster.Status.Outputs, isAudited) {
			command.Posters = append(command.Posters, poster.Name)
		}
	}
	for _, loss := range reader.Status.Losses { // its poster may be gone for good, and the loss has to be accepted
		if isAudited(loss.Topic) {
			command.Posters = append(command.Posters, loss.Poster)
		}
	}
	command.Posters = protocol.Distinct(command.Posters)
	return command, unchecked
}

// whyNoAudit is "" for a service that can take part in an audit.
func (s Service) whyNoAudit() string {
	switch {
	case s.Status == nil:
		return s.Problem
	case s.Profile == nil || s.Profile.Audit == "":
		return "its release is too old to answer an audit"
	default:
		return ""
	}
}

// auditedTopics returns the topics that the service reads or has a loss on, which may outlive
// the topic's handler. If chosen is not nil, it returns only those among them.
func (s Service) auditedTopics(chosen []string) (topics []string) {
	all := slices.Clone(s.Profile.Topics)
	for _, loss := range cmp.Or(s.Status, new(replay.Status)).Losses {
		all = append(all, loss.Topic)
	}
	for _, topic := range protocol.Distinct(all) {
		if chosen == nil || slices.Contains(chosen, topic) {
			topics = append(topics, topic)
		}
	}
	return topics
}

// indexOf takes a name in any letter case, as workers do.
func indexOf(services []Service, name string) int {
	if i := slices.IndexFunc(services, func(service Service) bool { return service.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(services, func(service Service) bool { return strings.EqualFold(service.Name, name) })
}

// Missing calls visit with the ids that a service's audit has found missing, some at a time, the oldest first.
func (c *Client) Missing(ctx context.Context, service string, visit func(replay.MissingMessages) error) error {
	for after := (boxes.PostID{}); ; {
		answers, err := c.conn().AskAll(ctx, &protocol.Losses{Header: protocol.Header{Service: service}, After: after}, []string{service})
		if err != nil {
			return err
		}
		answer := answers.Of(service)
		switch {
		case answer == nil:
			return c.conn().NoAnswer(service)
		case isUnknown(answer):
			return tooOld(answer.Service, replay.TypeLosses)
		case answer.State != replay.Done:
			return fmt.Errorf("%s could not list its losses: %s", answer.Service, answer.Cause)
		}
		previous := after
		for _, missing := range answer.Missing {
			if err := visit(missing); err != nil {
				return err
			}
			after = slices.MaxFunc(append(slices.Clip(missing.IDs), after), boxes.PostID.Compare)
		}
		if after == previous {
			return nil
		}
	}
}
