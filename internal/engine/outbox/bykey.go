package outbox

import (
	"context"
	"slices"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/storage"
)

// KeyPage is how many rows are listed by key at a time. Most searches want only the newest.
const KeyPage = 128

// KeyDigest stands for the record's key. It is zero if there is none.
func (p *Post) KeyDigest() boxes.Digest {
	if len(p.Record.Key) == 0 {
		return p.recordKey // set only in a damaged post
	}
	return boxes.DigestOf(string(p.Record.Key))
}

// Unindexed reports whether a post that was read has a key, and cannot be found by it.
func (p *Post) Unindexed() bool { return len(p.Record.Key) > 0 && p.recordKey.IsZero() }

// LinkToEntry has the first of posts with the parent's record key name the parent's entry, and reports whether there is one.
// Timers are passed over, since their ids do not say when the parent was handled.
func (o *Outbox) LinkToEntry(posts []Post, parentKey boxes.Digest, entry boxes.EntryKey) bool {
	if parentKey.IsZero() || !o.config.KeyIndexed() {
		return false
	}
	for i := range posts {
		if post := &posts[i]; !post.IsTimer() && post.KeyDigest() == parentKey {
			post.ParentEntry = entry.Handler
			return true
		}
	}
	return false
}

// ParentKey names the entry that [Outbox.LinkToEntry] gave the post, if any.
func (p *Post) ParentKey() (key boxes.EntryKey, linked bool) {
	return boxes.EntryKey{Message: boxes.DigestOf(p.Parent), Handler: p.ParentEntry}, !p.ParentEntry.IsZero()
}

// PostsByKey lists the posts with a record key, pageSize at a time. Unlike other listings it starts at the highest id. The store must have [boxes.KeyIndex].
func (o *Outbox) PostsByKey(ctx context.Context, key boxes.Digest, within boxes.IDRange, pageSize int) Listing {
	return func(yield func([]boxes.PostID, error) bool) {
		for within := within; within.After.Compare(within.Before) < 0; {
			ids, err := storage.Call(ctx, o.client, "listing posts by key", func(ctx context.Context) ([]boxes.PostID, error) {
				return o.client.Driver.PostsByKey(ctx, key, within, pageSize)
			})
			if err == nil && len(ids) == 0 || !yield(ids, err) || err != nil || len(ids) < pageSize {
				return
			}
			within.Before = ids[len(ids)-1]
		}
	}
}

// OldestUnindexed reports whether one of the oldest few posts cannot be found by its key, as those from before the index cannot.
func (o *Outbox) OldestUnindexed(ctx context.Context) (bool, error) {
	const sampled = 4
	ids, err := storage.Call(ctx, o.client, "listing posts", func(ctx context.Context) ([]boxes.PostID, error) {
		return o.client.Driver.History(ctx, boxes.AllIDs(), sampled)
	})
	if err != nil {
		return false, err
	}
	posts, err := o.Posts(ctx, ids)
	return slices.ContainsFunc(posts, func(post Post) bool { return post.Unindexed() }), err
}
