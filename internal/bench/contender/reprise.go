package contender

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/stores"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/worker"
)

// NewWorker makes the Reprise worker of a spec, on default settings but for the spec's own.
func NewWorker(ctx context.Context, spec Spec, parts ...dispatcher.Part) (*worker.Worker, error) {
	environ := []string{
		"REPRISE_SERVICE=" + spec.Service, "REPRISE_STORE_URL=" + spec.StoreURL,
		"REPRISE_KAFKA_BROKERS=" + strings.Join(spec.Brokers, ","), "REPRISE_HTTP_ADDR=off",
	}
	if spec.Handler.URL != "" {
		environ = append(environ, "REPRISE_ROUTES="+spec.From+"="+spec.Handler.URL)
	}
	if spec.Handler.Reject {
		environ = append(environ, "REPRISE_DEAD_LETTER_TOPIC="+spec.To)
	}
	settings, err := worker.Load(append(environ, spec.Settings...))
	if err != nil {
		return nil, err
	}
	return worker.New(ctx, worker.Config{Settings: settings, Open: stores.Open, Logger: settings.Log.Logger(os.Stderr)}, parts...)
}

func openReprise(ctx context.Context, spec Spec) (func(context.Context) error, error) {
	var runs atomic.Int64
	var parts []dispatcher.Part
	if spec.From != "" && spec.Handler.URL == "" {
		parts = append(parts, relay(spec, &runs))
	}
	w, err := NewWorker(ctx, spec, parts...)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		var watching sync.WaitGroup
		defer watching.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		watching.Go(func() { sayWhen(ctx, Ready, func() bool { return w.Ready() == nil }) })
		if spec.From == "" {
			watching.Go(func() { sayWhen(ctx, Leading, w.Leading) })
		}
		defer func() { fmt.Println(Ran, runs.Load()) }()
		return w.Run(ctx)
	}, nil
}

// relay is the handler of examples/relay, with the variations that a [Handler] asks for.
func relay(spec Spec, runs *atomic.Int64) dispatcher.Part {
	from, to := message.Topic[[]byte](spec.From), message.Topic[[]byte](spec.To)
	write := spec.Handler.Writes.on(spec.StoreURL)
	return dispatcher.Handle("relay", from, func(ctx context.Context, req *dispatcher.Request[[]byte]) error {
		runs.Add(1)
		time.Sleep(spec.Handler.Delay)
		if spec.Handler.Reject {
			return dispatcher.Reject(errors.New("the order names no known customer"))
		}
		if err := write(ctx, req); err != nil {
			return err
		}
		post := to.New("", req.Body).WithKey(req.Message.Key)
		if spec.Handler.Posts > 1 {
			return req.Post(slices.Repeat([]message.Draft{post}, spec.Handler.Posts)...)
		}
		return req.Post(post)
	})
}

func sayWhen(ctx context.Context, word string, holds func() bool) {
	for tick := time.Tick(2 * time.Millisecond); !holds(); {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
	fmt.Println(word)
}
