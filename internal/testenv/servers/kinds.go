package servers

import "context"

// Kind is a server that a whole test run shares.
type Kind struct {
	// Name is what withservers calls it.
	Name string
	// Variable is the environment variable that says where it is.
	Variable string
	// Install fetches what Start needs, ahead of time. It is nil for a server
	// that is found and not fetched.
	Install func(context.Context) (dir string, err error)
	// Start runs it as a native process.
	Start func(context.Context) (Running, error)
}

// Running is a shared server that has started.
type Running struct {
	// Location is the value for its Kind's variable.
	Location string
	Close    func()
}

// MissingVariable is the environment variable in which withservers tells tests
// why there is no such server.
func (k Kind) MissingVariable() string { return k.Variable + "_MISSING" }

// Kinds returns every shared server.
func Kinds() []Kind {
	return []Kind{SharedKafka, SharedMongo, SharedPostgres, SharedMySQL, SharedDynamo, SharedFirestore, SharedSpanner}
}

// The shared servers. No test crashes them, so the SQL servers skip their flushes.
var (
	SharedKafka = Kind{
		Name: "kafka", Variable: "TEST_KAFKA_BROKERS", Install: KafkaClasspath,
		Start: shared(func(ctx context.Context) (*Kafka, error) {
			return StartKafka(ctx, KafkaConfig{JVMFlags: []string{QuickJIT}})
		}, func(k *Kafka) string { return k.Addr }),
	}
	SharedMongo = Kind{
		Name: "mongo", Variable: "TEST_MONGO_URL", Install: installMongo,
		Start: shared(func(ctx context.Context) (*ReplicaSet, error) {
			return StartReplicaSet(ctx, 1)
		}, func(r *ReplicaSet) string { return r.URL("") }),
	}
	SharedPostgres = Kind{
		Name: "postgres", Variable: "TEST_POSTGRES_URL", Install: installPostgres,
		Start: shared(func(ctx context.Context) (*Postgres, error) {
			return StartPostgres(ctx, "fsync=off")
		}, func(p *Postgres) string { return p.URL("postgres") }),
	}
	SharedMySQL = Kind{
		Name: "mysql", Variable: "TEST_MYSQL_URL", Install: installMySQL,
		Start: shared(func(ctx context.Context) (*MySQL, error) {
			return StartMySQL(ctx, "--innodb-flush-method=nosync")
		}, func(m *MySQL) string { return m.URL("") }),
	}
	SharedDynamo = Kind{
		Name: "dynamo", Variable: "TEST_DYNAMO_ENDPOINT", Install: installMoto,
		Start: shared(StartDynamo, func(s *Server) string { return "http://" + s.Addr }),
	}
	SharedFirestore = Kind{
		Name: "firestore", Variable: "TEST_FIRESTORE_HOST",
		Start: shared(StartFirestore, func(s *Server) string { return s.Addr }),
	}
	SharedSpanner = Kind{
		Name: "spanner", Variable: "TEST_SPANNER_HOST",
		Start: shared(StartSpanner, func(s *Server) string { return s.Addr }),
	}
)

func shared[S interface{ Close() }](start func(context.Context) (S, error), locate func(S) string) func(context.Context) (Running, error) {
	return func(ctx context.Context) (Running, error) {
		server, err := start(ctx)
		if err != nil {
			return Running{}, err
		}
		return Running{Location: locate(server), Close: server.Close}, nil
	}
}
