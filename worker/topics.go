package worker

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
)

// ownTopics are the topics that a worker creates. Those that handlers read and post to are their owners' to create.
func (s *Settings) ownTopics() []kafka.Topic {
	day := strconv.FormatInt((24 * time.Hour).Milliseconds(), 10)
	// A dead letter is a whole record and some headers, and may be the only copy: it never expires.
	keepWhole := map[string]string{"max.message.bytes": strconv.Itoa(kafka.MaxRecordBytes), "retention.ms": "-1"}
	return []kafka.Topic{
		{Name: s.ControlTopic, Partitions: 1, Configs: map[string]string{"retention.ms": day, "segment.ms": day}},
		{Name: replay.ResultsTopic(s.ControlTopic), Partitions: 1},
		{Name: s.DeadLetters(), Partitions: 1, Configs: keepWhole},
		{Name: message.RedriveTopic(s.Service), Partitions: 1, Configs: keepWhole},
	}
}

// createTopics does what it may. Validation reports what is still missing.
func (w *Worker) createTopics(ctx context.Context) {
	var creating sync.WaitGroup
	defer creating.Wait()
	for _, topic := range w.settings.ownTopics() {
		creating.Go(func() {
			facts, err := w.producer.Facts(ctx, topic.Name)
			if err == nil && (facts.Missing || facts.Hidden) {
				err = w.producer.Create(ctx, topic)
			}
			if err != nil && !facts.Hidden {
				w.log.Warn("could not create a topic", "error", err)
			}
		})
	}
}
