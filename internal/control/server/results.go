package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/engine/sender"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/retry"
	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
)

const (
	// publishTimeout is when a result is given up, so that a missing results topic blocks nothing.
	publishTimeout = 30 * time.Second
	// maxQueuedResults limits the results that wait for the broker.
	maxQueuedResults = 4096
	// maxQueuedRefusals leaves room for other results in a flood.
	maxQueuedRefusals = maxQueuedResults * 3 / 4
	resultsPerBatch   = 256
)

func withState(result replay.Result, state replay.State, cause string) replay.Result {
	result.State, result.Cause = state, text.Clip(cause, protocol.MaxReason)
	return result
}

// refuse answers a record that was not run.
func (s *server) refuse(result replay.Result) {
	s.refusalLog.Do(func() {
		s.Logger.Warn("a control command was not run", "command", result.ID, "state", result.State, "cause", result.Cause)
	})
	s.enqueue(result, maxQueuedRefusals)
}

// publishLater is for the goroutine that reads commands, which must not wait for the broker.
func (s *server) publishLater(result replay.Result) { s.enqueue(result, maxQueuedResults) }

// enqueue never blocks, since only the goroutine that reads commands calls it.
func (s *server) enqueue(result replay.Result, limit int) {
	if len(s.results) < limit {
		s.results <- &result
		return
	}
	s.dropLog.Do(func() {
		s.Logger.Warn("control commands come faster than their results can be published; dropping results", "command", result.ID)
	})
}

func (s *server) publishQueued(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-s.results:
			batch := []replay.Result{*first}
			for len(batch) < resultsPerBatch && len(s.results) > 0 {
				batch = append(batch, *<-s.results)
			}
			s.publish(ctx, batch...)
		}
	}
}

// publish writes results to the results topic, and reports whether that worked. It logs a failure.
func (s *server) publish(ctx context.Context, results ...replay.Result) bool {
	err := s.produce(ctx, results)
	if err != nil && ctx.Err() == nil {
		s.publishLog.Do(func() {
			s.Logger.Error("a command's result could not be published", "command", results[0].ID, "state", results[0].State, "error", err)
		})
	}
	return err == nil
}

func (s *server) produce(ctx context.Context, results []replay.Result) (refused error) {
	topic, unsent := protocol.ResultsTopic(s.ControlTopic), make([]message.Record, len(results))
	for i, result := range results {
		result.Time = time.Now().UTC()
		value, err := json.Marshal(result)
		if err != nil {
			return err
		}
		unsent[i] = message.Record{Topic: topic, Key: []byte(result.ID), Value: value}
	}
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	err := retry.WhileBusy().Do(ctx, func() (failure error) {
		batch := unsent
		unsent = nil
		for i, err := range s.Producer.Produce(ctx, batch) {
			if errors.Is(err, sender.ErrUndeliverable) {
				refused = err
			} else if err != nil {
				unsent, failure = append(unsent, batch[i]), err
			}
		}
		return failure
	}, func(error) bool { return true })
	if err != nil {
		return fmt.Errorf("sending to %s: %w", topic, err)
	}
	return refused
}

// announceCheckInterval is how often a leader checks whether the results topic was re-created, and so lost its announcement.
const announceCheckInterval = 5 * time.Second

// announce tells clients whom to expect answers from, so that they need not wait for more.
func (s *server) announce(ctx context.Context) {
	service, topic := s.Store.Service(), protocol.ResultsTopic(s.ControlTopic)
	var announcedOn kafka.LogID
	var next time.Time
	for err := ctx.Err(); err == nil; err = retry.Sleep(ctx, announceCheckInterval) {
		logs, _ := s.Producer.LogIDs(ctx, []string{topic}) // without an answer, only the time decides
		current, known := logs[topic]
		if time.Now().Before(next) && (!known || current == announcedOn) {
			continue
		}
		profile, err := s.profile(ctx)
		if err == nil && s.publish(ctx, replay.Result{ID: service, Service: service, Type: replay.TypeLeader, State: replay.Running, Profile: profile}) {
			announcedOn, next = current, time.Now().Add(protocol.AnnounceInterval)
		}
	}
}
