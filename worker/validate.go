package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/kafka"
)

const provisionFix = "run `reprise provision`"

// Check returns all that a start would find wrong, and changes nothing.
func Check(ctx context.Context, config Config, parts ...dispatcher.Part) (findings dispatcher.Findings) {
	w, storeErr, kafkaErr := connect(ctx, config, parts)
	defer func() { _ = w.Close() }() // it wrote nothing
	if storeErr != nil {
		findings.Add(dispatcher.Error, "store", storeErr.Error(), "check REPRISE_STORE_URL, and that the store is up")
	}
	if kafkaErr != nil {
		findings.Add(dispatcher.Error, "Kafka", kafkaErr.Error(), "check the REPRISE_KAFKA_ settings, and that the brokers are up")
	}
	if w.dispatcher == nil {
		return findings
	}
	return append(findings, w.validate(ctx)...)
}

func (w *Worker) validate(ctx context.Context) (findings dispatcher.Findings) {
	if w.store != nil && w.validateStore(ctx, &findings) {
		findings = append(findings, w.dispatcher.Validate(ctx)...)
		gone, err := w.dispatcher.ValidateNames(ctx, w.settings.RetiredHandlers)
		if findings = append(findings, gone...); err != nil {
			findings.Add(dispatcher.Error, "store", err.Error(), "let the worker read the store")
		}
	} else {
		findings = append(findings, w.dispatcher.ValidateDeclarations()...)
	}
	if w.producer != nil {
		w.validateTopics(ctx, &findings)
	}
	return findings
}

// validateStore reports whether the store can be used as it is.
func (w *Worker) validateStore(ctx context.Context, findings *dispatcher.Findings) (usable bool) {
	steps, err := w.store.Plan(ctx)
	if err != nil {
		findings.Add(dispatcher.Error, "store", err.Error(), "check REPRISE_STORE_URL and the worker's permissions")
		return false
	}
	usable = true
	for _, step := range steps {
		severity, fix := dispatcher.Warning, provisionFix
		if step.Fresh {
			fix += ", or start a worker that may create it"
		} else if step.Required {
			severity = dispatcher.Error
		}
		findings.Add(severity, "store", "it lacks "+step.What, fix)
		usable = usable && !step.Required
	}
	if !usable {
		return false
	}
	if err := w.store.CheckFormat(ctx); err != nil {
		fix := "check the worker's permissions"
		if errors.Is(err, boxes.ErrNewerFormat) {
			fix = "run a newer Reprise"
		}
		findings.Add(dispatcher.Error, "store", err.Error(), fix)
		return false
	}
	return true
}

func (w *Worker) validateTopics(ctx context.Context, findings *dispatcher.Findings) {
	describe := func(topic, missing, fix string) kafka.Facts {
		facts, err := w.producer.Facts(ctx, topic)
		if err != nil {
			findings.Add(dispatcher.Warning, "topic "+topic, err.Error(), "check that the brokers are up")
		} else if facts.Missing {
			findings.Add(dispatcher.Warning, "topic "+topic, "it does not exist"+missing, fix)
		}
		return facts
	}
	s, own := w.settings, w.settings.ownTopics()
	for _, topic := range own {
		if describe(topic.Name, "", provisionFix+", or start a worker that may create it").Compacted {
			findings.Add(dispatcher.Error, "topic "+topic.Name, "it is compacted, and would lose records", "set its cleanup.policy to delete")
		}
	}
	for _, topic := range w.dispatcher.Topics() {
		if slices.ContainsFunc(own, func(own kafka.Topic) bool { return own.Name == topic }) {
			findings.Add(dispatcher.Error, "topic "+topic, "it is one of the service's own, and handling it would loop", "handle it from another service")
		}
		facts := describe(topic, ", so its handlers will wait", "create it")
		if s.Retention > 0 && (facts.Retention < 0 || facts.Retention > s.Retention || facts.Compacted) {
			findings.Add(dispatcher.Warning, "topic "+topic,
				fmt.Sprintf("it keeps records longer than the inbox's %s, so handled records could run again after a rewind", s.Retention),
				"raise REPRISE_RETENTION above the topic's retention.ms")
		}
	}
}
