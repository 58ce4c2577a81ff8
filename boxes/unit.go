package boxes

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reprise/reprise/message"
)

// Limits on what one commit may post. A driver may admit less.
const (
	MaxPosts     = 1000
	MaxUnitBytes = 16 << 20
)

// rowAllowance covers what a row holds beside its record and the ids of its parent and causation.
const rowAllowance = 512

// unassignedID keeps the place of a post's id, which is made at the commit.
var unassignedID = PostID{}.String()

// Unit gathers what one run of a handler wants to commit. It is safe for concurrent use.
type Unit struct {
	store *Store
	// parent is the id of the message being handled.
	parent string

	mu        sync.Mutex
	posts     []Post
	sizes     []int
	bytes     int
	work      Work
	causation string
	err       error
	closed    bool
}

// Post stages drafts. One that could never be stored or sent fails here, and then
// the run cannot commit, even if the handler ignores the error.
func (u *Unit) Post(drafts ...message.Draft) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		return errClosed
	}
	for _, draft := range drafts {
		if err := u.add(draft); err != nil {
			return u.spoil(err)
		}
	}
	return u.spoil(u.store.driver.Admit(u.sizes, u.work))
}

func (u *Unit) add(draft message.Draft) error {
	record, err := draft.Record(unassignedID, u.store.options.Service, time.Now())
	if err != nil {
		return err
	}
	size, limit := record.Size(), u.store.options.MaxPostBytes
	switch {
	case size > limit:
		return fmt.Errorf("a message for %s has %d bytes, over the limit of %d (REPRISE_MAX_POST_BYTES)", record.Topic, size, limit)
	case len(u.posts) == MaxPosts:
		return fmt.Errorf("one commit can post at most %d messages", MaxPosts)
	case u.bytes+size > MaxUnitBytes:
		return fmt.Errorf("one commit can post at most %d bytes", MaxUnitBytes)
	}
	u.bytes += size
	u.posts, u.sizes = append(u.posts, Post{Record: record}), append(u.sizes, size+rowAllowance+len(u.parent)+len(u.causation))
	return nil
}

// SetCausation files the run's posts, those already staged too, under id and not under the message's.
func (u *Unit) SetCausation(id string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(id) > message.MaxID {
		return u.spoil(fmt.Errorf("a causation id has %d bytes, over the limit of %d", len(id), message.MaxID))
	}
	for i := range u.sizes {
		u.sizes[i] += len(id) - len(u.causation)
	}
	u.causation = id
	return u.spoil(u.store.driver.Admit(u.sizes, u.work))
}

// Causation is the id given to SetCausation, if any.
func (u *Unit) Causation() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.causation
}

// Err is the first error of a post or write. With one, the run cannot commit.
func (u *Unit) Err() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.err
}

// Discard drops the posts and writes gathered so far, and rolls back a live transaction.
func (u *Unit) Discard() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.work != nil {
		ctx, cancel := context.WithTimeout(u.store.life, callTimeout)
		defer cancel()
		u.work.Abort(ctx)
	}
	u.posts, u.sizes, u.bytes, u.work, u.err = nil, nil, 0, nil, nil
}

// End discards what has not committed, and refuses more. Every run must end with it.
func (u *Unit) End() {
	_, _, _, _ = u.close()
	u.Discard()
}

func (u *Unit) close() (posts []Post, work Work, causation string, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
	return slices.Clip(u.posts), u.work, u.causation, u.err
}

// Spoil keeps the run from committing, and returns err.
func (u *Unit) Spoil(err error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.spoil(err)
}

// spoil keeps the first error, so that a handler that ignores it cannot commit half of its outcome.
func (u *Unit) spoil(err error) error {
	if u.err == nil {
		u.err = err
	}
	return err
}
