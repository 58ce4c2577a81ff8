package relational_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/boxes"
)

// BenchmarkHotPath claims, commits and marks full batches, four at a time.
func BenchmarkHotPath(b *testing.B) {
	for _, database := range sqlDatabases {
		b.Run(database.name, func(b *testing.B) {
			driver := database.site(b).provision()
			var group errgroup.Group
			group.SetLimit(4)
			b.ResetTimer()
			for range b.N {
				group.Go(func() error {
					_, err := handle(b.Context(), driver, boxes.MaxBatch, 1200)
					return err
				})
			}
			require.NoError(b, group.Wait())
			b.ReportMetric(float64(b.N*boxes.MaxBatch)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
