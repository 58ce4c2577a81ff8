package orderflow

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Lose deletes every record of a topic, as its retention would while its consumer was down.
func Lose(ctx context.Context, admin *kadm.Client, topic string) error {
	ends, err := admin.ListEndOffsets(ctx, topic)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return fmt.Errorf("finding the end of %s: %w", topic, err)
	}
	deleted, err := admin.DeleteRecords(ctx, ends.Offsets())
	if err = cmp.Or(err, deleted.Error()); err != nil {
		return fmt.Errorf("deleting the records of %s: %w", topic, err)
	}
	return nil
}
