package sender

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/engine/storage"
	"github.com/reprise/reprise/internal/metrics"
	"github.com/reprise/reprise/message"
)

// maxPlainRounds is how many sends of one key cost too few round trips for an [orderedProducer] to be worth it.
const maxPlainRounds = 4

// produceByKey sends to one topic, and keeps only each key's order. It returns the sends in another order.
func (s *Sender) produceByKey(ctx context.Context, sends []Send, maxUnavailable time.Duration) ([]Send, error) {
	var acknowledged []Send
	rounds := roundsOf(sends)
	producer, ordered := s.producer.(orderedProducer)
	if ordered && len(rounds) > maxPlainRounds && !slices.ContainsFunc(sends, func(send Send) bool { return send.Post.Damage != nil }) {
		records := make([]message.Record, len(sends))
		for i := range sends {
			records[i] = sends[i].record()
		}
		var rest []Send
		for i, err := range producer.ProduceOrdered(ctx, records) {
			if err != nil {
				rest = append(rest, sends[i])
				continue
			}
			acknowledge(ctx, &sends[i])
			acknowledged = append(acknowledged, sends[i])
		}
		rounds = roundsOf(rest)
	}
	sends = append(acknowledged, slices.Concat(rounds...)...)
	return sends, s.produceInOrder(ctx, sends[len(acknowledged):], maxUnavailable)
}

// roundsOf puts every key's first send in the first round, its second in the second, and so on.
func roundsOf(sends []Send) (rounds [][]Send) {
	counts := make(map[string]int)
	for _, send := range sends {
		key := send.Post.Record.Key
		round := counts[string(key)]
		if len(key) > 0 {
			counts[string(key)]++
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], send)
	}
	return rounds
}

// produceInOrder retries until ctx ends, or a topic has been unavailable for maxUnavailable.
func (s *Sender) produceInOrder(ctx context.Context, sends []Send, maxUnavailable time.Duration) error {
	for len(sends) > 0 {
		batch := nextBatch(sends)
		sends = sends[len(batch):]
		var unavailableSince time.Time
		err := storage.OutageBackoff().Do(ctx, func() (err error) {
			batch, err = s.produce(ctx, batch)
			return err
		}, func(err error) bool {
			if !errors.Is(err, ErrTopicUnavailable) || unavailableSince.IsZero() {
				unavailableSince = time.Now()
			}
			if ctx.Err() == nil {
				s.failureLog.Do(func() {
					s.log.Warn("a send is failing; it will be retried", "topic", batch[0].Post.Record.Topic, "error", err)
				})
			}
			return time.Since(unavailableSince) < maxUnavailable
		})
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}

// nextBatch takes the leading sends that may be in flight together: one topic, and no two
// of one key, since the later could be acknowledged after the earlier had failed.
func nextBatch(sends []Send) []*Send {
	if len(sends) == 1 || len(sends[0].Post.Record.Key) > 0 && sameKey(sends[0].Post, sends[1].Post) {
		return []*Send{&sends[0]}
	}
	var batch []*Send
	keys := make(map[string]bool)
	for i := range sends {
		next := &sends[i]
		if next.Post.Record.Topic != sends[0].Post.Record.Topic {
			break
		}
		if key := string(next.Post.Record.Key); key != "" {
			if keys[key] {
				break
			}
			keys[key] = true
		}
		batch = append(batch, next)
	}
	return batch
}

// produce tries a batch once, and returns the sends that may yet succeed.
func (s *Sender) produce(ctx context.Context, batch []*Send) (failed []*Send, cause error) {
	records := make([]message.Record, 0, len(batch))
	batch = slices.DeleteFunc(batch, func(send *Send) bool {
		if send.Post.Damage != nil {
			s.refuse(ctx, send, send.Post.Damage)
		}
		return send.Post.Damage != nil
	})
	if len(batch) == 0 {
		return nil, nil
	}
	for _, send := range batch {
		records = append(records, send.record())
	}
	for i, err := range s.producer.Produce(ctx, records) {
		switch {
		case err == nil:
			acknowledge(ctx, batch[i])
		case errors.Is(err, ErrUndeliverable):
			s.refuse(ctx, batch[i], err)
		default:
			failed, cause = append(failed, batch[i]), err
		}
	}
	return failed, cause
}

func acknowledge(ctx context.Context, send *Send) {
	if send.Acknowledged = true; !send.first() {
		metrics.Replayed.Add(ctx, 1)
	}
}

func (s *Sender) refuse(ctx context.Context, send *Send, reason error) {
	if send.Refusal = reason; send.Copy {
		return
	}
	metrics.Parked.Add(ctx, 1, metrics.Topic(send.Post.Record.Topic))
	s.log.Error("a post cannot be sent, and is now parked; see `reprise dead list --parked`",
		"id", send.Post.ID, "topic", send.Post.Record.Topic, "error", reason)
}
