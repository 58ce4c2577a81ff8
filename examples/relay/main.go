// Relay is the smallest real worker. It reads the topic RELAY_FROM, waits RELAY_DELAY,
// and posts the same key and bytes to RELAY_TO, once for each message.
package main

import (
	"context"
	"log"
	"time"

	"github.com/sethvargo/go-envconfig"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/nosql/mongo"
	"github.com/reprise/reprise/worker"
)

func main() {
	var env struct {
		From  string        `env:"RELAY_FROM, required"`
		To    string        `env:"RELAY_TO, required"`
		Delay time.Duration `env:"RELAY_DELAY, default=0"`
	}
	if err := envconfig.Process(context.Background(), &env); err != nil {
		log.Fatal(err)
	}
	from, to := message.Topic[[]byte](env.From), message.Topic[[]byte](env.To)

	worker.Main(mongo.Open, dispatcher.Handle("relay", from, func(_ context.Context, req *dispatcher.Request[[]byte]) error {
		time.Sleep(env.Delay)
		return req.Post(to.New("", req.Body).WithKey(req.Message.Key))
	}))
}
