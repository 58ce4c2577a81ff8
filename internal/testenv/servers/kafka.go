package servers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaVersion is the release of Apache Kafka that tests run on.
const KafkaVersion = "4.4.0"

// kafkaPOM takes the name of one of Kafka's artifacts.
const kafkaPOM = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>reprise</groupId><artifactId>test-broker</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>%s</artifactId><version>` + KafkaVersion + `</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
`

// KafkaConfig adjusts a broker. The zero value is a plain-text broker.
type KafkaConfig struct {
	// Listeners adds listeners, each on a free port: name to security
	// protocol, such as "SECURE": "SASL_SSL".
	Listeners map[string]string
	// Properties add to and override server.properties.
	Properties map[string]string
	// FormatArgs go to the storage tool's format command, such as --add-scram.
	FormatArgs []string
	// JVMFlags follow, and so override, the default of a 768 MB heap.
	JVMFlags []string
}

// Kafka is an Apache Kafka broker that is also a controller. Addr is its
// plain-text listener.
type Kafka struct {
	*Server
	// Listeners has the address of each of KafkaConfig.Listeners.
	Listeners map[string]string
}

// Brokers returns the seed list for a plain-text client.
func (k *Kafka) Brokers() []string { return []string{k.Addr} }

// KafkaClasspath installs Kafka's jars, the Java client among them, and
// returns the value for java's -cp flag.
func KafkaClasspath(ctx context.Context) (string, error) {
	return MavenClasspath(ctx, "kafka", "kafka_2.13")
}

// MavenClasspath is [KafkaClasspath] for any of Kafka's artifacts, which it caches under name.
func MavenClasspath(ctx context.Context, name, artifact string) (string, error) {
	dir, err := Install(ctx, name+"-"+KafkaVersion, func(dir string) error {
		pom := filepath.Join(dir, "pom.xml")
		if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(pom, fmt.Appendf(nil, kafkaPOM, artifact), 0o644)); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", pom,
			"dependency:copy-dependencies", "-DoutputDirectory=libs"))
	})
	return filepath.Join(dir, "libs", "*"), err
}

// StartKafka starts a broker and waits until it serves clients.
func StartKafka(ctx context.Context, config KafkaConfig) (*Kafka, error) {
	cluster, err := StartKafkaCluster(ctx, 1, config)
	if err != nil {
		return nil, err
	}
	return cluster.Members[0], nil
}

// startBroker starts the broker that has a place among controllers. It serves clients once most of them run.
func startBroker(ctx context.Context, config KafkaConfig, controllers []string, place int) (*Kafka, error) {
	java, err := findJava()
	if err != nil {
		return nil, err
	}
	classpath, err := KafkaClasspath(ctx)
	if err != nil {
		return nil, err
	}
	server, err := newServer("kafka", syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	kafka := &Kafka{Server: server, Listeners: map[string]string{}}
	properties := filepath.Join(server.Dir, "server.properties")
	if err := kafka.configure(properties, config, controllers, place); err != nil {
		server.Close()
		return nil, fmt.Errorf("configure kafka: %w", err)
	}

	jvm := []string{
		java, "-cp", classpath, "-Xmx768m", "-XX:+UseSerialGC", "-Djava.io.tmpdir=" + server.Dir,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true",
	}
	format := slices.Concat(jvm, []string{
		QuickJIT, "kafka.tools.StorageTool", "format", "--cluster-id", "cmVwcmlzZS10ZXN0LWVudg", "--config", properties,
	}, config.FormatArgs)
	server.argv = slices.Concat(jvm, config.JVMFlags, []string{"kafka.Kafka", properties})
	server.ready = func(ctx context.Context) error { return PingKafka(ctx, server.Addr) }
	if err := server.launch(ctx, format); err != nil {
		return nil, err
	}
	return kafka, nil
}

// configure gives each listener a port, and writes the broker's properties to path.
func (k *Kafka) configure(path string, config KafkaConfig, controllers []string, place int) (err error) {
	listeners := "PLAINTEXT://" + k.Addr
	protocols := "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
	for name, protocol := range config.Listeners {
		if k.Listeners[name], err = FreeAddr(); err != nil {
			return err
		}
		listeners += "," + name + "://" + k.Listeners[name]
		protocols += "," + name + ":" + protocol
	}

	var voters []string
	for i, controller := range controllers {
		voters = append(voters, fmt.Sprintf("%d@%s", nodeID(i), controller))
	}
	replicas := strconv.Itoa(min(len(controllers), 3))
	properties := KafkaProperties()
	maps.Copy(properties, map[string]string{
		"node.id":                          strconv.Itoa(int(nodeID(place))),
		"default.replication.factor":       replicas,
		"offsets.topic.replication.factor": replicas,
		"min.insync.replicas":              strconv.Itoa(min(len(controllers)/2+1, 2)),
		"log.dirs":                         filepath.Join(k.Dir, "data"),
		"controller.quorum.voters":         strings.Join(voters, ","),
		"listeners":                        listeners + ",CONTROLLER://" + controllers[place],
		"advertised.listeners":             listeners,
		"listener.security.protocol.map":   protocols,
	})
	maps.Copy(properties, config.Properties)

	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	var file strings.Builder
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		fmt.Fprintf(&file, "%s=%s\n", name, escape.Replace(properties[name]))
	}
	return os.WriteFile(path, []byte(file.String()), 0o600)
}

// KafkaProperties returns a test broker's settings, apart from its addresses
// and paths.
func KafkaProperties() map[string]string {
	return map[string]string{
		"node.id":                    "1",
		"process.roles":              "broker,controller",
		"controller.listener.names":  "CONTROLLER",
		"inter.broker.listener.name": "PLAINTEXT",

		// As in production: code that forgets to create a topic must fail.
		"auto.create.topics.enable": "false",

		"group.initial.rebalance.delay.ms": "0",
		"group.min.session.timeout.ms":     "1000",

		"offsets.topic.num.partitions":                     "2",
		"offsets.topic.replication.factor":                 "1",
		"transaction.state.log.num.partitions":             "2",
		"transaction.state.log.replication.factor":         "1",
		"transaction.state.log.min.isr":                    "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",

		"log.cleaner.dedupe.buffer.size": "16777216",
		"log.segment.delete.delay.ms":    "1000",
	}
}

// PingKafka succeeds once the broker at addr is ready to lead partitions.
func PingKafka(ctx context.Context, addr string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err == nil && len(metadata.Brokers) == 0 {
		return errors.New("the broker is still fenced")
	}
	return err
}
