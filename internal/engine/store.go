// Package engine assembles one service's inbox and outbox: all the policy above a [boxes.Driver].
// Each part is a package below this one.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/inbox"
	"github.com/reprise/reprise/internal/engine/kv"
	"github.com/reprise/reprise/internal/engine/lease"
	"github.com/reprise/reprise/internal/engine/outbox"
	"github.com/reprise/reprise/internal/engine/outputs"
	"github.com/reprise/reprise/internal/engine/provision"
	"github.com/reprise/reprise/internal/engine/resend"
	"github.com/reprise/reprise/internal/engine/sender"
	"github.com/reprise/reprise/internal/engine/state"
	"github.com/reprise/reprise/internal/engine/storage"
	"github.com/reprise/reprise/internal/topicname"
)

// closeTimeout is what a worker's default grace leaves for closing the store.
const closeTimeout = time.Second

// Options configure a [Store]. Only Service is required.
type Options struct {
	// Service is the source of every post. It must be the one that the driver was opened for.
	Service string
	// Producer sends posts. A store without one can do everything but send.
	Producer sender.Producer
	// Wake tells the sweeper, wherever it runs, that these posts are due or about
	// to be. It must not block. Without it they wait for the sweeper's timer.
	Wake func(ids []boxes.PostID)
	// LeaseTTL is how long a silent worker keeps its claims. The default is [lease.DefaultLeaseTTL].
	LeaseTTL time.Duration
	// Retention is how long an inbox entry is kept. Posts are kept twice as long
	// after their last send. The default, 0, keeps everything.
	Retention time.Duration
	// MaxPostBytes bounds a post's key, body and headers. The default is [outbox.DefaultMaxPostBytes].
	MaxPostBytes int
	// WakeAhead is how soon a timer must be due for Wake to be told of it. The sweeper must find later ones by itself.
	WakeAhead time.Duration
	// Now is the clock of posts and timers. The default is the system's.
	Now func() time.Time
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// Store is the parts, joined. Its methods wait out an outage of the store. Those that take a context
// give up when it ends; those that must learn how a write ended give up only at [Store.Close].
type Store struct {
	*inbox.Inbox
	*outbox.Outbox
	*outputs.Recorder
	*sender.Sender
	*resend.Resender
	*lease.Holder
	*provision.Schema
	*state.Locker
	kv.Client

	storage *storage.Client
	closing sync.Once
}

// Open connects to the store at url, creates what is wholly absent there, and checks its format.
func Open(ctx context.Context, open boxes.Opener, url string, options Options) (*Store, error) {
	if err := topicname.Check(options.Service); err != nil {
		return nil, fmt.Errorf("a service is named like a topic: %w", err)
	}
	driver, err := open(ctx, boxes.Location{URL: url, Service: options.Service})
	if err != nil {
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	store := New(driver, options)
	if err := store.Prepare(ctx); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

// New wraps an open driver, and makes no call to it. Most callers want [Open].
func New(driver boxes.Driver, options Options) *Store {
	if options.Now == nil {
		options.Now = time.Now
	}
	s := new(Store)
	client := storage.New(driver, options.Service, cmp.Or(options.Logger, slog.Default()), func() bool { return s.Leased() })
	s.storage, s.Client, s.Schema = client, client, provision.New(client)
	ttl := cmp.Or(options.LeaseTTL, lease.DefaultLeaseTTL)
	s.Holder = lease.New(client, ttl, s.StartProbe)
	s.Outbox = outbox.New(client, outbox.Config{
		Wake: options.Wake, Retention: options.Retention, MaxPostBytes: cmp.Or(options.MaxPostBytes, outbox.DefaultMaxPostBytes),
		WakeAhead: options.WakeAhead, Now: options.Now, CheckWorkers: s.CheckWorkers, KeyIndexed: s.KeyIndexed,
	})
	s.Locker = state.New(client, s.Holder, s.Schema)
	s.Inbox = inbox.New(client, s.Holder, s.Schema, s.Outbox, options.Retention)
	s.Recorder = outputs.New(client, outputs.LateAfter(ttl), options.Now)
	s.Sender = sender.New(options.Producer, s.Outbox, s.Recorder, client.Log)
	s.Resender = resend.New(resend.Config{
		Service: options.Service, Inbox: s.Inbox, Outbox: s.Outbox, Sender: s.Sender, Schema: s.Schema,
		Producer: options.Producer, Retention: options.Retention,
	})
	return s
}

// Public is the store as applications see it.
func (s *Store) Public() *boxes.Store { return &boxes.Store{Depositor: s} }

// Of is the inverse of [Store.Public].
func Of(store *boxes.Store) *Store { return store.Depositor.(*Store) }

// Service is the name that scopes this store's rows.
func (s *Store) Service() string { return s.storage.Service }

// Driver is what the store was opened with.
func (s *Store) Driver() boxes.Driver { return s.storage.Driver }

// Transient is [storage.Client.Transient].
func (s *Store) Transient(err error) bool { return s.storage.Transient(err) }

// HungCommits is [storage.Client.HungCommits].
func (s *Store) HungCommits() int { return s.storage.HungCommits() }

// Expire deletes what has outlived its retention, where the store does not do so itself.
func (s *Store) Expire(ctx context.Context) error {
	expirer, ok := boxes.As[boxes.Expirer](s.Driver())
	for ok {
		deleted, err := storage.Call(ctx, s.storage, "deleting expired rows", expirer.Expire)
		if err != nil || deleted == 0 {
			return err
		}
	}
	return nil
}

// Close gives up the lease and closes the driver. Other workers may then take over
// the claims that are left, so close a store once its handlers have returned, or
// when the process is about to exit.
//
// It returns within a second, and leaves behind whatever has not ended by then, such
// as a staged write that ignores its context. A lease that it cannot give up just expires.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.storage.Stop()
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		closed := make(chan error, 1)
		go func() { closed <- s.close(ctx) }()
		select {
		case err = <-closed:
		case <-ctx.Done():
			s.storage.Log.Warn("the store did not close in time; other workers may have to wait for this one's lease to expire")
		}
	})
	return err
}

func (s *Store) close(ctx context.Context) error {
	flushing, cancel := context.WithTimeout(ctx, closeTimeout/4)
	defer cancel()
	s.storage.Drain(flushing)
	s.GiveUpLease()
	s.WaitForProbe()
	return s.Driver().Close()
}
