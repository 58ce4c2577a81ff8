package firestore_test

import (
	"context"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/nosql/firestore"
	"github.com/reprise/reprise/worker"
)

func ExampleStage() {
	type Order struct{ ID string }
	orders, payments := message.Topic[Order]("orders"), message.Topic[Order]("payments")

	place := func(_ context.Context, req *dispatcher.Request[Order]) error {
		client, err := firestore.Client(req)
		if err != nil {
			return err
		}
		if err := firestore.Stage(req, firestore.Create(client.Collection("orders").Doc(req.Body.ID), req.Body)); err != nil {
			return err
		}
		return req.Post(payments.New(req.Body.ID, req.Body))
	}
	worker.Main(firestore.Open, dispatcher.Handle("place-order", orders, place))
}
