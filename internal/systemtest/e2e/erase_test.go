package e2e

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/stores"
	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// shop is a service that stores something of each kind for a customer, whose name is the key.
type shop struct {
	*workertest.Rig
	in, out  message.TopicOf[[]byte]
	worker   *workertest.Running
	client   *control.Client
	runs     atomic.Int64
	produced int64
}

// deposits is enough for MongoDB to list unsent posts in a collection apart.
const deposits = 10

// secret is text that only one customer's data of one kind has.
func secret(customer, kind string) string { return "<" + customer + "'s " + kind + ">" }

func openShop(rig *workertest.Rig) *shop {
	s := &shop{Rig: rig, in: rig.Topic("in", 1), out: rig.Topic("out", 1, map[string]string{"max.message.bytes": "2000000"})}
	carts := dispatcher.NewState[[]byte]("cart").WithCodec(message.Bytes{})
	s.worker = rig.Start("shop", dispatcher.HandleState("take", s.in, carts, s.take))
	s.client = replaytest.Client(rig, "shop")
	return s
}

func (s *shop) take(_ context.Context, req *dispatcher.Request[[]byte], cart *[]byte) error {
	s.runs.Add(1)
	customer := string(req.Message.Key)
	switch string(req.Body) {
	case "reject":
		return dispatcher.Reject(errors.New(secret(customer, "error")))
	case "many":
		return req.Post(slices.Repeat([]message.Draft{s.out.New(customer, nil)}, 20)...)
	case "small":
		return req.Post(s.out.New(customer, []byte(secret(customer, "body"))))
	}
	*cart = []byte(secret(customer, "state"))
	// Every part of the large body has the secret, however a driver splits it.
	large := secret(customer, "large body")
	return req.Post(
		s.out.New(customer, []byte(secret(customer, "body"))).WithHeader("note", secret(customer, "header")),
		s.out.New(customer, []byte(strings.Repeat(large, 1_040_000/len(large)))),
		s.out.New(customer, []byte(secret(customer, "timer"))).After(time.Hour),
	)
}

// place returns once the record is handled, and its posts are sent.
func (s *shop) place(id, customer, body string, headers ...string) {
	s.Produce(workertest.Record(s.in.Name(), id, customer, body, headers...))
	s.produced++
	s.AwaitCommitted("shop", s.in.Name(), s.produced)
}

func (s *shop) run(command replay.Command) replay.Result {
	command.Service, command.Reason, command.By = s.Name("shop"), "ticket 7", "sam"
	result, err := s.client.Run(s.T.Context(), command, nil)
	require.NoError(s.T, err)
	return result
}

func TestAfterAnEraseOrAPruneNoRowHasAByteOfWhatItRemoved(t *testing.T) {
	t.Parallel()
	// These mostly wait, so they all run at once; t.Parallel would allow only one for each CPU.
	var running sync.WaitGroup
	for name, store := range testenv.Stores() {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				s := openShop(workertest.New(t, testenv.Kafka(t), stores.Open, store(t)))
				s.checkErase(t)
				s.checkPrune(t)
			})
		})
	}
	running.Wait()
}

func (s *shop) checkErase(t *testing.T) {
	const erased, kept = "ann", "bob"
	for _, customer := range []string{erased, kept} {
		s.place(customer+"-1", customer, "everything")
		s.place(customer+"-2", customer, "reject")
		unsendable := message.Topic[[]byte](s.Name("missing")).New(customer, []byte(secret(customer, "deposit")))
		_, err := s.worker.Store().Deposit(t.Context(), slices.Repeat([]message.Draft{unsendable}, deposits)...)
		require.NoError(t, err)
	}
	kinds := []string{"body", "header", "large body", "timer", "state", "error", "deposit"}
	found := func() map[string][]string {
		rows, found := rawRows(t, s.worker.Worker.Store(), s.StoreURL), make(map[string][]string)
		for _, customer := range []string{erased, kept} {
			for _, kind := range kinds {
				if bytes.Contains(rows, []byte(secret(customer, kind))) {
					found[customer] = append(found[customer], kind)
				}
			}
		}
		return found
	}
	erase := replay.Command{Type: replay.TypeErase, KeyDigest: replay.KeyDigest([]byte(erased)), DryRun: true}
	want := &replay.Removed{
		Posts: 3 + deposits, Timers: 1, Unsent: deposits, States: 1, Entries: 1,
		LeftInKafka: []string{s.in.Name(), s.Name("missing"), s.out.Name(), s.Name("shop.dead"), wire.RedriveTopic(s.Name("shop"))},
	}
	assert.Equal(t, want, s.run(erase).Removed)
	require.Equal(t, map[string][]string{erased: kinds, kept: kinds}, found(), "the search finds it all before")

	erase.DryRun = false
	result := s.run(erase)
	assert.Equal(t, replay.Done, result.State)
	assert.Equal(t, want, result.Removed)
	assert.Equal(t, map[string][]string{kept: kinds}, found())
	assert.Regexp(t, `removed stored data.* type=erase .*by=sam given_reason="ticket 7" posts=13`, s.Log.String())

	s.place(erased+"-1", erased, "everything", wire.HeaderReplay, "again")
	assert.EqualValues(t, 4, s.runs.Load(), "its messages stay duplicates")
	replayed := s.run(replay.Command{Type: replay.TypeReplay, CausationIDs: []string{erased + "-1"}})
	assert.Zero(t, replayed.Resent)
	assert.False(t, replayed.Complete())
	backlog, err := s.worker.Store().Backlog(t.Context())
	require.NoError(t, err)
	assert.Equal(t, [2]int{deposits, 1}, [2]int{backlog.Outstanding, backlog.Timers}, "only the other key's")
}
