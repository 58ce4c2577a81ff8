package cleanup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/inbox"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/engine/provision"
	"github.com/reprise/reprise/internal/guard"
	"github.com/reprise/reprise/internal/idrange"
	"github.com/reprise/reprise/replay"
)

const (
	// clocksAhead is how far ahead of the leader's clock a post's id may be.
	clocksAhead = time.Minute
	// concurrentEntryWrites lets the writes of a page's entries share batches.
	concurrentEntryWrites = 32
)

// Erase removes one key's posts, states and error texts.
type Erase struct {
	Job
	Key boxes.Digest
	// Topics may hold the key's records, whatever the store has.
	Topics []string
	Cursor eraseCursor
}

type eraseCursor struct {
	place
	Began time.Time `json:"began,omitzero"`
	// Indexed is set if the store had the index by key when the job began.
	Indexed bool `json:"indexed,omitempty"`
	// Known is the coverage that the job began with, and Learnt the one that it will leave.
	Known  coverage `json:"known,omitzero"`
	Learnt coverage `json:"learnt,omitzero"`
	// Unclean is set once a timer or an error text is found that is not in the index.
	Unclean bool `json:"unclean,omitempty"`
}

// Run returns nil when the job has finished. A cancel ends ctx, and stepCtx lasts longer.
func (e *Erase) Run(ctx, stepCtx context.Context) error {
	// Posts go before states, which a timer could bring back. They go again afterwards, since
	// a handler that ran in between could copy the old state into a post.
	return e.run(ctx, stepCtx, e, &e.Cursor.place, e.begin,
		e.indexedPosts, e.unindexedTimers, e.states, e.unlessDryRun(e.indexedPosts), e.unlessDryRun(e.unindexedTimers),
		e.history, e.indexedErrors, e.unindexedErrors, e.unlessDryRun(e.saveCoverage))
}

// Check says why the erase may not run. A worker of an older release would write rows that are not in the index by key.
func (e *Erase) Check(ctx context.Context) error {
	if e.Key.IsZero() { // it would match every row that has no key
		return errors.New(`"key_digest" is all zeros, which is not the digest of any key`)
	}
	return e.Store.CheckWorkers(ctx)
}

func (e *Erase) begin(ctx context.Context) error {
	c := &e.Cursor
	c.Began = time.Now()
	outputs, err := e.Store.Outputs(ctx) // a post that has expired may still be in its topic
	if err != nil {
		return err
	}
	e.count(replay.Removed{LeftInKafka: slices.Concat(e.Topics, outputs.Topics)})
	switch err := e.Store.Enable(ctx, boxes.KeyIndex); {
	case errors.Is(err, provision.ErrNotProvisioned):
		return nil
	case err != nil:
		return err
	}
	stored, _, err := coverages(e.Store).GetReadable(ctx, coverageName)
	c.Indexed, c.Known = true, stored.Value
	c.Learnt = coverage{Through: boxes.PostIDAt(c.Began.Add(-lateCommit)), IndexSeen: cmp.Or(c.Known.IndexSeen, c.Began), CleanAt: c.Known.CleanAt}
	return err
}

// useIndex reports whether the job has the index, which a new leader must first see for itself.
func (e *Erase) useIndex(ctx context.Context) (bool, error) {
	if !e.Cursor.Indexed {
		return false, nil
	}
	err := e.Store.Enable(ctx, boxes.KeyIndex)
	return err == nil, err
}

// mustScan reports whether a timer or an error text may be missing from the index.
func (e *Erase) mustScan() bool { return e.Cursor.Began.Sub(e.Cursor.Learnt.CleanAt) > recheckAfter }

func (e *Erase) indexedPosts(ctx context.Context) error {
	if use, err := e.useIndex(ctx); !use {
		return err
	}
	within := boxes.IDRange{Before: cmp.Or(e.Cursor.LastPost, boxes.AllIDs().Before)}
	return e.erasePosts(ctx, e.Store.PostsByKey(ctx, e.Key, within, outbox.KeyPage), func(*outbox.Post) bool { return true }, func(*outbox.Post) {})
}

