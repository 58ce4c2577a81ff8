package kafka

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/reprise/reprise/message"
)

// Detach copies a fetched record into one allocation of its own. As fetched it points into
// its whole batch, so that one waiting record would keep a megabyte of others alive.
func Detach(fetched *kgo.Record) (message.Record, message.Position) {
	size := len(fetched.Key) + len(fetched.Value)
	for _, header := range fetched.Headers {
		size += len(header.Value)
	}
	buffer := make([]byte, 0, size)
	keep := func(data []byte) []byte {
		if data == nil {
			return nil
		}
		start := len(buffer)
		buffer = append(buffer, data...)
		return buffer[start:len(buffer):len(buffer)]
	}
	record := message.Record{Topic: fetched.Topic, Key: keep(fetched.Key), Value: keep(fetched.Value)}
	record.Headers = make(message.Headers, len(fetched.Headers))
	for i, header := range fetched.Headers {
		record.Headers[i] = message.Header{Key: strings.Clone(header.Key), Value: keep(header.Value)}
	}
	return record, message.Position{Topic: fetched.Topic, Partition: fetched.Partition, Offset: fetched.Offset, Time: fetched.Timestamp}
}

func outgoing(record message.Record) *kgo.Record {
	headers := make([]kgo.RecordHeader, len(record.Headers))
	for i, header := range record.Headers {
		headers[i] = kgo.RecordHeader(header)
	}
	return &kgo.Record{Topic: record.Topic, Key: record.Key, Value: record.Value, Headers: headers}
}
