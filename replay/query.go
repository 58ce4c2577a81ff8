package replay

import (
	"context"
	"encoding/json"
	"time"

	"github.com/reprise/reprise/internal/pace"
)

const (
	// queryLifetime is how old a query may be. Whoever asked has long gone by then.
	queryLifetime = time.Minute
	queryTimeout  = 20 * time.Second
	queriesAtOnce = 8
	// maxAnswerBytes keeps an answer well within a topic's default limit.
	maxAnswerBytes = 512 << 10
	// maxDetail bounds the error texts in an answer.
	maxDetail = 300
	// announceInterval is how often a leader makes its service known.
	announceInterval = 10 * time.Minute
)

// announce tells clients whom to expect answers from, so that they need not wait for more.
func (c *controller) announce(ctx context.Context) {
	service := c.Store.Service()
	for err := ctx.Err(); err == nil; err = pace.Sleep(ctx, announceInterval) {
		c.answer(ctx, Result{ID: service, Service: service, Type: TypeLeader, State: Running, Profile: &c.Profile})
	}
}

func (c *controller) query(ctx context.Context, command Command, result Result) {
	result.Type, result.State = command.Type, Done
	if err := c.inquire(ctx, command, &result); err != nil {
		result = result.ended(Failed, err.Error())
	}
	if ctx.Err() == nil {
		c.answer(ctx, result)
	}
}

func (c *controller) inquire(ctx context.Context, command Command, result *Result) (err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if err := c.queries.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.queries.Release(1)
	switch command.Type {
	case TypeStatus:
		result.Profile = &c.Profile
		result.Status, err = c.status(ctx)
	case TypeTrace:
		result.Sightings, err = c.sight(ctx, command)
	case TypeParked:
		result.Parked, err = c.parked(ctx, command.After)
	case TypeRelease:
		result.Report, err = c.release(ctx, command)
	}
	return err
}

// room is the bytes that an answer may still grow by.
type room int

// fit appends item if there is room for it, and reports whether there was.
func fit[T any](left *room, items *[]T, item T) bool {
	value, err := json.Marshal(item)
	if err != nil || len(value) > int(*left) {
		return false
	}
	*left -= room(len(value))
	*items = append(*items, item)
	return true
}
