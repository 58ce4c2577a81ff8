package server

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/control/cleanup"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/engine/inbox"
	"github.com/reprise/reprise/internal/engine/provision"
	"github.com/reprise/reprise/internal/jsonsize"
	"github.com/reprise/reprise/replay"
)

// sampledEntries is how many entries are looked at for a sign of an older release.
const sampledEntries = 16

// traceKey answers with the latest messages that the service has posted or handled under a key.
func (s *server) traceKey(ctx context.Context, command *protocol.Trace, result *replay.Result) error {
	key, err := protocol.ParseKeyDigest(command.KeyDigest)
	if err == nil {
		err = s.Store.Enable(ctx, boxes.KeyIndex)
	}
	if errors.Is(err, provision.ErrNotProvisioned) {
		result.Cause = err.Error()
		return nil
	}
	if err != nil {
		return err
	}
	// Timers sort by when they are due, so they are listed apart, or they could crowd out all that has happened.
	now, limit := boxes.PostIDAt(time.Now()), cmp.Or(command.Limit, protocol.MaxKeyMatches)
	var posted, scheduled, handled []replay.KeyMatch
	var unindexed bool
	group, ctx := errgroup.WithContext(ctx)
	goGuarded(group, func() (err error) {
		posted, err = s.postedUnder(ctx, key, boxes.IDRange{Before: now}, limit)
		return err
	})
	goGuarded(group, func() (err error) {
		scheduled, err = s.postedUnder(ctx, key, boxes.IDRange{After: now, Before: boxes.AllIDs().Before}, limit)
		return err
	})
	goGuarded(group, func() (err error) { handled, err = s.handledUnder(ctx, key, limit); return err })
	goGuarded(group, func() (err error) { unindexed, err = s.hasUnindexedRows(ctx); return err })
	if err := group.Wait(); err != nil {
		return err
	}

	all := slices.Concat(posted, scheduled, handled)
	slices.SortStableFunc(all, func(a, b replay.KeyMatch) int { return b.Time.Compare(a.Time) })
	var causes []string
	seen, left := make(map[replay.ID]bool), maxAnswerBytes
	for _, match := range all {
		if seen[match.ID] {
			continue
		}
		if command.Limit > 0 && len(result.KeyMatches) == command.Limit {
			break
		}
		if seen[match.ID] = true; len(result.KeyMatches) == limit || !jsonsize.Append(&left, &result.KeyMatches, match) {
			causes = append(causes, "older messages with this key are left out")
			break
		}
	}
	if unindexed {
		causes = append(causes, "messages that were stored before the index by key, or by an older release, are left out")
	}
	result.Cause = strings.Join(causes, "; ")
	return nil
}

// postedUnder lists a key's latest posts, each followed by the message that caused it if that has the key too.
// It gives more than limit, if there are so many.
func (s *server) postedUnder(ctx context.Context, key boxes.Digest, within boxes.IDRange, limit int) (matches []replay.KeyMatch, err error) {
	for page, err := range s.Store.Read(ctx, s.Store.PostsByKey(ctx, key, within, limit+1)) {
		if err != nil {
			return nil, err
		}
		for i := range page.Posts {
			post := &page.Posts[i]
			if matches = append(matches, replay.KeyMatch{ID: replay.ID(post.ID.String()), Time: post.CommittedAt()}); !post.ParentEntry.IsZero() {
				matches = append(matches, replay.KeyMatch{ID: replay.ID(post.Parent), Time: post.CommittedAt()})
			}
		}
		if len(matches) > limit {
			break
		}
	}
	return matches, nil
}

// handledUnder lists a key's latest messages that no post leads to. A message may have an entry for each of several handlers.
func (s *server) handledUnder(ctx context.Context, key boxes.Digest, limit int) (matches []replay.KeyMatch, err error) {
	ids := make(map[string]bool)
	for entry, err := range s.Store.IndexedByKey(ctx, key) {
		if err != nil {
			return nil, err
		}
		if entry.MessageID() == "" { // an older release has written the entry again, and dropped its id
			continue
		}
		matches = append(matches, replay.KeyMatch{ID: replay.ID(entry.MessageID()), Time: entry.Time()})
		if ids[entry.MessageID()] = true; len(ids) > limit || len(matches) == 2*boxes.MaxBatch {
			break
		}
	}
	return matches, nil
}

// hasUnindexedRows goes by a sample, and by what the last erase found, so that its cost does not grow with history.
func (s *server) hasUnindexedRows(ctx context.Context) (bool, error) {
	if found, err := s.Store.OldestUnindexed(ctx); found || err != nil {
		return found, err
	}
	if found, err := cleanup.HasUnindexedPosts(ctx, s.Store); found || err != nil {
		return found, err
	}
	entries, _, err := s.Store.ScanEntriesUpTo(ctx, nil, sampledEntries)
	return slices.ContainsFunc(entries, func(entry inbox.Entry) bool { return entry.FromFirstRelease() }), err
}
