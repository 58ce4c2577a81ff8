package testenv

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Produce writes records, each to the topic that it names and the partition of
// its key, and fills in their partitions and offsets.
func Produce(t testing.TB, brokers []string, records ...*kgo.Record) {
	t.Helper()
	err := withClient(brokers, func(ctx context.Context, client *kgo.Client) error {
		// The client leaves its context on a record, which would fail the
		// next attempt to produce the same one.
		defer func() {
			for _, record := range records {
				record.Context = nil
			}
		}()
		return client.ProduceSync(ctx, records...).FirstErr()
	}, kgo.MetadataMinAge(100*time.Millisecond))
	require.NoError(t, err, "produce")
}

// Consume returns the first n committed records that it reads from the start of
// a topic. It waits up to a minute for them.
func Consume(t testing.TB, brokers []string, topic string, n int) []*kgo.Record {
	t.Helper()
	var records []*kgo.Record
	err := withClient(brokers, func(ctx context.Context, client *kgo.Client) error {
		for len(records) < n {
			fetches := client.PollRecords(ctx, n-len(records))
			records = append(records, fetches.Records()...)
			if err := fetches.Err(); err != nil {
				return err
			}
		}
		return nil
	}, fromStart(topic)...)
	require.NoError(t, err, "read %d of %d records from %s", len(records), n, topic)
	return records
}

// ReadAll returns the committed records that a topic holds now, by partition
// and offset.
func ReadAll(t testing.TB, brokers []string, topic string) []*kgo.Record {
	t.Helper()
	var records []*kgo.Record
	// A transaction's marker may be a partition's last offset.
	opts := append(fromStart(topic), kgo.KeepControlRecords())
	err := withClient(brokers, func(ctx context.Context, client *kgo.Client) error {
		unread, err := endsToReach(ctx, kadm.NewClient(client), topic)
		if err != nil {
			return err
		}
		for len(unread) > 0 {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return fmt.Errorf("with partitions short of their ends %v: %w", unread, err)
			}
			for record := range fetches.RecordsAll() {
				end := unread[record.Partition]
				if record.Offset < end && !record.Attrs.IsControl() {
					records = append(records, record)
				}
				if record.Offset+1 >= end {
					delete(unread, record.Partition)
				}
			}
		}
		return nil
	}, opts...)
	require.NoError(t, err, "read all of %s", topic)
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return int(a.Partition - b.Partition) })
	return records
}

// endsToReach returns the last stable offset of each partition that is not empty.
func endsToReach(ctx context.Context, admin *kadm.Client, topic string) (map[int32]int64, error) {
	starts, err := checked(admin.ListStartOffsets(ctx, topic))
	if err != nil {
		return nil, err
	}
	stable, err := checked(admin.ListCommittedOffsets(ctx, topic))
	if err != nil {
		return nil, err
	}
	ends := map[int32]int64{}
	for partition, end := range stable[topic] {
		if end.Offset > starts[topic][partition].Offset {
			ends[partition] = end.Offset
		}
	}
	return ends, nil
}

func fromStart(topic string) []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumeTopics(topic),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(250 * time.Millisecond),
		// The topic may be one that the code under test has yet to create.
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.MetadataMaxAge(time.Second),
	}
}
