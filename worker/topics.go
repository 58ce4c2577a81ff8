package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/control/peer"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/retry"
	"github.com/reprise/reprise/internal/wire"
)

// topicCheckInterval is how often a running worker checks that its own topics exist.
const topicCheckInterval = 5 * time.Second

// ownTopics are the topics that a worker creates. Those that handlers read and post to are their owners' to create.
func (w *Worker) ownTopics() []kafka.Topic {
	s := &w.settings
	topic := func(name string, configs map[string][]string) kafka.Topic {
		configs["cleanup.policy"] = []string{"delete"}
		return kafka.Topic{Name: name, Partitions: 1, Replicas: int16(s.Kafka.ReplicationFactor), Configs: configs}
	}
	hour, day, forever := []string{"3600000"}, []string{"86400000"}, []string{"-1"}
	var sizes []string
	for size := kafka.MaxRecordBytes; size > 1<<20; size /= 2 {
		sizes = append(sizes, strconv.Itoa(size))
	}
	// A dead letter is a whole record and some headers, and may be the only copy: it never expires.
	keepWhole := map[string][]string{"max.message.bytes": sizes, "retention.ms": forever, "retention.bytes": forever}
	return []kafka.Topic{
		topic(s.ControlTopic, map[string][]string{"retention.ms": day, "segment.ms": day}),
		topic(protocol.ResultsTopic(s.ControlTopic), map[string][]string{}),
		topic(peer.Topic(s.ControlTopic), map[string][]string{"retention.ms": hour, "segment.ms": hour}),
		topic(w.deadLetterTopic, keepWhole),
		topic(wire.RedriveTopic(s.Service), keepWhole),
	}
}

// ownLayout describes the worker's own topics.
func (w *Worker) ownLayout(ctx context.Context) (kafka.Layout, error) {
	var names []string
	for _, topic := range w.ownTopics() {
		names = append(names, topic.Name)
	}
	return w.producer.Layout(ctx, names...)
}

// createTopics creates those that layout does not show to exist, and returns the ones that it made.
// One that may not be described may still be created.
func (w *Worker) createTopics(ctx context.Context, layout kafka.Layout) (created []string, err error) {
	var mu sync.Mutex
	var creating sync.WaitGroup
	for _, topic := range w.ownTopics() {
		if found := layout.Topics[topic.Name]; !found.Missing && !found.Denied {
			continue
		}
		creating.Go(func() {
			plan, createErr := w.producer.CreateIfMissing(ctx, topic)
			mu.Lock()
			defer mu.Unlock()
			if err = errors.Join(err, createErr); plan == nil {
				return
			}
			if created = append(created, topic.Name); len(plan.Refusals) > 0 {
				w.log.Info("a topic was created with less than was asked for", "topic", topic.Name, "configs", plan.Configs, "refused", errors.Join(plan.Refusals...))
			}
		})
	}
	creating.Wait()
	return created, err
}

// watchTopics creates the worker's own topics again if they go missing, until ctx ends.
func (w *Worker) watchTopics(ctx context.Context) {
	backoff := retry.Backoff{First: topicCheckInterval, Max: 5 * time.Minute}
	var last kafka.Layout
	for retryAt := time.Now(); retry.Sleep(ctx, topicCheckInterval) == nil; {
		layout, err := w.ownLayout(ctx)
		if err != nil { // an outage is reported elsewhere, and says nothing of the topics
			continue
		}
		w.noteDeadLetterTopic(layout)
		// A change ends the back-off, so that a topic that cannot be created does not delay one that can.
		if time.Now().Before(retryAt) && maps.Equal(layout.Topics, last.Topics) {
			continue
		}
		last = layout
		created, err := w.createTopics(ctx, layout)
		if len(created) > 0 {
			w.log.Warn("topics were missing and have been created; any records that they held are lost", "topics", created)
		}
		if err == nil {
			backoff.Reset()
		} else if retryAt = time.Now().Add(backoff.Next()); ctx.Err() == nil {
			w.log.Warn("could not create a topic", "error", err, "fix", provisionFix)
		}
	}
}

func (w *Worker) noteDeadLetterTopic(layout kafka.Layout) {
	var problem error
	switch name := w.deadLetterTopic; {
	case layout.Topics[name].Missing:
		problem = fmt.Errorf("the dead-letter topic %s does not exist", name)
	case layout.Topics[name].Denied:
		problem = fmt.Errorf("the worker may not write the dead-letter topic %s", name)
	}
	w.deadLetterProblem.Store(&problem)
}

// deadLetterTopicErr says why the first message that fails would block its key.
func (w *Worker) deadLetterTopicErr() error {
	if problem := w.deadLetterProblem.Load(); problem != nil && w.consumes() {
		return *problem
	}
	return nil
}

// wantedReplicas is how many an own topic should have at least.
func (w *Worker) wantedReplicas(layout kafka.Layout) int {
	return cmp.Or(w.settings.Kafka.ReplicationFactor, min(kafka.DefaultReplicas, layout.Brokers))
}
