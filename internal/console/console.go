package console

import (
	"context"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/reprise/reprise/replay"
)

//go:embed page
var embedded embed.FS

// Console serves the page. Set its fields before Serve.
type Console struct {
	// Connect is called at the first request that needs Kafka, and again until it succeeds.
	Connect func(context.Context) (*replay.Client, error)
	// Token, if set, must come with every call of the API. The page itself holds no data.
	Token string
	// Hosts are the names that it answers to beside localhost.
	Hosts []string

	mu     sync.Mutex
	client *replay.Client
}

// Serve returns when ctx has ended, and every request with it.
func (c *Console) Serve(ctx context.Context, listener net.Listener) error {
	page, err := fs.Sub(embedded, "page")
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(page))
	// Every call is a POST, since only those are checked for coming from another site.
	routes.Handle("POST /api/status", endpoint(c, status))
	routes.Handle("POST /api/trace", endpoint(c, trace))
	routes.Handle("POST /api/replay", endpoint(c, runReplay))
	routes.Handle("POST /api/cancel", endpoint(c, cancelReplay))
	routes.Handle("POST /api/letters", endpoint(c, listing((*replay.Client).Letters)))
	routes.Handle("POST /api/parked", endpoint(c, listing((*replay.Client).Parked)))
	routes.Handle("POST /api/redrive", endpoint(c, sending((*replay.Client).Redrive)))
	routes.Handle("POST /api/release", endpoint(c, sending((*replay.Client).Release)))

	var connections sync.WaitGroup
	server := &http.Server{
		Handler: c.guard(routes), ReadHeaderTimeout: ioTimeout, IdleTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Add(1)
			case http.StateClosed:
				connections.Done()
			}
		},
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	err = server.Serve(listener)
	_ = server.Close()
	connections.Wait()
	if c.client != nil {
		c.client.Close()
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (c *Console) connect(ctx context.Context) (_ *replay.Client, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil {
		c.client, err = c.Connect(ctx)
	}
	return c.client, err
}
