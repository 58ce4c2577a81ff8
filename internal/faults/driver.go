package faults

import (
	"context"
	"errors"

	"github.com/reprise/reprise/boxes"
)

type driver struct {
	boxes.Driver
	injector *Injector
}

func (d driver) act(ctx context.Context, method string, size int, do func(context.Context) error) error {
	hook := d.injector.hook.Load()
	if hook == nil || *hook == nil {
		return do(ctx)
	}
	// A call that lands late does so after its caller has given up.
	return (*hook)(Call{method, size, func() error { return do(context.WithoutCancel(ctx)) }})
}

func ask[T any](ctx context.Context, d driver, method string, size int, do func(context.Context) (T, error)) (answer T, err error) {
	answers := make(chan T, 1)
	err = d.act(ctx, method, size, func(ctx context.Context) error {
		answer, err := do(ctx)
		answers <- answer
		return err
	})
	if err == nil && len(answers) > 0 {
		answer = <-answers
	}
	return answer, err
}

func (d driver) Transient(err error) bool { return errors.Is(err, ErrInjected) }

func (d driver) Claim(ctx context.Context, rows []boxes.InboxRow) ([]boxes.InboxRow, error) {
	return ask(ctx, d, "Claim", len(rows), func(ctx context.Context) ([]boxes.InboxRow, error) { return d.Driver.Claim(ctx, rows) })
}

func (d driver) Commit(ctx context.Context, changes []boxes.Change) error {
	return d.act(ctx, "Commit", len(changes), func(ctx context.Context) error { return d.Driver.Commit(ctx, changes) })
}

func (d driver) Entries(ctx context.Context, keys []boxes.EntryKey) ([]boxes.InboxRow, error) {
	return ask(ctx, d, "Entries", len(keys), func(ctx context.Context) ([]boxes.InboxRow, error) { return d.Driver.Entries(ctx, keys) })
}

func (d driver) Posts(ctx context.Context, ids []boxes.PostID) ([]boxes.OutboxRow, error) {
	return ask(ctx, d, "Posts", len(ids), func(ctx context.Context) ([]boxes.OutboxRow, error) { return d.Driver.Posts(ctx, ids) })
}

func (d driver) Update(ctx context.Context, updates []boxes.Update) error {
	return d.act(ctx, "Update", len(updates), func(ctx context.Context) error { return d.Driver.Update(ctx, updates) })
}

func (d driver) Queued(ctx context.Context, queue boxes.Queue, span boxes.Span, limit int) ([]boxes.PostID, error) {
	return ask(ctx, d, "Queued", 0, func(ctx context.Context) ([]boxes.PostID, error) { return d.Driver.Queued(ctx, queue, span, limit) })
}

func (d driver) Note(ctx context.Context, key boxes.NoteKey) (boxes.Note, error) {
	return ask(ctx, d, "Note", 1, func(ctx context.Context) (boxes.Note, error) { return d.Driver.Note(ctx, key) })
}

func (d driver) Notes(ctx context.Context, kind string) ([]boxes.Note, error) {
	return ask(ctx, d, "Notes", 0, func(ctx context.Context) ([]boxes.Note, error) { return d.Driver.Notes(ctx, kind) })
}

func (d driver) PutNote(ctx context.Context, note boxes.Note, expect boxes.Token) error {
	return d.act(ctx, "PutNote", 1, func(ctx context.Context) error { return d.Driver.PutNote(ctx, note, expect) })
}

func (d driver) DeleteNote(ctx context.Context, key boxes.NoteKey, expect boxes.Token) error {
	return d.act(ctx, "DeleteNote", 1, func(ctx context.Context) error { return d.Driver.DeleteNote(ctx, key, expect) })
}

func (d driver) tracker() boxes.CausationTracker {
	tracker, _ := d.Driver.(boxes.CausationTracker)
	return tracker
}

func (d driver) ProbeCausation(ctx context.Context) (boxes.Tracking, error) {
	return ask(ctx, d, "ProbeCausation", 0, d.tracker().ProbeCausation)
}

func (d driver) Caused(ctx context.Context, causation boxes.Digest, span boxes.Span, limit int) ([]boxes.PostID, error) {
	return ask(ctx, d, "Caused", 0, func(ctx context.Context) ([]boxes.PostID, error) {
		return d.tracker().Caused(ctx, causation, span, limit)
	})
}