func (e *Erase) unindexedTimers(ctx context.Context) error {
	if !e.mustScan() {
		return nil
	}
	// The listing stops at the timer that is last now, or it might never catch up with new ones.
	within := boxes.IDRange{After: e.Cursor.LastPost, Before: boxes.AllIDs().Before}
	count, last, err := e.measure(ctx, e.Store.Queued(ctx, boxes.Scheduled, within))
	if count == 0 {
		return err
	}
	within.Before = idrange.Next(last)
	return e.erasePosts(ctx, e.Store.Queued(ctx, boxes.Scheduled, within),
		func(post *outbox.Post) bool { return e.missedByIndex(post) && post.Queue() == boxes.Scheduled },
		func(post *outbox.Post) { e.Cursor.Unclean = e.Cursor.Unclean || post.Unindexed() })
}

func (e *Erase) missedByIndex(post *outbox.Post) bool { return !e.Cursor.Indexed || post.Unindexed() }

// history reads the posts that no erase has yet seen to be indexed.
func (e *Erase) history(ctx context.Context) error {
	c := &e.Cursor
	// An indexed post that is still there was stored after the states were erased, so it is new, and stays.
	// A dry run has already counted the timers.
	wanted := func(post *outbox.Post) bool {
		return e.missedByIndex(post) && (!e.DryRun || post.Queue() != boxes.Scheduled)
	}
	passOver := func(post *outbox.Post) {
		if post.Unindexed() && post.ID.Compare(c.Learnt.Through) < 0 {
			c.Learnt.addUnindexed(post.ID)
		}
	}
	for _, within := range c.Known.toRead(time.Now().Add(clocksAhead)) {
		within.After = idrange.Later(within.After, c.LastPost)
		if err := e.erasePosts(ctx, e.Store.History(ctx, within), wanted, passOver); err != nil {
			return err
		}
	}
	return nil
}

// erasePosts removes those of the key's posts in a listing that are wanted, and calls passOver for the posts of other keys.
func (e *Erase) erasePosts(ctx context.Context, listing outbox.Listing, wanted func(*outbox.Post) bool, passOver func(*outbox.Post)) error {
	c := &e.Cursor
	for page, err := range e.posts(ctx, listing) {
		if err != nil {
			return err
		}
		var found removal
		var preparing errgroup.Group
		preparing.SetLimit(concurrentEntryWrites)
		for i := range page.Posts {
			post := &page.Posts[i]
			if post.Unindexed() && post.CommittedAt().After(c.Learnt.CleanAt) { // an older release has run since the last scan
				c.Learnt.CleanAt = time.Time{}
			}
			switch {
			case post.KeyDigest() != e.Key:
				passOver(post)
			case wanted(post):
				if e.take(post, &found); !e.DryRun {
					preparing.Go(func() error { return guard.Recover(func() error { return e.Store.BeforeErasing(ctx, post) }) })
				}
			}
		}
		if err := preparing.Wait(); err != nil {
			return err
		}
		c.LastPost = page.IDs[len(page.IDs)-1]
		if err := e.endStep(ctx, len(page.IDs), &found); err != nil {
			return err
		}
	}
	return nil
}

func (e *Erase) take(post *outbox.Post, found *removal) {
	found.Posts = append(found.Posts, post.Version())
	switch {
	case post.Queue() == boxes.Scheduled:
		found.Timers++
	case !post.Sent():
		found.Unsent++
	}
	// An unsent post may have reached the broker and not been marked, unless it is parked or not yet due.
	mayBeSent := post.Sent() || !post.Parked() && (!post.IsTimer() || e.Store.IsDue(post))
	if topic := post.Record.Topic; mayBeSent && !slices.Contains(e.Result.Removed.LeftInKafka, topic) {
		e.count(replay.Removed{LeftInKafka: []string{topic}})
	}
}

