package control_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/deadletter"
	"github.com/reprise/reprise/replay/tracer"
)

func Example() {
	ctx := context.Background()
	client, err := control.NewClient(ctx, control.Config{
		Brokers: []string{"kafka.example.com:9093"},
		Options: []kgo.Opt{kgo.DialTLSConfig(new(tls.Config))},
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()

	// Resend what the order service posted when it handled one message.
	result, err := client.Run(ctx, replay.Command{Type: replay.TypeReplay, Service: "order", CausationIDs: []string{"place-42"}}, nil)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(result.State, result.Resent, result.LeftOut, result.Complete())

	// See whether that message's flow has stalled anywhere.
	flow, err := tracer.Trace(ctx, client, "place-42")
	if err != nil {
		log.Print(err)
		return
	}
	for _, stall := range flow.Stalls() {
		fmt.Println(stall.Kind, stall.Detail)
	}

	// Send the payment service's timed-out messages back to it.
	summary, err := deadletter.Redrive(ctx, client, deadletter.Request{Filter: deadletter.Filter{Service: "payment", Error: "timeout"}})
	fmt.Println(summary.Sent, err)
}
