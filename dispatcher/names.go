package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprise/reprise/boxes"
)

func (d *Dispatcher) knownNames() boxes.Notes[string] {
	return boxes.Notes[string]{Store: d.store, Kind: "handler"}
}

func (d *Dispatcher) declares(name string) bool {
	return slices.ContainsFunc(d.handlers, func(h *handler) bool { return h.name == name })
}

// ValidateNames warns of each handler that the store knows and that is neither declared
// nor retired. If it was renamed, the inbox has forgotten what it handled.
func (d *Dispatcher) ValidateNames(ctx context.Context, retired []string) (findings Findings, err error) {
	if len(d.handlers) == 0 { // a sweeper for handlers that run elsewhere
		return nil, nil
	}
	known, err := d.knownNames().List(ctx)
	for _, name := range known {
		if !d.declares(name.Value) && !slices.Contains(retired, name.Value) {
			findings.Add(Warning, fmt.Sprintf("handler %q", name.Value),
				"the store knows it, but it is no longer declared; under a new name it would run again for messages that it has handled",
				"restore the name, or start once with it in REPRISE_RETIRED_HANDLERS")
		}
	}
	return findings, err
}

// RecordNames tells the store the declared handlers' names, and has it forget the retired.
func (d *Dispatcher) RecordNames(ctx context.Context, retired []string) error {
	notes := d.knownNames()
	known, err := notes.List(ctx)
	if err != nil {
		return err
	}
	stored := make(map[string]bool)
	for _, name := range known {
		stored[name.Value] = true
		if slices.Contains(retired, name.Value) && !d.declares(name.Value) {
			if err := notes.Delete(ctx, name.Value, name.Token); err != nil {
				return err
			}
		}
	}
	for _, h := range d.handlers {
		if stored[h.name] || h.settings.noInbox {
			continue
		}
		if _, err := notes.Put(ctx, h.name, h.name, boxes.Token{}, time.Time{}); err != nil && !errors.Is(err, boxes.ErrConflict) {
			return err
		}
	}
	return nil
}
