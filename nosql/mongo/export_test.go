package mongo

import (
	"context"

	"github.com/reprise/reprise/boxes"
)

// OpenAlwaysGrouping puts even a lone post in a group, so that small tests cover groups.
func OpenAlwaysGrouping(ctx context.Context, location boxes.Location) (boxes.Driver, error) {
	opened, err := Open(ctx, location)
	if err == nil {
		opened.(*driver).minGroup = 1
	}
	return opened, err
}
