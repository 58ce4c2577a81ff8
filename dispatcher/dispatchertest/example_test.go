package dispatchertest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/dispatcher/dispatchertest"
	"github.com/reprise/reprise/message"
)

type (
	PlaceOrder  struct{ OrderID string }
	TakePayment struct{ OrderID string }
)

var (
	orders   = message.Topic[PlaceOrder]("orders")
	payments = message.Topic[TakePayment]("payments")
)

func place(_ context.Context, req *dispatcher.Request[PlaceOrder]) error {
	return req.Post(payments.New(req.Body.OrderID, TakePayment(req.Body)))
}

func TestPlaceOrder(t *testing.T) {
	service := dispatchertest.New(t, dispatcher.Handle("place-order", orders, place))
	command := orders.New("42", PlaceOrder{OrderID: "42"})

	first := service.Send("place-42", command)
	assert.Equal(t, []TakePayment{{OrderID: "42"}}, dispatchertest.Bodies(t, first, payments))

	duplicate := service.Send("place-42", command)
	assert.Empty(t, duplicate.Ran)
	assert.Empty(t, duplicate.Sent)

	replay := service.Replay("place-42", command)
	assert.Empty(t, replay.Ran)
	assert.Equal(t, first.Sent[0].ID, replay.Sent[0].ID)
}
