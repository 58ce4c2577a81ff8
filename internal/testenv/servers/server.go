package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	// startTimeout leaves room for a JVM on a machine that is busy compiling.
	startTimeout = 4 * time.Minute
	stopTimeout  = time.Minute
)

// Server is one server process with a fixed port and a temporary data
// directory. Its methods are safe for concurrent use.
type Server struct {
	// Addr is the host:port that clients connect to.
	Addr string
	// Dir holds the server's data and its log.
	Dir string

	name       string
	argv       []string
	ready      func(context.Context) error
	user       *syscall.Credential
	stopSignal syscall.Signal
	killSignal syscall.Signal
	reaper     *reaper

	mu      sync.Mutex
	process *os.Process
	exited  chan struct{}
}

// newServer reserves a port and a directory. The caller fills in argv and
// ready, and calls launch.
func newServer(name string, killSignal syscall.Signal) (*Server, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "reprise-"+name+"-")
	if err != nil {
		return nil, fmt.Errorf("make a data directory for %s: %w", name, err)
	}
	reaper, err := startReaper(dir, killSignal)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &Server{
		Addr: addr, Dir: dir, name: name, reaper: reaper,
		stopSignal: syscall.SIGTERM, killSignal: killSignal,
	}, nil
}

// launch runs each preparing command, then the server. A failure leaves nothing behind.
func (s *Server) launch(ctx context.Context, prepare ...[]string) error {
	for _, argv := range prepare {
		if err := run(s.command(ctx, argv)); err != nil {
			s.Close()
			return fmt.Errorf("prepare %s: %w", s.name, err)
		}
	}
	if err := s.Restart(ctx); err != nil {
		s.Close()
		return err
	}
	return nil
}

// Restart starts the server on the same port and data, and waits until it
// answers. A server that still runs is stopped first.
func (s *Server) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(s.stopSignal)
	if err := s.spawn(); err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	err := Await(ctx, func(ctx context.Context) error {
		select {
		case <-s.exited:
			return giveUp(errors.New("the process exited"))
		default:
			return s.ready(ctx)
		}
	})
	if err != nil {
		s.end(s.killSignal)
		return fmt.Errorf("start %s: %w; its log ends:\n%s", s.name, err, tail(s.Log()))
	}
	return nil
}

// Kill ends the server as a crash would, and keeps its data.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(s.killSignal)
}

// Stop shuts the server down in good order, and keeps its data.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(s.stopSignal)
}

// Close kills the server and deletes its data. It may be called twice.
func (s *Server) Close() {
	s.Kill()
	s.reaper.finish()
}

// PID returns the server's process id, or 0 after Kill or Stop.
func (s *Server) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		return 0
	}
	return s.process.Pid
}

// Log returns everything that the server has printed.
func (s *Server) Log() string {
	log, err := os.ReadFile(s.logPath())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

func (s *Server) logPath() string { return filepath.Join(s.Dir, "server.log") }

func (s *Server) command(ctx context.Context, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = s.Dir
	// In a group of its own, the server misses the terminal's Ctrl-C, and so
	// stays up while its clients drain.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: s.user}
	return cmd
}

func (s *Server) spawn() error {
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.command(context.Background(), s.argv)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	s.reaper.watch(cmd.Process.Pid)
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Signals are the usual end; the log tells of any other.
		s.reaper.forget()
	}()
	return nil
}

// end signals the process, if there is one, and waits until it is gone.
func (s *Server) end(signal syscall.Signal) {
	if s.process == nil {
		return
	}
	_ = s.process.Signal(signal) // Fails only if it has exited already.
	select {
	case <-s.exited:
	case <-time.After(stopTimeout):
		_ = s.process.Kill()
		<-s.exited
	}
	s.process = nil
}
