package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// strangerGrace is how long a client that knows of no service waits for more answers after the first.
const strangerGrace = 500 * time.Millisecond

// Service is one that has been heard from on the results topic.
type Service struct {
	Name string `json:"service"`
	// Heard is when it last was.
	Heard   time.Time `json:"heard,omitzero"`
	Profile *Profile  `json:"profile,omitempty"`
	// Status is nil if the service gave none. Problem then says why.
	Status  *Status `json:"status,omitempty"`
	Problem string  `json:"problem,omitempty"`
}

// Status asks every service, and returns as soon as those that are named have answered, or without
// names all that were heard from lately. One that is expected and silent is listed with a Problem.
func (c *Client) Status(ctx context.Context, names ...string) ([]Service, error) {
	query, expected := Command{Type: TypeStatus, Service: Everyone}, names
	if len(names) == 0 {
		expected = c.heardLately()
	} else if len(names) == 1 {
		query.Service = names[0]
	}
	answers, err := c.gather(ctx, query, expected)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		expected = slices.AppendSeq(expected, maps.Keys(answers))
	}
	if len(expected) == 0 {
		return nil, c.explain(ErrNoAnswer, "any service")
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	services := make(map[string]Service)
	for _, name := range expected {
		answer := answerOf(answers, name)
		if answer != nil {
			name = answer.Service
		}
		service := c.roster[name]
		if service.Name = name; answer == nil {
			service.Problem = ErrNoAnswer.Error()
		} else {
			service.Status, service.Problem = answer.Status, answer.Cause
		}
		services[name] = service
	}
	return slices.SortedFunc(maps.Values(services), func(a, b Service) int { return strings.Compare(a.Name, b.Name) }), nil
}

// answerOf takes a name in any letter case, as workers do.
func answerOf(answers map[string]*Result, name string) *Result {
	if answer := answers[name]; answer != nil {
		return answer
	}
	for service, answer := range answers {
		if strings.EqualFold(service, strings.TrimSpace(name)) {
			return answer
		}
	}
	return nil
}

// gather collects the answers to a query, by service, until all that are expected have come or the wait is over.
func (c *Client) gather(ctx context.Context, query Command, expected []string) (map[string]*Result, error) {
	call, err := c.publish(ctx, query)
	if err != nil {
		return nil, err
	}
	defer call.end()
	answers, deadline := make(map[string]*Result), time.Now().Add(c.wait)
	for len(expected) == 0 || slices.ContainsFunc(expected, func(name string) bool { return answerOf(answers, name) == nil }) {
		result, err := call.next(ctx, deadline)
		if errors.Is(err, ErrNoAnswer) {
			break
		}
		if err != nil {
			return nil, err
		}
		if answers[result.Service] = result; len(expected) == 0 {
			deadline = time.Now().Add(strangerGrace)
		}
	}
	return answers, nil
}

func (c *Client) heardLately() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.roster, func(_ string, service Service) bool { return time.Since(service.Heard) > rosterLifetime })
	return slices.Sorted(maps.Keys(c.roster))
}

// explain adds to [ErrNoAnswer] what helps to find out why.
func (c *Client) explain(err error, service string) error {
	if !errors.Is(err, ErrNoAnswer) {
		return err
	}
	hint := "check that a worker is up, and that this machine's clock is right"
	if known := c.heardLately(); len(known) > 0 && !slices.Contains(known, service) {
		hint = "those heard from lately are " + strings.Join(known, ", ")
	}
	return fmt.Errorf("%w for %s on %s within %s: %s", err, service, c.controlTopic, c.wait, hint)
}