func (e *Erase) states(ctx context.Context) error {
	keys, err := e.Store.StatesOf(ctx, e.Key)
	if err != nil {
		return err
	}
	var found removal
	for _, key := range keys {
		value, err := e.Store.ReadState(ctx, key)
		if err == nil && len(value) == 0 && !e.DryRun { // the row is only the lock of a handler that is making its first value
			err = e.Store.EraseState(ctx, key)
		}
		if err != nil {
			return err
		}
		if len(value) > 0 {
			found.States = append(found.States, key)
		}
	}
	if e.DryRun { // no checkpoint may fall between these counts and the next phase, or they would be added again
		e.count(found.counts())
		return nil
	}
	return e.endStep(ctx, 0, &found)
}

func (e *Erase) indexedErrors(ctx context.Context) error {
	if use, err := e.useIndex(ctx); !use {
		return err
	}
	// The listing has no place to resume from. It needs none: an erased text is not found again, and a dry run counts at the end.
	var counted int
	for entry, err := range e.Store.IndexedByKey(ctx, e.Key) {
		if err == nil {
			err = e.pacer.Wait(ctx, 1)
		}
		if err != nil {
			return err
		}
		var found removal
		if e.noteUnfinished(&entry); entry.HasErrorText() && e.DryRun {
			counted++
		} else if entry.HasErrorText() {
			found.Entries = append(found.Entries, entry.Version())
		}
		if err := e.endStep(ctx, 0, &found); err != nil {
			return err
		}
	}
	e.count(replay.Removed{Entries: counted})
	return nil
}

func (e *Erase) noteUnfinished(entry *inbox.Entry) {
	if !entry.HasOutcome() {
		e.warn("a message with this key is still being retried, and may store more: erase again once it has finished")
	}
}

func (e *Erase) unindexedErrors(ctx context.Context) error {
	c := &e.Cursor
	if !e.mustScan() {
		return nil
	}
	err := e.scanEntries(ctx, func(entries []inbox.Entry) (found removal, _ error) {
		for i := range entries {
			switch entry := &entries[i]; {
			case !entry.HasErrorText(), c.Indexed && entry.Indexed():
			case entry.FromFirstRelease() && entry.ReasonKey.IsZero():
				e.warn("an older release stored error texts without their keys, so those of all keys are erased; dead letters keep theirs")
				found.Entries = append(found.Entries, entry.Version())
			case entry.ReasonKey == e.Key:
				e.noteUnfinished(entry)
				found.Entries, c.Unclean = append(found.Entries, entry.Version()), c.Unclean || entry.Status == inbox.Claimed
			case !entry.ReasonKey.IsZero():
				c.Unclean = true
			}
		}
		return found, nil
	})
	// If a post of an older release is what caused this scan, the timers were not scanned. That release has none.
	if err == nil && !c.Unclean && c.Began.Sub(c.Learnt.IndexSeen) > indexNoticed {
		c.Learnt.CleanAt = c.Began
	}
	return err
}

func (e *Erase) saveCoverage(ctx context.Context) error {
	if !e.Cursor.Indexed {
		return nil
	}
	_, err := coverages(e.Store).Overwrite(ctx, coverageName, e.Cursor.Learnt, boxes.Token{}, time.Time{})
	return err
}

// apply removes rows whatever has become of them since they were read.
func (e *Erase) apply(ctx context.Context, found *removal) (replay.Removed, error) {
	removed := found.counts()
	for posts := found.Posts; len(posts) > 0; {
		left, err := e.Store.DeletePosts(e.stepCtx, posts)
		if err != nil {
			return removed, err
		}
		posts = make([]boxes.PostVersion, len(left))
		for i := range left {
			posts[i] = left[i].Version()
		}
	}
	for _, entry := range found.Entries {
		switch err := e.Store.EraseReason(e.stepCtx, entry.Key); {
		case errors.Is(err, inbox.ErrBusy):
			removed.Entries--
		case err != nil:
			return removed, err
		}
	}
	for _, key := range found.States {
		if err := e.Store.EraseState(ctx, key); err != nil { // a handler may keep the turn for long, so a cancel ends the wait
			return removed, err
		}
	}
	return removed, nil
}
