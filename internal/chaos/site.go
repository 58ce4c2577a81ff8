package chaos

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/internal/testenv/servers"
)

// Site is the servers of a run. One made of Brokers and StoreURL alone is shared, and only its workers are harmed.
type Site struct {
	Brokers  []string
	StoreURL string

	broker   *servers.Kafka
	replicas *servers.ReplicaSet
	postgres *servers.Postgres
}

// StartSite starts a private broker, and a private store: "postgres", or "mongo" with that many members.
func StartSite(ctx context.Context, store string, members int) (*Site, error) {
	if store != "mongo" && store != "postgres" {
		return nil, fmt.Errorf("the store is %q, and must be mongo or postgres", store)
	}
	site := new(Site)
	var starting errgroup.Group
	starting.Go(func() (err error) {
		site.broker, err = servers.StartKafka(ctx, servers.KafkaConfig{
			JVMFlags: []string{"-XX:TieredStopAtLevel=1"},
			// A killed broker is back sooner if its old session ends soon, and it has little log to recover.
			Properties: map[string]string{
				"broker.session.timeout.ms": "4000", "broker.heartbeat.interval.ms": "500",
				"log.segment.bytes": "8388608", "log.flush.offset.checkpoint.interval.ms": "5000",
			},
		})
		return err
	})
	starting.Go(func() (err error) {
		if store == "mongo" {
			site.replicas, err = servers.StartReplicaSet(ctx, members)
		} else {
			site.postgres, err = servers.StartPostgres(ctx)
		}
		return err
	})
	if err := starting.Wait(); err != nil {
		site.Close()
		return nil, err
	}
	site.Brokers = site.broker.Brokers()
	if store == "mongo" {
		site.StoreURL = site.replicas.URL("chaos")
		if err := site.tuneReplicas(ctx); err != nil {
			site.Close()
			return nil, err
		}
	} else {
		site.StoreURL = site.postgres.URL("postgres")
	}
	return site, nil
}

// tuneReplicas suits a million rows on members that share a few cores, and leaves their durability alone. A restart undoes it.
func (s *Site) tuneReplicas(ctx context.Context) error {
	for _, member := range s.replicas.Members {
		client, err := mongo.Connect(options.Client().SetHosts([]string{member.Addr}).SetDirect(true))
		if err != nil {
			return err
		}
		err = servers.Await(ctx, func(ctx context.Context) error {
			admin := client.Database("admin")
			return errors.Join(
				admin.RunCommand(ctx, bson.D{{Key: "setParameter", Value: 1}, {Key: "replWriterThreadCount", Value: 1}}).Err(),
				admin.RunCommand(ctx, bson.D{{Key: "setParameter", Value: 1}, {Key: "wiredTigerEngineRuntimeConfig", Value: "cache_size=2G"}}).Err(),
				admin.RunCommand(ctx, bson.D{{Key: "profile", Value: 0}, {Key: "slowms", Value: 60_000}}).Err())
		})
		if err := errors.Join(err, client.Disconnect(ctx)); err != nil {
			return fmt.Errorf("tuning %s: %w", member.Addr, err)
		}
	}
	return nil
}

// Close kills the private servers, and deletes their data.
func (s *Site) Close() {
	if s.broker != nil {
		s.broker.Close()
	}
	if s.replicas != nil {
		s.replicas.Close()
	}
	if s.postgres != nil {
		s.postgres.Close()
	}
}
