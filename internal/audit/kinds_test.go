package audit_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/testenv/servers"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/nosql/mongo"
)

// Each kind of loss is made on Apache Kafka, on default settings, with a database for each service.
// Patience is the minute within which a loss must be reported.
func TestEachKindOfLossIsFoundAndRepairedWithNobodyInvolved(t *testing.T) {
	t.Parallel()
	for kind, destroy := range map[string]func(p *pair){
		"records deleted unread": func(p *pair) { p.Lose(p.orders.Name()) },
		"offsets moved past them": func(p *pair) {
			ends, err := p.Admin().ListEndOffsets(p.t.Context(), p.orders.Name())
			require.NoError(p.t, err)
			require.NoError(p.t, p.Admin().CommitAllOffsets(p.t.Context(), p.Name("depot"), ends.Offsets()))
		},
		"a topic re-created": func(p *pair) {
			_, err := p.Admin().DeleteTopic(p.t.Context(), p.orders.Name())
			require.NoError(p.t, err)
			p.Await("the topic is created again", func() bool {
				_, err := p.Admin().CreateTopic(p.t.Context(), 2, 1, nil, p.orders.Name())
				return err == nil
			})
		},
		"records that the broker dropped": nil,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			brokers := testenv.Kafka(t)
			var broker *servers.Kafka
			if destroy == nil {
				var err error
				broker, err = servers.StartKafka(t.Context(), servers.KafkaConfig{JVMFlags: []string{servers.QuickJIT}})
				testenv.Require(t, "Apache Kafka", err)
				t.Cleanup(broker.Close)
				brokers = broker.Brokers()
			}
			p := pairOn(t, workertest.New(t, brokers, mongo.Open, testenv.Mongo(t)), nil)
			p.depotStore.Opener, p.depotURL = mongo.Open, testenv.Mongo(t)
			shipped := p.Topic("shipped", 1)
			ship := dispatcher.Handle("store", p.orders, func(ctx context.Context, request *dispatcher.Request[[]byte]) error {
				return errors.Join(p.record(ctx, request), request.Post(shipped.New("", request.Body)))
			})
			repair := []string{"AUDIT=repair"}
			p.startDepot(repair, ship)
			all := p.post(20)
			p.AwaitCommitted("depot", p.orders.Name(), 20)
			p.depot.Stop()
			if broker != nil {
				all = append(all, loseUnflushed(p, broker, 30)...)
			} else {
				all = append(all, p.post(30)...)
				destroy(p)
			}
			onTopic := len(p.ReadAll(p.orders.Name()))
			p.startDepot(repair, ship)

			p.AwaitLog("messages were lost")
			p.Consume(shipped.Name(), len(all))
			p.Await("the loss is cleared", func() bool { return p.lost() == 0 })
			assert.Equal(t, all, p.runs(), "each message is handled once")
			for key, bodies := range p.bodies {
				assert.IsIncreasing(t, bodies, key)
			}
			assert.Len(t, p.ReadAll(p.orders.Name()), onTopic, "another reader of the topic sees no duplicate")
			assert.Len(t, p.ReadAll(wire.RedriveTopic(p.Name("depot"))), 30, "just the missing are sent")
			assert.Len(t, p.ReadAll(shipped.Name()), len(all))
		})
	}
}

// loseUnflushed posts n orders, and has the broker lose them as in a power cut: its log files go back to their earlier size.
func loseUnflushed(p *pair, broker *servers.Kafka, n int) []string {
	segments, err := filepath.Glob(filepath.Join(broker.Dir, "data", p.orders.Name()+"-*", "*.log"))
	require.NoError(p.t, err)
	require.Len(p.t, segments, 3)
	sizes := make(map[string]int64)
	for _, segment := range segments {
		info, err := os.Stat(segment)
		require.NoError(p.t, err)
		sizes[segment] = info.Size()
	}
	ids := p.post(n)
	broker.Kill()
	for segment, size := range sizes {
		require.NoError(p.t, os.Truncate(segment, size))
	}
	require.NoError(p.t, broker.Restart(p.t.Context()))
	p.Await("the partitions have leaders", func() bool {
		ends, err := p.Admin().ListEndOffsets(p.t.Context(), p.orders.Name())
		return err == nil && ends.Error() == nil
	})
	return ids
}
