package main

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/nosql/mongo"
)

func checkOrder(order PlaceOrder) error {
	if order.OrderID == "" || order.Cents <= 0 {
		return errors.New("an order needs an order_id, and cents above 0")
	}
	return nil
}

// place decides on what it finds, so it works in the live transaction.
func place(ctx context.Context, req *dispatcher.Request[PlaceOrder]) error {
	tx, db, err := mongo.Tx(ctx, req)
	if err != nil {
		return err
	}
	_, err = db.Collection("orders").InsertOne(tx, req.Body)
	if mongodb.IsDuplicateKeyError(err) {
		return dispatcher.Reject(errors.New("another command has placed an order with this order_id"))
	}
	if err != nil {
		return err
	}
	return req.Post(payments.New(req.Body.OrderID, TakePayment(req.Body)))
}

// charge only writes, so its write can share a commit with other messages'.
// A real payment gateway would be called first, with the same idempotency key.
func charge(_ context.Context, req *dispatcher.Request[TakePayment]) error {
	payment := req.Body
	record := bson.M{"order_id": payment.OrderID, "cents": payment.Cents, "idempotency_key": req.IdempotencyKey()}
	if err := insert(req.Call, "charges", record); err != nil {
		return err
	}
	return req.Post(shipments.New(payment.OrderID, ShipOrder{OrderID: payment.OrderID}))
}

func ship(_ context.Context, req *dispatcher.Request[ShipOrder]) error {
	if err := insert(req.Call, "parcels", bson.M{"order_id": req.Body.OrderID}); err != nil {
		return err
	}
	return req.Post(shipped.New(req.Body.OrderID, OrderShipped(req.Body)))
}

func insert(call *dispatcher.Call, collection string, document bson.M) error {
	return mongo.Write(call, collection, mongodb.NewInsertOneModel().SetDocument(document))
}
