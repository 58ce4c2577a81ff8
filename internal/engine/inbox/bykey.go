package inbox

import (
	"context"
	"iter"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/engine/storage"
)

// Each row in the index by key slows its commit, so an entry is there only once it has an outcome or
// a failure, and only if none of its posts has the same key. Such a post names the entry instead.

// index puts the entry's next row in the index by key, if it belongs there.
func (in *Inbox) index(entry *Entry, row *boxes.InboxRow) {
	entry.StoredID, entry.ReasonKey = "", boxes.Digest{}
	if entry.Reason != "" {
		entry.StoredID, entry.ReasonKey = entry.id, entry.recordKey
	}
	if entry.recordKey.IsZero() || !entry.HasOutcome() && entry.Failures == 0 && entry.Reason == "" {
		entry.sequence = boxes.PostID{}
		return
	}
	if in.schema.KeyIndexed() {
		if entry.StoredID = entry.id; entry.sequence == (boxes.PostID{}) {
			entry.sequence = boxes.NewPostID()
		}
		row.RecordKey, row.Sequence = entry.recordKey, entry.sequence
	}
}

// HasOutcome reports whether the entry is done or dead.
func (e *Entry) HasOutcome() bool { return e.Status == Done || e.Status == Dead }

// ByKey yields the entries of messages with a record key, about newest first, and ends after an error.
// It has those with an outcome or a failure that were written since the store has had [boxes.KeyIndex].
func (in *Inbox) ByKey(ctx context.Context, key boxes.Digest) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if err := in.schema.Enable(ctx, boxes.KeyIndex); err != nil {
			yield(Entry{}, err)
			return
		}
		nextLinked, stop := iter.Pull2(in.linkedByKey(ctx, key))
		defer stop()
		linked, linkErr, more := nextLinked()
		// yieldLinked yields the linked entries that are no older than millis.
		yieldLinked := func(millis int64) bool {
			for ; more && (linkErr != nil || linked.Millis >= millis); linked, linkErr, more = nextLinked() {
				if !yield(linked, linkErr) || linkErr != nil {
					return false
				}
			}
			return true
		}
		for entry, err := range in.IndexedByKey(ctx, key) {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if !yieldLinked(entry.Millis) || !yield(entry, nil) {
				return
			}
		}
		yieldLinked(0)
	}
}

// IndexedByKey is the part of [Inbox.ByKey] that no post leads to, which has all the entries with an error's text. The store must have the index.
func (in *Inbox) IndexedByKey(ctx context.Context, key boxes.Digest) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for within := boxes.AllIDs(); ; {
			refs, err := storage.Call(ctx, in.client, "listing entries by key", func(ctx context.Context) ([]boxes.EntryRef, error) {
				return in.client.Driver.EntriesByKey(ctx, key, within, outbox.KeyPage)
			})
			if err != nil {
				yield(Entry{}, err)
				return
			}
			keys := make([]boxes.EntryKey, len(refs))
			for i, ref := range refs {
				keys[i], within.Before = ref.Key, ref.Sequence
			}
			if !in.yieldEntries(ctx, keys, make([]string, len(keys)), yield) || len(refs) < outbox.KeyPage {
				return
			}
		}
	}
}

func (in *Inbox) linkedByKey(ctx context.Context, key boxes.Digest) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for page, err := range in.outbox.Read(ctx, in.outbox.PostsByKey(ctx, key, boxes.AllIDs(), outbox.KeyPage)) {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			var keys []boxes.EntryKey
			var ids []string
			for i := range page.Posts {
				if key, linked := page.Posts[i].ParentKey(); linked {
					keys, ids = append(keys, key), append(ids, page.Posts[i].Parent)
				}
			}
			if !in.yieldEntries(ctx, keys, ids, yield) {
				return
			}
		}
	}
}

// yieldEntries reads entries, each under the message id beside its key, and leaves out the absent and the damaged. It reports whether to go on.
func (in *Inbox) yieldEntries(ctx context.Context, keys []boxes.EntryKey, ids []string, yield func(Entry, error) bool) bool {
	// A message that was handled again after its entry had expired is named twice, and a batch must name no row twice.
	idOf := make(map[boxes.EntryKey]string, len(keys))
	var distinct []boxes.EntryKey
	for i, key := range keys {
		if _, repeated := idOf[key]; !repeated {
			idOf[key], distinct = ids[i], append(distinct, key)
		}
	}
	if distinct == nil {
		return true
	}
	rows, err := in.client.Entries(ctx, distinct...)
	if err != nil {
		yield(Entry{}, err)
		return false
	}
	for _, row := range rows {
		if row == nil {
			continue
		}
		if entry, err := readEntry(idOf[row.Key], row); err == nil && !yield(entry, nil) {
			return false
		}
	}
	return true
}
