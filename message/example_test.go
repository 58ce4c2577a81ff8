package message_test

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/reprise/reprise/message"
)

type PlaceOrder struct {
	Order int `json:"order"`
}

func ExampleTopic() {
	orders := message.Topic[PlaceOrder]("orders")
	fmt.Println(orders.Name(), orders.Type(), orders.Kind())

	draft := orders.New("customer-7", PlaceOrder{Order: 42}).WithHeader("tenant", "north") // for a handler to post
	fmt.Println(string(draft.Key), string(draft.Body), draft.Headers.Get("Tenant"))
	fmt.Println(orders.Decode(draft.Body))
	// Output:
	// orders PlaceOrder command
	// customer-7 {"order":42} north
	// {42} <nil>
}

func ExampleTopicOf_AsEvent() {
	placed := message.Topic[PlaceOrder]("placed").AsEvent().WithType("com.example.order.placed")
	fmt.Println(placed.Type(), placed.Kind().String(), placed.Kind() == message.Event)
	// Output: com.example.order.placed event true
}

func ExampleTopicOf_WithID() {
	orders := message.Topic[PlaceOrder]("orders").WithID(func(o PlaceOrder) string { return "place-" + strconv.Itoa(o.Order) })
	fmt.Println(orders.IDFunc()(PlaceOrder{Order: 42}))
	// Output: place-42
}

// A draft becomes the record that Reprise would send, for a Kafka client of your own.
func ExampleDraft_Record() {
	draft := message.Topic[[]byte]("uploads").New("", []byte("data")).WithKey([]byte{7})
	record, err := draft.Record("upload-1", "shop", time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC))
	if err != nil {
		log.Fatal(err)
	}
	for _, header := range record.Headers {
		fmt.Printf("%s: %s\n", header.Key, header.Value)
	}
	fmt.Println(record.Size() < 1<<20)
	// Output:
	// ce_id: upload-1
	// ce_specversion: 1.0
	// ce_source: shop
	// ce_type: reprise.untyped
	// ce_time: 2027-01-02T03:04:05.000Z
	// content-type: application/octet-stream
	// MessageType: MT_COMMAND
	// true
}

func ExampleHeaders() {
	headers := message.Headers{message.Header{Key: "tenant", Value: []byte("north")}}.With("Tenant", "south")
	fmt.Println(headers.Get("tenant"), len(headers.Without("tenant")))
	// Output: south 0
}

// versioned is JSON with its version in a header.
type versioned struct{ json message.JSON[PlaceOrder] }

func (v versioned) ContentType() string { return v.json.ContentType() }

func (v versioned) Encode(_ context.Context, envelope *message.Envelope, body PlaceOrder) ([]byte, error) {
	envelope.Headers = envelope.Headers.With("version", "2")
	return v.json.Encode(body)
}

func (v versioned) Decode(_ context.Context, envelope *message.Envelope, data []byte) (PlaceOrder, error) {
	if version := envelope.Headers.Get("version"); version != "2" {
		return PlaceOrder{}, fmt.Errorf("version %q is not supported", version)
	}
	return v.json.Decode(data)
}

func ExampleContextCodec() {
	ctx := context.Background()
	orders := message.Topic[PlaceOrder]("orders").WithContextCodec(versioned{})
	drafts, err := message.Encode(ctx, orders.New("", PlaceOrder{Order: 42})) // as Post does
	if err != nil {
		log.Fatal(err)
	}

	msg := &message.Message{Topic: "orders", Body: drafts[0].Body, Headers: drafts[0].Headers}
	fmt.Println(orders.DecodeMessage(ctx, msg))

	msg.Headers = nil
	_, err = orders.ContextCodec().Decode(ctx, new(msg.Envelope()), msg.Body)
	fmt.Println(err)
	// Output:
	// {42} <nil>
	// version "" is not supported
}
