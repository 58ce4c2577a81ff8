package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/kafka"
)

// Provision shows visit each thing that the store and Kafka lack, in order.
// To make it, visit calls the step's Apply. An error from visit ends the round.
func Provision(ctx context.Context, config Config, visit func(boxes.Step) error) (err error) {
	w, storeErr, kafkaErr := connect(ctx, config, nil)
	defer func() { err = errors.Join(err, w.Close()) }()
	if err := errors.Join(storeErr, kafkaErr); err != nil {
		return err
	}
	steps, err := w.store.Plan(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(steps, func(step boxes.Step) bool { return step.Required }) {
		if err := w.store.CheckFormat(ctx); err != nil {
			return err
		}
	}
	for _, topic := range w.settings.ownTopics() {
		facts, err := w.producer.Facts(ctx, topic.Name)
		if err != nil {
			return err
		}
		if facts.Missing {
			steps = append(steps, boxes.Step{
				What: "topic " + topic.Name, Statement: createStatement(topic), Fresh: true,
				Apply: func(ctx context.Context) error { return w.producer.Create(ctx, topic) },
			})
		}
	}
	for _, step := range steps {
		if err := visit(step); err != nil {
			return fmt.Errorf("%s: %w", step.What, err)
		}
	}
	return nil
}

func createStatement(topic kafka.Topic) string {
	statement := fmt.Sprintf(`kafka-topics.sh --bootstrap-server "$REPRISE_KAFKA_BROKERS" --create --topic %s --partitions %d`, topic.Name, topic.Partitions)
	for _, key := range slices.Sorted(maps.Keys(topic.Configs)) {
		statement += fmt.Sprintf(" --config %s=%s", key, topic.Configs[key])
	}
	return statement
}
