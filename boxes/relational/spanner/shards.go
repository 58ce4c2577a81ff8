package spanner

import (
	"context"
	"slices"

	client "cloud.google.com/go/spanner"
	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/boxes/relational/internal/cells"
	"github.com/reprise/reprise/boxes/relational/schema"
)

// shards spreads rising ids and expiry times, whose every write would otherwise
// go to one split. It is part of the stored format.
const shards = 16

// shard follows the service in every primary key, and in every index that rises.
var shard = schema.Column{Name: "shard", Type: schema.Integer}

// sharded adds the shard to a row or its key. The last byte of a post's id and of
// a message's digest is random. Notes are few, and all in shard 0.
func sharded(row cells.Row) cells.Row {
	var number int64
	if key, ok := row[1].([]byte); ok {
		number = int64(key[len(key)-1] % shards)
	}
	return slices.Concat(row[:1], cells.Row{number}, row[1:])
}

// shardedNames names the cells that sharded gives.
func shardedNames(columns []schema.Column) []string {
	return slices.Insert(schema.Names(columns), 1, shard.Name)
}

// stored names the columns that a decoder reads.
func stored(table schema.Table) []string { return schema.Names(table.Columns()[1:]) }

// reader is any kind of transaction.
type reader interface {
	ReadWithOptions(ctx context.Context, table string, keys client.KeySet, columns []string, options *client.ReadOptions) *client.RowIterator
}

func keySet(keys []cells.Row) client.KeySet {
	set := make([]client.Key, len(keys))
	for i, key := range keys {
		set[i] = sharded(key)
	}
	return client.KeySetFromKeys(set...)
}

// lookup reads whole rows by key.
func lookup[R any](ctx context.Context, from reader, table schema.Table, keys []cells.Row, decode cells.Decoder[R]) ([]R, error) {
	return collect(from.ReadWithOptions(ctx, table.Name, keySet(keys), stored(table), nil), decode)
}

// acrossShards reads every shard at one moment, so that a listing never has a
// post without those committed before it.
func acrossShards[R any](ctx context.Context, d *Driver, read func(ctx context.Context, from reader, shard int64) ([]R, error)) ([]R, error) {
	snapshot := d.client.ReadOnlyTransaction()
	defer snapshot.Close()
	var found [shards][]R
	group, ctx := errgroup.WithContext(ctx)
	for number := range int64(shards) {
		group.Go(func() (err error) {
			found[number], err = read(ctx, snapshot, number)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(found[:]...), nil
}

func collect[R any](rows *client.RowIterator, decode cells.Decoder[R]) (found []R, err error) {
	err = rows.Do(func(row *client.Row) error {
		decoded, err := decode(row.Columns)
		found = append(found, decoded)
		return err
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}
