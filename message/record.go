package message

import (
	"strconv"
	"time"
)

// Record is a message as Kafka holds it. A nil Key or Value is null, which differs from empty.
type Record struct {
	Topic   string
	Key     []byte
	Value   []byte
	Headers Headers
}

// Size is an upper bound of the bytes that the record takes in a Kafka batch.
func (r Record) Size() int {
	const recordFraming, headerFraming = 32, 8
	size := recordFraming + len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += headerFraming + len(header.Key) + len(header.Value)
	}
	return size
}

// Position says where a record was read. The time tells apart records of a
// topic that was deleted and re-created.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
	Time      time.Time
}

// String gives "topic:partition:offset:milliseconds", or "" for the zero Position.
func (p Position) String() string {
	if p.Topic == "" {
		return ""
	}
	return p.Topic + ":" + strconv.Itoa(int(p.Partition)) + ":" + strconv.FormatInt(p.Offset, 10) +
		":" + strconv.FormatInt(p.Time.UnixMilli(), 10)
}
