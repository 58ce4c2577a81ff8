package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/dispatch/names"
	"github.com/reprise/reprise/internal/engine/provision"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/message"
)

const maxHandlerName = 250

func (c *core) Validate(ctx context.Context) Findings {
	findings := c.ValidateDeclarations()
	if first := slices.IndexFunc(c.handlers, func(h *handler) bool { return h.state != nil }); first >= 0 {
		if err := c.store.Enable(ctx, boxes.KeyedState); err != nil {
			findings.Add(Error, c.handlers[first].subject(), err.Error(), "provision the store, as a user who may change its schema")
		}
	}
	if !slices.ContainsFunc(c.handlers, (*handler).replays) {
		return findings
	}
	tracking, err := c.store.Tracking(ctx)
	for _, h := range c.handlers {
		if h.replays() {
			h.validateReplay(&findings, tracking, err)
		}
	}
	return findings
}

func (c *core) ValidateDeclarations() (findings Findings) {
	for i, h := range c.handlers {
		h.validate(&findings)
		h.validateState(&findings, c.handlers[:i])
		for _, earlier := range c.handlers[:i] {
			h.validateAgainst(&findings, earlier)
		}
	}
	return findings
}

func isName(name string) bool { return strings.TrimSpace(name) != "" && len(name) <= maxHandlerName }

func (h *handler) subject() string { return names.Subject(h.name) }

func (h *handler) replays() bool {
	s := h.settings
	return !s.noInbox && !s.recordOnly && (s.action == Follow || s.action == Replay)
}

func (h *handler) validate(findings *Findings) {
	s := h.settings
	if !isName(h.name) {
		findings.Add(Error, h.subject(), "its name is its key in the inbox", fmt.Sprintf("give it a name of 1 to %d bytes", maxHandlerName))
	}
	if slices.ContainsFunc(s.formerly, func(name string) bool { return !isName(name) }) {
		findings.Add(Error, h.subject(), "one of its former names is no handler's name", fmt.Sprintf("give Formerly names of 1 to %d bytes", maxHandlerName))
	}
	if err := cmp.Or(h.err, topicname.Check(h.topic)); err != nil {
		findings.Add(Error, h.subject(), err.Error(), "correct its declaration")
	}
	if s.maxAttempts < 1 || s.timeLimit <= 0 {
		findings.Add(Error, h.subject(), "it could never run", "set MaxAttempts and TimeLimit above 0")
	}
	if s.action == Replay && s.inboxAsked && s.noInbox {
		findings.Add(Error, h.subject(), "it replays duplicates, but has no inbox to find them in", "remove WithoutInbox, or choose another action")
	}
	if s.action == Replay && s.recordOnly && !s.noInbox {
		findings.Add(Warning, h.subject(), "it only records, so the replay action never applies", "remove RecordOnly to have its duplicates replayed")
	}
	breaker := slices.IndexFunc(s.middleware, func(m Middleware) bool { return m.Name == breakerName })
	if breaker >= 0 && slices.ContainsFunc(s.middleware[breaker:], func(m Middleware) bool { return m.Name == fallbackName }) {
		findings.Add(Warning, h.subject(), "its fallback is inside its circuit breaker, which will never see a failure", "put Fallback before CircuitBreaker")
	}
}

func (h *handler) validateAgainst(findings *Findings, other *handler) {
	switch {
	case h.name == other.name:
		findings.Add(Error, h.subject(), "two handlers have this name, and would share inbox entries", "rename one")
	case h.declaredNames().SharesName(other.declaredNames()):
		findings.Add(Error, h.subject(), fmt.Sprintf("it and %q have had the same name, and would share inbox entries", other.name),
			"keep the former name for one handler, and give the other a name that was never used")
	case h.topic == other.topic && h.typeName == other.typeName && (h.kind == message.Command || other.kind == message.Command):
		findings.Add(Error, h.subject(),
			fmt.Sprintf("%q already handles this command on %s, and a command has one handler", other.name, h.topic),
			"remove one, or declare the topic AsEvent")
	}
}

func (h *handler) validateReplay(findings *Findings, tracking boxes.Tracking, probe error) {
	const skipped = ", so replays will be skipped"
	switch {
	case errors.Is(probe, provision.ErrNoCausationRole):
		severity := Warning
		if h.settings.action == Replay {
			severity = Error
		}
		findings.Add(severity, h.subject(), probe.Error()+skipped, "use a driver that is a boxes.CausationTracker, or the warn action")
	case h.settings.noOutbox:
		if h.settings.action == Replay {
			findings.Add(Warning, h.subject(), "it replays duplicates but has no outbox, so nothing will be resent", "remove WithoutOutbox, or use the follow action")
		}
	case probe != nil:
		findings.Add(Warning, h.subject(), "the probe for causation tracking failed: "+probe.Error(), "let the worker read the store's schema")
	case !tracking.Inbox || !tracking.Outbox:
		findings.Add(Warning, h.subject(), tracking.Lacks+skipped, "run `reprise provision`; running workers need no restart")
	}
}
