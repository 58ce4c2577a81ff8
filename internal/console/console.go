// Package console is the operator's web page: one embedded page, and a JSON API over [control.Client].
package console

import (
	"cmp"
	"context"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/stalled"
)

//go:embed page
var embedded embed.FS

const defaultRefresh = 5 * time.Second

// Console serves the page. Set its fields before Serve.
type Console struct {
	// Cluster is connected to when it is first needed, and again until that succeeds.
	Cluster      kafka.Cluster
	ControlTopic string
	// Wait is how long a service has for its first answer. The default is [rpc.DefaultWait].
	Wait time.Duration
	// Refresh is how often the services are asked for their status while a page is open. The default is 5 s.
	Refresh time.Duration
	// Token, if set, must come with every call of the API. The page itself holds no data.
	Token string
	// Hosts are the names that it answers to beside localhost.
	Hosts []string
	// Bodies allows reading a dead letter's key, headers and body, and correcting the body.
	Bodies bool
}

// server is what the requests of one [Console.Serve] share.
type server struct {
	*Console
	// lifetime bounds the work that outlasts a request, and background waits for it.
	lifetime   context.Context
	background sync.WaitGroup

	conn    *connection
	cache   stalled.Cache
	monitor *monitor
	tasks   tasks
	jobs    jobCache
}

// Serve returns when ctx has ended, and every request with it.
func (c *Console) Serve(ctx context.Context, listener net.Listener) error {
	page, err := fs.Sub(embedded, "page")
	if err != nil {
		return err
	}
	lifetime, stop := context.WithCancel(ctx)
	s := &server{Console: c, lifetime: lifetime, conn: &connection{cluster: c.Cluster, controlTopic: c.ControlTopic, wait: cmp.Or(c.Wait, rpc.DefaultWait)}}
	s.monitor = newMonitor(s.conn, &s.cache, cmp.Or(c.Refresh, defaultRefresh))
	s.background.Go(func() { s.monitor.run(lifetime) })

	var connections sync.WaitGroup
	web := &http.Server{
		Handler: c.guard(s.routes(page)), ReadHeaderTimeout: ioTimeout, IdleTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return lifetime },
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
	err = web.Serve(listener)
	stop()
	_ = web.Close()
	connections.Wait()
	s.background.Wait()
	s.conn.close()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *server) routes(page fs.FS) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(page))
	// Every call is a POST, since only those are checked for coming from another site.
	for name, handler := range map[string]http.Handler{
		"overview": endpoint(s, s.overview),
		"trace":    endpoint(s, s.trace),
		"key":      endpoint(s, s.traceKey),
		"dead":     endpoint(s, s.listDead),
		"parked":   endpoint(s, s.listParked),
		"letter":   endpoint(s, s.readLetter),
		"jobs":     endpoint(s, s.listJobs),
		"propose":  endpoint(s, s.propose),
		"confirm":  endpoint(s, s.confirm),
		"run":      endpoint(s, s.runAtOnce),
		"task":     endpoint(s, s.showTask),
		"cancel":   endpoint(s, s.cancel),
	} {
		routes.Handle("POST /api/"+name, handler)
	}
	return routes
}
