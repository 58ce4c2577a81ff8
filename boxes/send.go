package boxes

import (
	"context"
	"errors"
	"slices"

	"github.com/reprise/reprise/internal/metrics"
	"github.com/reprise/reprise/internal/text"
	"github.com/reprise/reprise/message"
)

// Producer is the broker, as the outbox needs it.
type Producer interface {
	// Produce sends records of one topic, and returns nil or an error for each. It
	// returns when the broker has answered for all, or when ctx ends.
	Produce(ctx context.Context, records []message.Record) []error
	// Compacted reports whether the topic keeps only the last value of each key.
	Compacted(ctx context.Context, topic string) (bool, error)
}

var (
	// ErrUndeliverable is a [Producer]'s word that the broker refuses a record for good.
	ErrUndeliverable = errors.New("the broker refuses the record")
	// ErrPolicyHidden is a [Producer]'s word that it may not read a topic's clean-up policy.
	ErrPolicyHidden = errors.New("the topic's clean-up policy may not be read")
)

// shipment is one send of a post: its first, or one for a replay.
type shipment struct {
	post    *Post
	replay  PendingReplay
	refusal error
}

func (s *shipment) first() bool { return s.replay.ID == "" }

func recordsOf(flight []*shipment) []message.Record {
	records := make([]message.Record, len(flight))
	for i, shipment := range flight {
		if records[i] = shipment.post.Record; !shipment.first() {
			records[i] = message.Replay(shipment.replay).Mark(records[i])
		}
	}
	return records
}

// Receipt is what a send carried, for [Store.Mark].
type Receipt struct {
	posts     []Post
	shipments []shipment
}

// Send makes the first send of posts, in order. It waits out the broker, and passes
// no post that has not been acknowledged or refused for good.
func (s *Store) Send(ctx context.Context, posts []Post) (Receipt, error) {
	receipt := Receipt{posts: posts, shipments: make([]shipment, len(posts))}
	for i := range posts {
		receipt.shipments[i].post = &posts[i]
	}
	return receipt, s.ship(ctx, receipt.shipments)
}

// SendDue is the sweeper's send: what is due of posts of one topic, in order for each key.
func (s *Store) SendDue(ctx context.Context, posts []Post) error {
	// Round n holds each key's nth post, so that keys travel side by side.
	var rounds [][]shipment
	var replays []shipment
	turns := make(map[string]int)
	for i := range posts {
		post := &posts[i]
		if post.Queue() != Due {
			continue
		}
		if !post.Sent() && post.Owner().IsZero() {
			turn := turns[string(post.Record.Key)]
			if len(post.Record.Key) > 0 {
				turns[string(post.Record.Key)]++
			}
			if turn == len(rounds) {
				rounds = append(rounds, nil)
			}
			rounds[turn] = append(rounds[turn], shipment{post: post})
		}
		for _, replay := range post.Pending {
			replays = append(replays, shipment{post: post, replay: replay})
		}
	}
	receipt := Receipt{posts: posts, shipments: slices.Concat(append(rounds, replays)...)}
	if err := s.ship(ctx, receipt.shipments); err != nil {
		return err
	}
	return s.mark(ctx, s.updates, receipt)
}

func (s *Store) ship(ctx context.Context, shipments []shipment) error {
	for len(shipments) > 0 {
		flight := nextFlight(shipments)
		shipments = shipments[len(flight):]
		backoff := outageBackoff()
		for {
			var cause error
			if flight, cause = s.fly(ctx, flight); cause == nil {
				break
			}
			if ctx.Err() == nil {
				s.brokerComplaints.Do(func() {
					s.log.Warn("a send is failing; it will be retried", "topic", flight[0].post.Record.Topic, "error", cause)
				})
			}
			if err := backoff.Wait(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// nextFlight takes the leading shipments that may be under way together: one topic, and no two
// first sends of one key, since the later could be acknowledged after the earlier had failed.
func nextFlight(shipments []shipment) []*shipment {
	if len(shipments) == 1 {
		return []*shipment{&shipments[0]}
	}
	var flight []*shipment
	keys := make(map[string]bool)
	for i := range shipments {
		next := &shipments[i]
		if next.post.Record.Topic != shipments[0].post.Record.Topic {
			break
		}
		if key := string(next.post.Record.Key); key != "" && next.first() {
			if keys[key] {
				break
			}
			keys[key] = true
		}
		flight = append(flight, next)
	}
	return flight
}

// fly produces a flight once, and returns the shipments that may yet succeed.
func (s *Store) fly(ctx context.Context, flight []*shipment) (failed []*shipment, cause error) {
	records := recordsOf(flight)
	for i, err := range s.options.Producer.Produce(ctx, records) {
		switch shipment := flight[i]; {
		case errors.Is(err, ErrUndeliverable):
			shipment.refusal = err
			metrics.Parked.Add(ctx, 1, metrics.Topic(records[i].Topic))
			s.log.Error("the broker refused a post, which is now parked; see `reprise dead list --parked`",
				"id", shipment.post.ID, "topic", records[i].Topic, "error", err)
		case err != nil:
			failed, cause = append(failed, shipment), err
		}
	}
	return failed, cause
}

// Mark records what a send carried, and nothing else: a replay asked for since stays pending.
func (s *Store) Mark(ctx context.Context, receipt Receipt) error {
	return s.mark(ctx, s.marks, receipt)
}

func (s *Store) mark(ctx context.Context, via *updateGroup, receipt Receipt) error {
	carried := make(map[PostID][]shipment, len(receipt.posts))
	for _, shipment := range receipt.shipments {
		carried[shipment.post.ID] = append(carried[shipment.post.ID], shipment)
	}
	return s.revise(ctx, via, receipt.posts, func(post *Post) (changed bool) {
		for _, shipment := range carried[post.ID] {
			changed = post.note(shipment) || changed
		}
		return changed
	})
}

func (d *Delivery) note(shipment shipment) (changed bool) {
	pending := slices.Index(d.Pending, shipment.replay)
	switch {
	case shipment.first() && d.Sent(), !shipment.first() && pending < 0:
		return false
	case shipment.refusal != nil:
		changed = !d.Parked()
		d.Refusal = text.Clip(shipment.refusal.Error(), maxReason)
		return changed
	case shipment.first():
		d.Acknowledged, d.Refusal = true, ""
	default:
		d.Pending = slices.Delete(slices.Clone(d.Pending), pending, pending+1)
		d.Resends++
	}
	return true
}
