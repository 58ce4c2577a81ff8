package servers

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const loopback = "127.0.0.1"

// Ports come from below the kernel's ephemeral range, so that no outgoing
// connection takes a server's port while it is down.
const firstPort, lastPort = 15000, 32000

var reservedPorts sync.Map

// FreeAddr returns a loopback address that nothing listens on, and that this
// process has not been given before.
func FreeAddr() (string, error) {
	err := errors.New("every port tried was reserved")
	for range 100 {
		port := firstPort + rand.IntN(lastPort-firstPort)
		if _, taken := reservedPorts.LoadOrStore(port, true); taken {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port))); err == nil {
			return listener.Addr().String(), listener.Close()
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr) // Every address here comes from FreeAddr.
	return port
}

// Await calls probe until it succeeds. It gives up, with the probe's last
// error, when ctx ends or a server has had ample time to start.
func Await(ctx context.Context, probe func(context.Context) error) error {
	var last error
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		last = probe(ctx)
		return struct{}{}, last
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(startTimeout))
	if err != nil && ctx.Err() != nil {
		return errors.Join(err, last)
	}
	return err
}

// giveUp marks a probe's error as one that waiting will not cure.
func giveUp(err error) error { return backoff.Permanent(err) }

func (s *Server) acceptsConnections(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	if err != nil {
		return err
	}
	return conn.Close()
}
