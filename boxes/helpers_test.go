package boxes_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/memory"
	"github.com/reprise/reprise/internal/faults"
	"github.com/reprise/reprise/message"
)

const ttl = boxes.DefaultLeaseTTL

var out = message.Topic[[]byte]("out")

// process is one worker's store, with faults of its own.
type process struct {
	*boxes.Store
	t      *testing.T
	faults *faults.Injector
	broker *broker
}

func start(t *testing.T, database *memory.Database, tune ...func(*boxes.Options)) *process {
	p := &process{t: t, faults: &faults.Injector{Opener: database.Open}, broker: &broker{}}
	options := boxes.Options{Service: "shop", Producer: p.broker, Logger: slog.New(slog.DiscardHandler)}
	for _, tune := range tune {
		tune(&options)
	}
	var err error
	p.Store, err = boxes.Open(t.Context(), p.faults.Open, memory.URL, options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	_, err = p.Lease(t.Context())
	require.NoError(t, err)
	return p
}

// arrival is the copy of message id at an offset.
func arrival(id string, offset int64) boxes.Arrival {
	return boxes.Arrival{Handler: "handler", Message: &message.Message{ID: id, Position: message.Position{Topic: "in", Offset: offset}}}
}

func (p *process) claim(a boxes.Arrival) *boxes.Claim {
	p.t.Helper()
	claim, _, err := p.Claim(p.t.Context(), a)
	require.NoError(p.t, err)
	require.NotNil(p.t, claim, "the message is a duplicate")
	return claim
}

func (p *process) seen(a boxes.Arrival) *boxes.Entry {
	p.t.Helper()
	_, entry, err := p.Claim(p.t.Context(), a)
	require.NoError(p.t, err)
	require.NotNil(p.t, entry, "the message is no duplicate")
	return entry
}

func (p *process) begin(claim *boxes.Claim, drafts ...message.Draft) *boxes.Unit {
	p.t.Helper()
	unit, err := claim.Begin(p.t.Context(), false)
	require.NoError(p.t, err)
	require.NoError(p.t, unit.Post(drafts...))
	return unit
}

// commit handles a message up to its commit, and returns its posts unsent.
func (p *process) commit(a boxes.Arrival, drafts ...message.Draft) []boxes.Post {
	p.t.Helper()
	claim := p.claim(a)
	posts, err := claim.Commit(p.begin(claim, drafts...))
	require.NoError(p.t, err)
	return posts
}

func (p *process) deliver(posts []boxes.Post) {
	p.t.Helper()
	receipt, err := p.Send(p.t.Context(), posts)
	require.NoError(p.t, err)
	require.NoError(p.t, p.Mark(p.t.Context(), receipt))
}

func (p *process) replay(id string, replay boxes.Replay) boxes.Report {
	p.t.Helper()
	report, err := p.ReplayEntry(p.t.Context(), p.seen(arrival(id, 999)), replay)
	require.NoError(p.t, err)
	return report
}

func replayID(id string) boxes.Replay { return boxes.Replay{Replay: message.Replay{ID: id}} }

func (p *process) read(listing boxes.Listing) (posts []boxes.Post) {
	p.t.Helper()
	for page, err := range p.Read(p.t.Context(), listing) {
		require.NoError(p.t, err)
		posts = append(posts, page.Posts...)
	}
	return posts
}

func (p *process) queued(queue boxes.Queue) []boxes.Post {
	return p.read(p.Queued(p.t.Context(), queue, boxes.Always()))
}

func (p *process) history() []boxes.Post { return p.read(p.History(p.t.Context(), boxes.Always())) }

func bodies(posts []boxes.Post) (texts []string) {
	for _, post := range posts {
		texts = append(texts, string(post.Record.Value))
	}
	return texts
}

// broker acknowledges every record that answer has no error for.
type broker struct {
	answer    func(message.Record) error
	compacted func(topic string) (bool, error)

	mu   sync.Mutex
	sent []message.Record
}

func (b *broker) Produce(_ context.Context, records []message.Record) []error {
	b.mu.Lock()
	defer b.mu.Unlock()
	results := make([]error, len(records))
	for i, record := range records {
		if b.answer != nil {
			results[i] = b.answer(record)
		}
		if results[i] == nil {
			b.sent = append(b.sent, record)
		}
	}
	return results
}

func (b *broker) Compacted(_ context.Context, topic string) (bool, error) {
	if b.compacted == nil {
		return false, nil
	}
	return b.compacted(topic)
}

// log gives each record's body, with the id of its replay after an @.
func (b *broker) log() (lines []string) {
	for _, record := range b.sent {
		line := string(record.Value)
		if replay := record.Headers.Get(message.HeaderReplay); replay != "" {
			line += "@" + replay
		}
		lines = append(lines, line)
	}
	return lines
}

func post(key, body string) message.Draft { return out.New(key, []byte(body)) }
