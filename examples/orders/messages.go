package main

import "github.com/reprise/reprise/message"

// The messages of the flow, in its order.
type (
	PlaceOrder struct {
		OrderID string `json:"order_id" bson:"_id"`
		Cents   int    `json:"cents"`
	}
	TakePayment struct {
		OrderID string `json:"order_id"`
		Cents   int    `json:"cents"`
	}
	ShipOrder struct {
		OrderID string `json:"order_id"`
	}
	OrderShipped struct {
		OrderID string `json:"order_id"`
	}
)

var (
	orders    = message.Topic[PlaceOrder]("orders")
	payments  = message.Topic[TakePayment]("payments")
	shipments = message.Topic[ShipOrder]("shipments")
	shipped   = message.Topic[OrderShipped]("shipped").AsEvent()
)
