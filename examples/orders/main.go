// Orders is a flow of three services on MongoDB: order → payment → shipping. Each keeps its
// business state in the same commit as its inbox entry and its posts. REPRISE_SERVICE says
// which of the three a process is.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/nosql/mongo"
	"github.com/reprise/reprise/worker"
)

var services = map[string]dispatcher.Part{
	"order":    dispatcher.Handle("place-order", orders, place, dispatcher.Use(dispatcher.Validate(checkOrder))),
	"payment":  dispatcher.Handle("take-payment", payments, charge),
	"shipping": dispatcher.Handle("ship-order", shipments, ship),
}

func main() {
	handler, ok := services[strings.TrimSpace(os.Getenv("REPRISE_SERVICE"))]
	if !ok {
		log.Fatal("set REPRISE_SERVICE to order, payment or shipping")
	}
	worker.Main(mongo.Open, handler)
}
