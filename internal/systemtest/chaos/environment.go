package chaos

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/internal/testenv/servers"
)

// Environment is the servers of a run. One made of Brokers and StoreURL alone is shared, and only its workers get faults.
type Environment struct {
	Brokers  []string
	StoreURL string

	kafka    *servers.KafkaCluster
	replicas *servers.ReplicaSet
	sql      *servers.Server
}

// Stores lists the stores that a private environment can have.
func Stores() []string { return []string{"mongo", "postgres", "mysql"} }

// EnvironmentConfig is the servers of a private environment.
type EnvironmentConfig struct {
	// Store is one of [Stores].
	Store string
	// Brokers is the size of the Kafka cluster, and Members that of MongoDB's replica set.
	Brokers, Members int
}

// StartEnvironment starts private servers.
func StartEnvironment(ctx context.Context, config EnvironmentConfig) (*Environment, error) {
	env := new(Environment)
	var starting errgroup.Group
	starting.Go(func() error { return env.startKafka(ctx, config.Brokers) })
	starting.Go(func() error { return env.startStore(ctx, config) })
	if err := starting.Wait(); err != nil {
		env.Close()
		return nil, err
	}
	return env, nil
}

func (s *Environment) startKafka(ctx context.Context, brokers int) (err error) {
	s.kafka, err = servers.StartKafkaCluster(ctx, brokers, servers.KafkaConfig{
		JVMFlags: []string{servers.QuickJIT},
		// A killed broker is back sooner if its old session ends soon, and it has little log to recover.
		Properties: map[string]string{
			"broker.session.timeout.ms": "4000", "broker.heartbeat.interval.ms": "500",
			"log.segment.bytes": "8388608", "log.flush.offset.checkpoint.interval.ms": "5000",
		},
	})
	if err == nil {
		s.Brokers = s.kafka.Brokers()
	}
	return err
}

func (s *Environment) startStore(ctx context.Context, config EnvironmentConfig) (err error) {
	const database = "chaos"
	switch config.Store {
	case "mongo":
		if s.replicas, err = servers.StartReplicaSet(ctx, config.Members); err != nil {
			return err
		}
		s.StoreURL = s.replicas.URL(database)
		return s.tuneReplicas(ctx)
	case "postgres":
		postgres, err := servers.StartPostgres(ctx)
		if err == nil {
			s.sql, s.StoreURL = postgres.Server, postgres.URL("postgres")
		}
		return err
	case "mysql":
		mysql, err := servers.StartMySQL(ctx)
		if err != nil {
			return err
		}
		s.sql, s.StoreURL = mysql.Server, mysql.URL(database)
		return sqlState{url: mysql.URL("")}.with(func(db *sql.DB) error {
			_, err := db.ExecContext(ctx, "CREATE DATABASE "+database)
			return err
		})
	default:
		return fmt.Errorf("the store is %q, and must be one of %s", config.Store, strings.Join(Stores(), ", "))
	}
}

// tuneReplicas suits several million rows on members that share a few cores, and leaves their durability alone. A restart undoes it.
func (s *Environment) tuneReplicas(ctx context.Context) error {
	for _, member := range s.replicas.Members {
		client, err := mongo.Connect(options.Client().SetHosts([]string{member.Addr}).SetDirect(true))
		if err != nil {
			return err
		}
		err = servers.Await(ctx, func(ctx context.Context) error {
			admin := client.Database("admin")
			return errors.Join(
				admin.RunCommand(ctx, bson.D{{Key: "setParameter", Value: 1}, {Key: "replWriterThreadCount", Value: 1}}).Err(),
				admin.RunCommand(ctx, bson.D{{Key: "setParameter", Value: 1}, {Key: "wiredTigerEngineRuntimeConfig", Value: "cache_size=2500M"}}).Err(),
				admin.RunCommand(ctx, bson.D{{Key: "profile", Value: 0}, {Key: "slowms", Value: 60_000}}).Err())
		})
		if err := errors.Join(err, client.Disconnect(ctx)); err != nil {
			return fmt.Errorf("tuning %s: %w", member.Addr, err)
		}
	}
	return nil
}

// Close kills the private servers, and deletes their data.
func (s *Environment) Close() {
	if s.kafka != nil {
		s.kafka.Close()
	}
	if s.replicas != nil {
		s.replicas.Close()
	}
	if s.sql != nil {
		s.sql.Close()
	}
}
