package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/reprise/reprise/internal/pace"
)

// Topic is a topic to create, with the broker's default replication.
type Topic struct {
	Name       string
	Partitions int32
	Configs    map[string]string
}

// Create makes the topic, unless it exists, and waits until the broker knows it.
func (p *Producer) Create(ctx context.Context, topic Topic) error {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	configs := make(map[string]*string, len(topic.Configs))
	for key, value := range topic.Configs {
		configs[key] = &value
	}
	const brokerDefault = -1
	_, err := p.Admin().CreateTopic(ctx, topic.Partitions, brokerDefault, configs, topic.Name)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		err = nil
	}
	for backoff := pace.WhileBusy(); err == nil; err = backoff.Wait(ctx) {
		if facts, err := p.catalog.describe(topic.Name); err == nil && !facts.Missing {
			return nil
		}
	}
	return fmt.Errorf("creating topic %s: %w", topic.Name, err)
}
