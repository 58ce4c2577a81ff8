package rerun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/reprise/reprise/internal/engine/inbox"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/replay"
)

// maxSources bounds the plan where a producer names a new source for each message.
const maxSources = 10_000

// span is the part of one partition that has the records to run again.
type span struct {
	// Redrive is set for a partition of the redrive topic, and not of the handler's.
	Redrive   bool  `json:"redrive,omitempty"`
	Partition int32 `json:"partition"`
	// First and End bound the offsets that Kafka had when the job was planned, and Next is the first that has yet to be sent.
	First int64 `json:"first"`
	Next  int64 `json:"next"`
	End   int64 `json:"end"`
	// Offsets lists them all if the command names ids, so that the records between are not read.
	Offsets []int64 `json:"offsets,omitempty"`
	// Since is set if the topic was re-created. Entries from before it name offsets of the topic that was deleted.
	Since time.Time `json:"since,omitzero"`

	// earliest is the offset of the record that was finished first, and earliestAt when.
	earliest   int64
	earliestAt time.Time
}

func (j *Job) topicOf(s *span) string {
	if s.Redrive {
		return wire.RedriveTopic(j.Store.Service())
	}
	return j.Topic
}

type partitionID struct {
	topic  string
	number int32
}

// logs is the offsets that Kafka has, by partition.
type logs map[partitionID]span

func (j *Job) logsOf(spans []*span) logs {
	held := make(logs)
	for _, s := range spans {
		held[partitionID{j.topicOf(s), s.Partition}] = *s
	}
	return held
}

// locate returns where an entry's record was, and reports whether Kafka still has it.
func (l logs) locate(entry *inbox.Entry) (id partitionID, offset int64, held bool) {
	at, ok := wire.ParsePosition(entry.Position)
	id = partitionID{at.Topic, at.Partition}
	log := l[id]
	return id, at.Offset, ok && log.First <= at.Offset && at.Offset < log.End && !entry.Time().Before(log.Since)
}

// survey is what one scan of the inbox finds.
type survey struct {
	total int
	spans map[partitionID]*span
	// gone has the entries whose records Kafka no longer has, by their source.
	gone      map[string]*goneEntries
	unmatched []replay.ID
}

// goneEntries counts entries, which were finished from first to last.
type goneEntries struct {
	count       int
	first, last time.Time
}

// plan changes the cursor and the result only when it is complete, since a checkpoint may be written meanwhile.
func (j *Job) plan(ctx context.Context) error {
	held, err := j.listLogs(ctx)
	if err != nil {
		return err
	}
	found, err := j.survey(ctx, held)
	if err != nil {
		return err
	}
	recreated := false
	for id, s := range found.spans {
		log := held[id]
		if log.Since, err = j.heldSince(ctx, s); err != nil {
			return err
		}
		held[id], recreated = log, recreated || !log.Since.IsZero()
	}
	if recreated {
		if found, err = j.survey(ctx, held); err != nil {
			return err
		}
	}
	spans := slices.SortedFunc(maps.Values(found.spans), func(a, b *span) int {
		return cmp.Or(cmp.Compare(j.topicOf(a), j.topicOf(b)), cmp.Compare(a.Partition, b.Partition))
	})
	posters, err := j.findPosters(ctx, found.gone, j.logsOf(spans))
	if err != nil {
		return err
	}
	j.Cursor = Cursor{Planned: true, Posters: posters, Spans: spans}
	j.Result.Add(replay.Result{Total: found.total, UnmatchedIDs: found.unmatched})
	return j.pacer.Save(j.stepCtx)
}

