package workertest

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/orderflow"
	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
)

// Topic creates one of the rig's topics, and returns it as a topic of bytes.
func (r *Rig) Topic(short string, partitions int, configs ...map[string]string) message.TopicOf[[]byte] {
	r.T.Helper()
	testenv.CreateTopic(r.T, r.Brokers, r.Name(short), partitions, configs...)
	return message.Topic[[]byte](r.Name(short))
}

// Flow creates the topics of an order flow. Its services are order, payment and shipping.
func (r *Rig) Flow() orderflow.Flow {
	r.T.Helper()
	flow := orderflow.New(r.Prefix)
	for _, topic := range flow.Topics() {
		testenv.CreateTopic(r.T, r.Brokers, topic, 2)
	}
	return flow
}

// Record is a record with an id, and with headers given as names and values in turn.
func Record(topic, id, key, value string, headers ...string) *kgo.Record {
	record := &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
	for pair := range slices.Chunk(append([]string{message.HeaderID, id}, headers...), 2) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return record
}

// Produce writes records, partitioned by key.
func (r *Rig) Produce(records ...*kgo.Record) {
	r.T.Helper()
	testenv.Produce(r.T, r.Brokers, records...)
}

// Consume waits for the first n messages of a topic.
func (r *Rig) Consume(topic string, n int) []message.Message {
	r.T.Helper()
	return r.read(testenv.Consume(r.T, r.Brokers, topic, n))
}

// ReadAll returns the messages that a topic holds now.
func (r *Rig) ReadAll(topic string) []message.Message {
	r.T.Helper()
	return r.read(testenv.ReadAll(r.T, r.Brokers, topic))
}

func (r *Rig) read(records []*kgo.Record) []message.Message {
	messages := make([]message.Message, len(records))
	for i, record := range records {
		messages[i], _ = wire.Reader{}.Read(kafka.Detach(record)) // dead letters are often unreadable
	}
	return messages
}

// DeadLetters waits for a service's first n dead letters.
func (r *Rig) DeadLetters(service string, n int) []wire.DeadLetter {
	r.T.Helper()
	letters := make([]wire.DeadLetter, n)
	for i, fetched := range testenv.Consume(r.T, r.Brokers, r.Name(service)+".dead", n)[:n] {
		record, _ := kafka.Detach(fetched)
		var ok bool
		letters[i], ok = wire.ReadDeadLetter(record)
		require.True(r.T, ok, "the record is no dead letter")
	}
	return letters
}

// Admin returns a client that is closed when the test ends.
func (r *Rig) Admin() *kadm.Client {
	r.T.Helper()
	client, err := kafka.Cluster{Brokers: r.Brokers, ClientID: "test"}.Client()
	require.NoError(r.T, err)
	r.T.Cleanup(client.Close)
	return kadm.NewClient(client)
}

// Lose deletes every record of a topic.
func (r *Rig) Lose(topic string) {
	r.T.Helper()
	require.NoError(r.T, orderflow.Lose(r.T.Context(), r.Admin(), topic))
}

// AwaitCommitted waits until a service's offsets on a topic add up to n.
func (r *Rig) AwaitCommitted(service, topic string, n int64) {
	r.T.Helper()
	admin := r.Admin()
	r.Await("the offsets are committed", func() bool { return r.Committed(admin, service, topic) == n })
}

// Committed adds up a service's offsets on a topic.
func (r *Rig) Committed(admin *kadm.Client, service, topic string) (sum int64) {
	r.T.Helper()
	var (
		offsets kadm.OffsetResponses
		err     error
	)
	r.Await("the group has a coordinator", func() bool { // a new cluster has none until it has made its offsets topic
		offsets, err = admin.FetchOffsets(r.T.Context(), r.Name(service))
		return !kerr.IsRetriable(err)
	})
	if !errors.Is(err, kerr.GroupIDNotFound) {
		require.NoError(r.T, err)
	}
	for _, offset := range offsets[topic] {
		sum += max(offset.At, 0)
	}
	return sum
}

// Command writes text to the control topic.
func (r *Rig) Command(text string) {
	r.T.Helper()
	r.Produce(&kgo.Record{Topic: r.ControlTopic(), Value: []byte(text)})
}

// Results returns what the results topic holds now.
func (r *Rig) Results() (results []replay.Result) {
	r.T.Helper()
	for _, msg := range r.ReadAll(protocol.ResultsTopic(r.ControlTopic())) {
		var result replay.Result
		require.NoError(r.T, json.Unmarshal(msg.Body, &result))
		results = append(results, result)
	}
	return results
}

// FinalResults waits for the first n results that are not reports of progress.
func (r *Rig) FinalResults(n int) (finals []replay.Result) {
	r.T.Helper()
	r.Await("the commands are answered", func() bool {
		finals = slices.DeleteFunc(r.Results(), func(result replay.Result) bool { return result.State == replay.Running })
		return len(finals) >= n
	})
	return finals
}
