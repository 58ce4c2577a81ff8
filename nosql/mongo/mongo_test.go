package mongo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/boxtest"
	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/testenv/servers"
	"github.com/reprise/reprise/nosql/mongo"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestConformance(t *testing.T) { boxtest.Run(t, harness(mongo.Open)) }

func TestConformanceWithEveryPostInAGroup(t *testing.T) {
	boxtest.Run(t, harness(mongo.OpenAlwaysGrouping))
}

func harness(open boxes.Opener) boxtest.Harness {
	return boxtest.Harness{
		Open:   open,
		NewURL: func(t *testing.T) string { return testenv.Mongo(t) },
	}
}

func privateServer(t testing.TB) *servers.ReplicaSet {
	set, err := servers.StartReplicaSet(t.Context(), 1)
	testenv.Require(t, "MongoDB", err)
	t.Cleanup(set.Close)
	return set
}

// openDriver gives a driver over a database that lacks nothing.
func openDriver(t testing.TB, url string) boxes.Driver {
	driver, err := mongo.Open(t.Context(), boxes.Location{URL: url, Service: "orders"})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, driver.Close()) })
	steps, err := driver.Plan(t.Context())
	require.NoError(t, err)
	for _, step := range steps {
		require.NoError(t, step.Apply(t.Context()))
	}
	return driver
}

func newPost(queue boxes.Queue) boxes.OutboxRow {
	return boxes.OutboxRow{ID: boxes.NewPostID(), Topic: "payments", Record: []byte("record"), Progress: boxes.Progress{Queue: queue}}
}
