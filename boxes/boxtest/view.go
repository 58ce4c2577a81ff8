package boxtest

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
)

// view is a driver, with shorthand for calls that must succeed and rows that must be there.
type view struct {
	boxes.Driver
	// tracker is nil if the driver has not that role.
	tracker boxes.CausationTracker
	t       *testing.T
}

// claim creates rows that must be absent.
func (v view) claim(rows ...boxes.InboxRow) {
	v.t.Helper()
	found, err := v.Claim(v.t.Context(), rows)
	require.NoError(v.t, err)
	require.Subset(v.t, each(rows, entryText), each(found, entryText))
}

func (v view) commit(changes ...boxes.Change) {
	v.t.Helper()
	require.NoError(v.t, v.Commit(v.t.Context(), changes))
}

// deposit commits each post as a change of its own.
func (v view) deposit(posts ...boxes.OutboxRow) {
	v.t.Helper()
	v.commit(each(posts, func(post boxes.OutboxRow) boxes.Change { return boxes.Change{Posts: []boxes.OutboxRow{post}} })...)
}

func (v view) update(posts ...boxes.OutboxRow) {
	v.t.Helper()
	require.NoError(v.t, v.Update(v.t.Context(), updatesOf(posts...)))
}

func (v view) putNote(note boxes.Note, expect boxes.Token) {
	v.t.Helper()
	require.NoError(v.t, v.PutNote(v.t.Context(), note, expect))
}

func (v view) entries(rows ...boxes.InboxRow) []boxes.InboxRow {
	v.t.Helper()
	stored, err := v.Entries(v.t.Context(), keysOf(rows...))
	require.NoError(v.t, err)
	return stored
}

func (v view) posts(rows ...boxes.OutboxRow) []boxes.OutboxRow {
	v.t.Helper()
	stored, err := v.Posts(v.t.Context(), idsOf(rows...))
	require.NoError(v.t, err)
	return stored
}

func (v view) note(key boxes.NoteKey) boxes.Note {
	v.t.Helper()
	stored, err := v.Note(v.t.Context(), key)
	require.NoError(v.t, err)
	return stored
}

func (v view) hasEntries(rows ...boxes.InboxRow) {
	v.t.Helper()
	require.ElementsMatch(v.t, each(rows, entryText), each(v.entries(rows...), entryText))
}

func (v view) hasPosts(rows ...boxes.OutboxRow) {
	v.t.Helper()
	require.ElementsMatch(v.t, each(rows, postText), each(v.posts(rows...), postText))
}

func (v view) hasNote(note boxes.Note) {
	v.t.Helper()
	require.Equal(v.t, noteText(note), noteText(v.note(note.Key)))
}

// hasKind does not wait, since a listing of notes may not lag.
func (v view) hasKind(kind string, notes ...boxes.Note) {
	v.t.Helper()
	stored, err := v.Notes(v.t.Context(), kind)
	require.NoError(v.t, err)
	require.ElementsMatch(v.t, each(notes, noteText), each(stored, noteText))
}

// listsEntries waits for a message's listing to be exactly rows.
func (v view) listsEntries(message boxes.Digest, rows ...boxes.InboxRow) {
	v.t.Helper()
	require.EventuallyWithT(v.t, func(c *assert.CollectT) {
		stored, err := v.EntriesOf(v.t.Context(), message, boxes.MaxBatch)
		require.NoError(c, err)
		assert.ElementsMatch(c, each(rows, entryText), each(stored, entryText))
	}, patience, pause)
}

// listing is one of the driver's ways to list post ids.
type listing func(span boxes.Span, limit int) ([]boxes.PostID, error)

func (v view) history(span boxes.Span, limit int) ([]boxes.PostID, error) {
	return v.History(v.t.Context(), span, limit)
}

func (v view) queue(queue boxes.Queue) listing {
	return func(span boxes.Span, limit int) ([]boxes.PostID, error) {
		return v.Queued(v.t.Context(), queue, span, limit)
	}
}

func (v view) caused(causation boxes.Digest) listing {
	return func(span boxes.Span, limit int) ([]boxes.PostID, error) {
		return v.tracker.Caused(v.t.Context(), causation, span, limit)
	}
}

// lists waits for a whole listing to be exactly posts, in that order.
func (v view) lists(list listing, posts ...boxes.OutboxRow) {
	v.t.Helper()
	v.listsPage(list, boxes.Always(), boxes.MaxBatch, posts...)
}

func (v view) listsPage(list listing, span boxes.Span, limit int, posts ...boxes.OutboxRow) {
	v.t.Helper()
	require.EventuallyWithT(v.t, func(c *assert.CollectT) {
		ids, err := list(span, limit)
		require.NoError(c, err)
		assert.Equal(c, each(idsOf(posts...), boxes.PostID.String), each(ids, boxes.PostID.String))
	}, patience, pause)
}

// Rows are compared as text that leaves out what the contract lets a driver change:
// nil for empty, the time zone, and the fraction of a second.

func entryText(row boxes.InboxRow) string {
	return fmt.Sprintf("entry %v/%v token=%v causation=%v expires=%s state=%s",
		row.Key.Message, row.Key.Handler, row.Token, row.Causation, timeText(row.Expires), bytesText(row.State))
}

func postText(row boxes.OutboxRow) string {
	return fmt.Sprintf("post %v causation=%v topic=%q record=%s version=%d queue=%d expires=%s state=%s",
		row.ID, row.Causation, row.Topic, bytesText(row.Record), row.Version, row.Queue, timeText(row.Expires), bytesText(row.State))
}

func noteText(note boxes.Note) string {
	return fmt.Sprintf("note %s/%s token=%v expires=%s value=%s",
		note.Key.Kind, note.Key.Name, note.Token, timeText(note.Expires), bytesText(note.Value))
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Add(time.Second - 1).UTC().Format(time.RFC3339)
}

func bytesText(data []byte) string {
	if len(data) > 64 {
		return fmt.Sprintf("(%d bytes, SHA-256 %x)", len(data), sha256.Sum256(data))
	}
	return fmt.Sprintf("%q", data)
}
