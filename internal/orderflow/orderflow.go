// Package orderflow is the order → payment → shipping flow of the demo and the tests.
// It runs on any store, and counts how often each handler is entered.
package orderflow

import (
	"context"
	"sync/atomic"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/message"
)

// Order is the body of every message of the flow.
type Order struct {
	ID string `json:"order"`
}

// Step is one service's handler.
type Step struct {
	Name     string
	From, To message.TopicOf[Order]
	Runs     atomic.Int64
}

// Handler posts the next step's message.
func (s *Step) Handler(options ...dispatcher.Option) dispatcher.Part {
	return dispatcher.Handle(s.Name, s.From, func(_ context.Context, req *dispatcher.Request[Order]) error {
		s.Runs.Add(1)
		return req.Post(s.To.New(req.Body.ID, req.Body))
	}, options...)
}

// Flow is the three steps.
type Flow struct{ Order, Payment, Shipping *Step }

// New returns a flow on the topics prefix + orders, payments, shipments and shipped.
func New(prefix string) Flow {
	topic := func(name, typeName string) message.TopicOf[Order] {
		return message.Topic[Order](prefix + name).WithType(typeName)
	}
	orders, payments := topic("orders", "PlaceOrder"), topic("payments", "TakePayment")
	shipments, shipped := topic("shipments", "ShipOrder"), topic("shipped", "OrderShipped").AsEvent()
	return Flow{
		Order:    &Step{Name: "place-order", From: orders, To: payments},
		Payment:  &Step{Name: "take-payment", From: payments, To: shipments},
		Shipping: &Step{Name: "ship-order", From: shipments, To: shipped},
	}
}

// Topics lists the flow's topics, in its order.
func (f Flow) Topics() []string {
	return []string{f.Order.From.Name(), f.Payment.From.Name(), f.Shipping.From.Name(), f.Shipping.To.Name()}
}

// Runs counts the runs of the three handlers.
func (f Flow) Runs() [3]int64 {
	return [3]int64{f.Order.Runs.Load(), f.Payment.Runs.Load(), f.Shipping.Runs.Load()}
}
