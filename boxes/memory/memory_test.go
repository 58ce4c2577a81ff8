package memory_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/boxtest"
	"github.com/reprise/reprise/boxes/memory"
)

func TestConformance(t *testing.T) {
	var db *memory.Database
	boxtest.Run(t, boxtest.Harness{
		NewURL: func(*testing.T) string {
			db = memory.New()
			return memory.URL
		},
		Open: func(ctx context.Context, location boxes.Location) (boxes.Driver, error) {
			return db.Open(ctx, location)
		},
	})
}

func TestAnotherStoresURLIsRefusedWithoutQuotingIt(t *testing.T) {
	_, err := memory.Open(t.Context(), boxes.Location{URL: "postgres://app:secret@db/shop", Service: "orders"})
	require.ErrorContains(t, err, "memory://")
	require.NotContains(t, err.Error(), "secret")
}

func TestOpenGivesAFreshStoreEachTime(t *testing.T) {
	for range 2 {
		driver, err := memory.Open(t.Context(), boxes.Location{URL: " Memory://\n", Service: "orders"})
		require.NoError(t, err)
		note := boxes.Note{Key: boxes.NoteKey{Kind: "lease", Name: "leader"}, Token: boxes.NewToken(), Value: []byte{1}}
		require.NoError(t, driver.PutNote(t.Context(), note, boxes.Token{}))
	}
}
