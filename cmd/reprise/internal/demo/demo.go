// Package demo loses a message of an order, and has the audit find and repair it, on three real workers in one process.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/orderflow"
	"github.com/reprise/reprise/internal/retry"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay/control"
)

const (
	orderID      = "order-42"
	commandID    = "place-order-42"
	timeout      = time.Minute
	pollInterval = 100 * time.Millisecond
)

// Run writes what it observes to out, and returns an error if that is not what Reprise promises.
func Run(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s, err := newSystem(ctx, out)
	if err != nil {
		return err
	}
	err = s.play(ctx)
	if err = errors.Join(err, s.close()); err != nil && s.log.Len() > 0 {
		err = fmt.Errorf("%w\nThe workers logged:\n%s", err, s.log.String())
	}
	return err
}

func (s *system) play(ctx context.Context) error {
	lost, err := s.lose(ctx)
	if err != nil {
		return err
	}
	client, err := control.NewClient(ctx, control.Config{Brokers: s.broker.ListenAddrs(), Wait: timeout})
	if err != nil {
		return err
	}
	defer client.Close()
	finding, err := s.notice(ctx, client, lost)
	if err != nil {
		return err
	}
	return s.repair(ctx, client, finding)
}

// lose returns the ShipOrder that it lost.
func (s *system) lose(ctx context.Context) (lost message.Message, err error) {
	s.say("1. Order, payment and shipping are up. Shipping goes down, and a customer orders.")
	err = errors.Join(s.start(ctx, "shipping", s.flow.Shipping), s.start(ctx, "order", s.flow.Order), s.start(ctx, "payment", s.flow.Payment))
	if err != nil {
		return lost, err
	}
	s.stops["shipping"]()
	record, err := s.flow.Order.From.New(orderID, orderflow.Order{ID: orderID}).Record(commandID, "shop", time.Now())
	if err != nil {
		return lost, err
	}
	if err := s.producer.Send(ctx, record); err != nil {
		return lost, err
	}
	if lost, err = s.watchUntil(ctx, s.flow.Shipping.From.Name()); err != nil {
		return lost, err
	}

	s.say("\n2. ShipOrder is deleted from its topic before anyone has read it. Shipping comes back.")
	if err := orderflow.Lose(ctx, s.producer.Admin(), lost.Topic); err != nil {
		return lost, err
	}
	return lost, s.start(ctx, "shipping", s.flow.Shipping)
}

// notice waits for the audit, which is told nothing. lost is only to check its finding against.
func (s *system) notice(ctx context.Context, client *control.Client, lost message.Message) (finding stalled.Finding, err error) {
	err = retry.Backoff{First: pollInterval, Max: pollInterval}.Until(ctx, func() (bool, error) {
		services, err := client.Status(ctx, "shipping")
		findings := stalled.FromStatus(services).Findings
		i := slices.IndexFunc(findings, func(finding stalled.Finding) bool { return finding.Kind == stalled.Lost })
		if i >= 0 {
			finding = findings[i]
		}
		return i >= 0, err
	})
	if err != nil {
		return finding, fmt.Errorf("waiting for the audit to notice the loss: %w", err)
	}
	if err := s.expectRuns([3]int64{1, 1, 0}); err != nil {
		return finding, err
	}
	if finding.Count != 1 || len(finding.Examples) != 1 || string(finding.Examples[0].ID) != lost.ID {
		return finding, fmt.Errorf("the audit found %v missing, and %s was lost", finding.Examples, lost.ID)
	}
	s.say("\n3. Nobody gives an id. The audit notices by itself, and `reprise stalled` has it:")
	s.say("   LOST %s: %s", finding.Service, finding.Summary)
	s.say("     id: %s", finding.Examples[0].ID)
	return finding, nil
}

func (s *system) repair(ctx context.Context, client *control.Client, finding stalled.Finding) error {
	s.say("\n4. Its fix, `reprise audit … --repair`, has payment send that message to shipping alone.")
	result, err := client.Run(ctx, *finding.Fixes[0].Run, nil)
	if err != nil {
		return err
	}
	if result.Audit.Repaired != 1 {
		return fmt.Errorf("the repair is %s, and sent %d messages: %s", result.State, result.Audit.Repaired, result.Cause)
	}
	if _, err := s.watchUntil(ctx, s.flow.Shipping.To.Name()); err != nil {
		return err
	}
	if err := s.expectRuns([3]int64{1, 1, 1}); err != nil {
		return err
	}
	s.say("\nThe order has shipped, from the stored ShipOrder, and the customer was charged once.")
	return nil
}

func (s *system) expectRuns(want [3]int64) error {
	runs := s.flow.Runs()
	s.say("   Handler runs so far: orders %d, charges %d, shipments %d.", runs[0], runs[1], runs[2])
	if runs != want {
		return fmt.Errorf("the handlers ran %v times, and should have run %v times", runs, want)
	}
	return nil
}