func (j *Job) listLogs(ctx context.Context) (logs, error) {
	held, redriveTopic := make(logs), wire.RedriveTopic(j.Store.Service())
	for _, topic := range []string{j.Topic, redriveTopic} {
		var starts, ends kadm.ListedOffsets
		err := whileUnavailable(ctx, func() (err error) {
			if starts, err = j.Producer.Admin().ListStartOffsets(ctx, topic); err == nil {
				ends, err = j.Producer.Admin().ListEndOffsets(ctx, topic)
			}
			if err = cmp.Or(err, starts.Error(), ends.Error()); errors.Is(err, kerr.UnknownTopicOrPartition) {
				ends, err = nil, nil // it was deleted, and holds nothing
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("listing the offsets of %s: %w", topic, err)
		}
		for number, end := range ends[topic] {
			held[partitionID{topic, number}] = span{Redrive: topic == redriveTopic, Partition: number, First: starts[topic][number].Offset, End: end.Offset}
		}
	}
	return held, nil
}

func (j *Job) survey(ctx context.Context, held logs) (*survey, error) {
	found := &survey{spans: make(map[partitionID]*span), gone: make(map[string]*goneEntries)}
	add := func(entries []inbox.Entry) {
		for i := range entries {
			if j.selects(&entries[i]) {
				found.add(&entries[i], held, j.ids != nil)
			}
		}
	}
	for _, id := range j.ids {
		entries, err := j.Store.Entries(ctx, string(id))
		if err != nil {
			return nil, err
		}
		before := found.total
		if add(entries); found.total == before {
			found.unmatched = append(found.unmatched, id)
		}
	}
	for cursor, more := []byte(nil), j.ids == nil; more; more = cursor != nil {
		entries, next, err := j.Store.ScanEntries(ctx, cursor)
		if err == nil {
			err = j.pacer.EndStep(ctx, j.stepCtx)
		}
		if err != nil {
			return nil, err
		}
		add(entries)
		cursor = next
	}
	for _, s := range found.spans {
		slices.Sort(s.Offsets)
	}
	return found, nil
}

func (found *survey) add(entry *inbox.Entry, held logs, listOffsets bool) {
	found.total++
	id, offset, isHeld := held.locate(entry)
	if !isHeld {
		found.addGone(entry)
		return
	}
	s := found.spans[id]
	if s == nil {
		s = new(held[id])
		s.First, s.End, found.spans[id] = math.MaxInt64, 0, s
	}
	s.First, s.End = min(s.First, offset), max(s.End, offset+1)
	if s.Next = s.First; s.earliestAt.IsZero() || entry.Time().Before(s.earliestAt) {
		s.earliest, s.earliestAt = offset, entry.Time()
	}
	if listOffsets {
		s.Offsets = append(s.Offsets, offset)
	}
}

func (found *survey) addGone(entry *inbox.Entry) {
	source, at := sourceOf(entry), entry.Time()
	gone := found.gone[source]
	if gone == nil {
		if topicname.Check(source) != nil || len(found.gone) == maxSources { // a service is named like a topic
			return
		}
		gone = &goneEntries{first: at, last: at}
		found.gone[source] = gone
	}
	if gone.count++; at.Before(gone.first) {
		gone.first = at
	} else if at.After(gone.last) {
		gone.last = at
	}
}

func sourceOf(entry *inbox.Entry) string { return cmp.Or(entry.Source, entry.CopySource) }

// heldSince detects a re-created topic, whose offsets now belong to other records. It returns the zero time if Kafka still
// has the record of the span's oldest entry. Otherwise it reads the span, and returns when the oldest record in it was handled.
func (j *Job) heldSince(ctx context.Context, s *span) (time.Time, error) {
	since := j.Accepted.Add(time.Millisecond)
	for _, part := range []*span{{Redrive: s.Redrive, Partition: s.Partition, Next: s.earliest, End: s.earliest + 1}, s} {
		for records := j.open(part, maxPagesBytes); ; records.pop() {
			next, err := records.peek(ctx)
			if err != nil {
				return since, err
			}
			if next == nil {
				break
			}
			if !next.finished.After(s.earliestAt) {
				return time.Time{}, nil
			}
			if next.finished.Before(since) {
				since = next.finished
			}
		}
	}
	return since, nil
}
