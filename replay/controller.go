package replay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/pace"
	"github.com/reprise/reprise/internal/strictjson"
	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/message"
)

const (
	// MaxAge is how old a command's record may be when it is first read.
	MaxAge = time.Hour
	// Windows take turns apart from replays by id, so that no quick one waits behind a long one.
	windowsAtOnce = 2
	lookupsAtOnce = 32
	// answerTimeout gives a result up, so that a results topic that is missing blocks nothing.
	answerTimeout = 30 * time.Second
)

// Config is all required.
type Config struct {
	Store        *boxes.Store
	Producer     *kafka.Producer
	Logger       *slog.Logger
	ControlTopic string
	Profile      Profile
	// Leader returns the id of the worker that leads.
	Leader func(context.Context) (boxes.Token, error)
	// Wake is the sweeper's.
	Wake func([]boxes.PostID)
	// Pressed reports whether live traffic is waiting, which replay jobs then yield to.
	Pressed func() bool
}

// controller obeys the commands addressed to one service. It serves one term of the leader.
type controller struct {
	Config
	windows, lookups, queries *semaphore.Weighted
	working                   sync.WaitGroup
	// partitions is how many the control topic had when it was opened.
	partitions int

	mu   sync.Mutex
	jobs map[string]*job
}

// Serve resumes the jobs that the last leader left, and obeys the control topic until ctx ends.
func Serve(ctx context.Context, config Config) error {
	c := &controller{
		Config: config, jobs: make(map[string]*job),
		windows: semaphore.NewWeighted(windowsAtOnce), lookups: semaphore.NewWeighted(lookupsAtOnce),
		queries: semaphore.NewWeighted(queriesAtOnce),
	}
	ctx, cancel := context.WithCancel(ctx)
	defer c.working.Wait()
	defer cancel()
	c.working.Go(func() { c.announce(ctx) })
	err := c.resumeJobs(ctx)
	for err == nil {
		err = c.listen(ctx)
	}
	return err
}

// obey acts on one record, and reports whether that left anything that must not be done again.
func (c *controller) obey(ctx context.Context, value []byte, at message.Position) (acted bool, err error) {
	value = strictjson.WithoutBOM(value)
	// Read loosely first, so that even a malformed command is answered by its own service alone.
	var address struct{ Type, Service, ID, Reason string }
	_ = json.Unmarshal(value, &address)
	service, expired := strings.TrimSpace(address.Service), time.Since(at.Time) > MaxAge
	ours := strings.EqualFold(service, c.Store.Service()) || (service == "" || service == Everyone) && !expired
	if !ours || len(bytes.TrimSpace(value)) == 0 {
		return false, nil
	}

	command, err := Parse(value)
	result := Result{
		ID: cmp.Or(text.Clip(address.ID, message.MaxReplayID), at.String()), Position: at.String(),
		Service: c.Store.Service(), Reason: text.Clip(address.Reason, maxReason),
	}
	switch {
	case err != nil:
		c.answerSoon(ctx, result.ended(Refused, err.Error()))
		return true, nil
	case command.Type == TypeWake:
		c.wake(command, at)
		return false, nil
	case command.Type.isQuery():
		if time.Since(at.Time) < queryLifetime {
			c.working.Go(func() { c.query(ctx, command, result) })
		}
		return command.Type == TypeRelease, nil
	default:
		result.Type, result.DryRun = command.Type, command.DryRun
		return true, c.admit(ctx, command, value, result, expired)
	}
}

func (c *controller) wake(command Command, at message.Position) {
	if time.Since(at.Time) > time.Minute { // a new leader has swept what these were for
		return
	}
	ids, _ := parsePostIDs(command.MessageIDs)
	c.Wake(ids)
}

func (r Result) ended(state State, cause string) Result {
	r.State, r.Cause = state, text.Clip(cause, maxReason)
	return r
}

// answerSoon answers apart from the reading of commands, which must not wait for the broker.
func (c *controller) answerSoon(ctx context.Context, result Result) {
	c.working.Go(func() { c.answer(ctx, result) })
}

func (c *controller) answer(ctx context.Context, result Result) {
	if result.State == Refused || result.State == Expired {
		c.Logger.Warn("a control command was not run", "command", result.ID, "state", result.State, "cause", result.Cause)
	}
	result.Time = time.Now().UTC()
	value, err := json.Marshal(result)
	if err == nil {
		err = c.publish(ctx, message.Record{Topic: ResultsTopic(c.ControlTopic), Key: []byte(result.ID), Value: value})
	}
	if err != nil && ctx.Err() == nil {
		c.Logger.Error("a command's result could not be published", "command", result.ID, "state", result.State, "error", err)
	}
}

func (c *controller) publish(ctx context.Context, record message.Record) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for backoff := pace.WhileBusy(); ; {
		err := c.Producer.Send(ctx, record)
		if err == nil || errors.Is(err, boxes.ErrUndeliverable) {
			return err
		}
		if backoff.Wait(ctx) != nil {
			return fmt.Errorf("sending to %s: %w", record.Topic, err)
		}
	}
}
