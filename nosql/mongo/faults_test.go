package mongo_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine"
	"github.com/reprise/reprise/internal/engine/inbox"
	"github.com/reprise/reprise/internal/engine/storage"
	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/nosql/mongo"
)

const (
	unauthorized  = 13
	writeConflict = 112
)

// site is a store on a server that the test may break.
type site struct {
	*testing.T
	url   string
	store *engine.Store
	db    *mongodb.Database
}

// TestFaults has a server of its own, since a fail point holds for all of a server's clients.
func TestFaults(t *testing.T) {
	t.Parallel()
	set := privateServer(t)
	for name, test := range map[string]func(site){
		"a write conflict and then an unknown result commit once":    conflictThenUnknownResult,
		"a lost live transaction is no refusal":                      lostLiveTransaction,
		"a missing permission is no refusal":                         missingPermission,
		"a handler's own faults are refusals":                        ownFaults,
		"a hidden write conflict is still retried":                   hiddenConflict,
		"a transaction's context ends with the run":                  leakedContext,
		"a user who may create nothing starts":                       noRightToCreate,
		"a dead worker's open transaction is aborted":                abandonedTransaction,
		"a write of one document ends an abandoned transaction":      oneDocumentBehindAbandoned,
		"a session that cannot be killed stops no other transaction": unkillableSession,
		"an index that is building does not track yet":               buildingIndex,
		"an index that is building is still planned":                 buildingKeyIndex,
		"a commit that the library repeats waits for the journal":    commitRepeatedByTheLibrary,
		"a cancelled commit leaves no transaction open":              cancelledCommit,
		"one document is written without a transaction":              oneDocument,
		"a server that refuses bulkWrite gets other commands":        bulkWriteRefused,
		"the server deletes expired rows":                            expiredRows,
		"an idle sweep reads no settled post":                        idleSweep,
	} {
		t.Run(name, func(t *testing.T) {
			url := set.URL(testenv.Name("faults"))
			store := openStore(t, url)
			test(site{t, url, store, database(t, store)})
		})
	}
	t.Run("an outage is transient", func(t *testing.T) {
		store := openStore(t, set.URL("outage"))
		set.Kill()
		// The first call may still have a connection to lose; the second finds no server.
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			err := inserting("order")(ctx, database(t, store))
			cancel()
			require.True(t, store.Transient(fmt.Errorf("saving: %w", err)), err)
		}
	})
}

func (s site) admin(command ...bson.E) {
	s.Helper()
	require.NoError(s, s.db.Client().Database("admin").RunCommand(context.Background(), bson.D(command)).Err())
}

// failPoint sets a fail point until the test ends.
func (s site) failPoint(name string, mode, data bson.M) (off func()) {
	point := bson.E{Key: "configureFailPoint", Value: name}
	s.admin(point, bson.E{Key: "mode", Value: mode}, bson.E{Key: "data", Value: data})
	off = func() { s.admin(point, bson.E{Key: "mode", Value: "off"}) }
	s.Cleanup(off)
	return off
}

// failOrders fails the next inserts into the handlers' collection.
func (s site) failOrders(times, code int) {
	s.failPoint("failCommand", bson.M{"times": times},
		bson.M{"failCommands": bson.A{"insert"}, "namespace": s.db.Name() + ".orders", "errorCode": code})
}

// handle runs a handler once for a new message, and commits that with one post.
func (s site) handle(handler func(boxes.Joiner) error) error {
	request := inbox.ClaimRequest{Handler: "place-order", Message: &message.Message{ID: boxes.NewToken().String()}}
	claim, _, err := s.store.Claim(s.Context(), request)
	require.NoError(s, err)
	unit, err := claim.Begin(s.Context(), false)
	require.NoError(s, err)
	defer unit.End()
	require.NoError(s, unit.Post(message.Draft{Topic: "payments"}))
	if err := handler(unit); err != nil {
		return err
	}
	_, err = claim.Commit(unit)
	return err
}

func (s site) staged(do write) error {
	return s.handle(func(request boxes.Joiner) error { return mongo.Stage(request, do) })
}

func (s site) live(do write) error {
	return s.handle(func(request boxes.Joiner) error { return inTx(s.Context(), request, do) })
}

func (s site) count(collection string) int {
	n, err := s.db.Collection(collection).CountDocuments(s.Context(), bson.M{})
	require.NoError(s, err)
	return int(n)
}

func (s site) committed(want int) {
	s.Helper()
	assert.Equal(s, want, s.count("orders"), "own writes")
	assert.Equal(s, want, s.count("reprise_outbox"), "posts")
}

func ignoring(do write) write {
	return func(ctx context.Context, db *mongodb.Database) error {
		_ = do(ctx, db)
		return nil
	}
}

func conflictThenUnknownResult(s site) {
	// The commit takes effect and says that it timed out, more often than the library retries.
	hideResult := func() {
		s.failPoint("failCommand", bson.M{"times": 4},
			bson.M{"failCommands": bson.A{"commitTransaction"}, "writeConcernError": bson.M{"code": 64, "errmsg": "timed out"}})
	}
	runs := 0
	s.failOrders(1, writeConflict)
	require.NoError(s, s.staged(func(ctx context.Context, db *mongodb.Database) error {
		if runs++; runs == 2 {
			hideResult()
		}
		return inserting(fmt.Sprint(runs))(ctx, db)
	}))
	require.Equal(s, 2, runs)
	s.committed(1)

	hideResult()
	require.NoError(s, s.db.RunCommand(s.Context(), bson.D{{Key: "profile", Value: 2}}).Err())
	require.NoError(s, s.live(inserting("live")))
	waits := s.db.Collection("system.profile").FindOne(s.Context(), bson.M{"op": "remove", "ndeleted": 0})
	require.NoError(s, waits.Err(), "a repeated commit is followed by a write that waits for the journal")
	s.committed(2)
}

func lostLiveTransaction(s site) {
	s.failOrders(2, writeConflict)
	require.True(s, s.store.Transient(s.live(inserting("a"))))
	require.ErrorIs(s, s.live(ignoring(inserting("a"))), storage.ErrWorkLost)

	require.ErrorIs(s, s.live(func(ctx context.Context, db *mongodb.Database) error {
		require.NoError(s, inserting("a")(ctx, db))
		s.admin(bson.E{Key: "killSessions", Value: bson.A{mongodb.SessionFromContext(ctx).ID()}})
		return nil
	}), storage.ErrWorkLost)
	s.committed(0)
}

func missingPermission(s site) {
	s.failOrders(4, unauthorized)
	assert.True(s, s.store.Transient(s.live(inserting("a"))))
	assert.ErrorIs(s, s.live(ignoring(inserting("a"))), storage.ErrWorkLost)
	require.NoError(s, s.staged(inserting("a")))
	s.committed(1)
}

func ownFaults(s site) {
	require.NoError(s, s.staged(inserting("taken")))
	goingOn := func(ctx context.Context, db *mongodb.Database) error {
		_ = inserting("taken")(ctx, db)
		return inserting("free")(ctx, db)
	}
	aborting := func(ctx context.Context, _ *mongodb.Database) error {
		return mongodb.SessionFromContext(ctx).AbortTransaction(ctx)
	}
	for _, fault := range []struct {
		err  error
		want string
	}{
		{s.staged(inserting("taken")), "duplicate key"},
		{s.staged(ignoring(inserting("taken"))), "duplicate key"},
		{s.staged(goingOn), "duplicate key"},
		{s.staged(aborting), "ended the transaction"},
		{s.staged(func(context.Context, *mongodb.Database) error { panic("out of stock") }), "out of stock"},
		{s.staged(func(context.Context, *mongodb.Database) error { return errors.New("declined") }), "declined"},
		{s.staged(func(ctx context.Context, _ *mongodb.Database) error { return inserting("a")(ctx, s.db) }), "database that it is given"},
		{s.live(ignoring(inserting("taken"))), "duplicate key"},
		{s.staged(func(context.Context, *mongodb.Database) error { return (*mongodb.CommandError)(nil) }), "nil *mongo.CommandError"},
		{s.staged(func(context.Context, *mongodb.Database) error { runtime.Goexit(); return nil }), "runtime.Goexit"},
		{s.live(aborting), "ended the transaction"},
	} {
		assert.ErrorIs(s, fault.err, boxes.ErrRefused)
		assert.ErrorContains(s, fault.err, fault.want)
	}
	duplicate := s.live(inserting("taken"))
	assert.True(s, mongodb.IsDuplicateKeyError(duplicate), duplicate)
	assert.False(s, s.store.Transient(duplicate))
	assert.False(s, s.store.Transient(s.live(goingOn)), "what follows an ignored failure would fail at every run")
	s.committed(1)
}

func hiddenConflict(s site) {
	s.failOrders(2, writeConflict)
	require.NoError(s, s.staged(func(ctx context.Context, db *mongodb.Database) error {
		if inserting("a")(ctx, db) != nil {
			return errors.New("could not save")
		}
		return nil
	}))
	s.committed(1)
}

func leakedContext(s site) {
	var late func() error
	require.NoError(s, s.live(func(ctx context.Context, db *mongodb.Database) error {
		late = func() error { return inserting("late")(ctx, db) }
		return inserting("a")(ctx, db)
	}))
	require.Error(s, late())
	s.committed(1)
}

func noRightToCreate(s site) {
	s.failPoint("failCommand", bson.M{"times": 100}, bson.M{"failCommands": bson.A{"create", "createIndexes"}, "errorCode": unauthorized})
	s.store = openStore(s, s.url)
	require.NoError(s, s.live(inserting("a")))

	require.NoError(s, s.db.Collection("reprise_inbox").Drop(s.Context()))
	_, err := engine.Open(s.Context(), mongo.Open, s.url, engine.Options{Service: "orders"})
	require.ErrorContains(s, err, "collection reprise_inbox")
}

func abandonedTransaction(s site) {
	// The server's own limit must not be what ends it.
	s.admin(bson.E{Key: "setParameter", Value: 1}, bson.E{Key: "transactionLifetimeLimitSeconds", Value: 3600})
	claimed := boxes.InboxRow{Token: boxes.NewToken()}
	change := replacing(claimed.Token)
	dead, successor := openDriver(s, s.url), openDriver(s, s.url)
	_, err := dead.Claim(s.Context(), []boxes.InboxRow{claimed})
	require.NoError(s, err)

	// A handler's transaction may idle for as long, and must survive.
	require.NoError(s, s.live(func(ctx context.Context, db *mongodb.Database) error {
		require.NoError(s, inserting("a")(ctx, db))
		require.NoError(s, mongo.Abandon(s.Context(), dead, change))
		require.Error(s, commit(s.Context(), successor, []boxes.Change{change}))
		require.EventuallyWithT(s, func(c *assert.CollectT) {
			assert.NoError(c, commit(s.Context(), successor, []boxes.Change{change}))
		}, 45*time.Second, 100*time.Millisecond)
		return nil
	}))
	assert.Equal(s, 1, s.count("orders"))
}

// Such a write is in no transaction, so it waits for a lock where others would fail at once.
func oneDocumentBehindAbandoned(s site) {
	s.admin(bson.E{Key: "setParameter", Value: 1}, bson.E{Key: "transactionLifetimeLimitSeconds", Value: 3600})
	change := replacing(boxes.Token{})
	require.NoError(s, mongo.Abandon(s.Context(), connect(s, s.url), change))
	ctx, cancel := context.WithTimeout(s.Context(), 45*time.Second)
	defer cancel()
	require.NoError(s, commit(ctx, connect(s, s.url), []boxes.Change{{Entries: change.Entries}}))
}

// A router fails killSessions for as long as any member of any shard is down.
func unkillableSession(s site) {
	const hostUnreachable = 6
	driver := connect(s, s.url)
	off := s.failPoint("failCommand", bson.M{"times": 1000}, bson.M{"failCommands": bson.A{"killSessions"}, "errorCode": hostUnreachable})
	claimed := boxes.InboxRow{Token: boxes.NewToken()}
	change := replacing(claimed.Token)
	_, err := driver.Claim(s.Context(), []boxes.InboxRow{claimed})
	require.NoError(s, err)
	require.NoError(s, mongo.Lose(s.Context(), driver, change))

	require.NoError(s, commit(s.Context(), driver, []boxes.Change{{Posts: []boxes.OutboxRow{newPost(boxes.Due)}}}))
	off()
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		assert.NoError(c, commit(s.Context(), driver, []boxes.Change{change}))
	}, 45*time.Second, 100*time.Millisecond)
}

func buildingIndex(s site) {
	require.NoError(s, s.staged(inserting("a")))
	indexes := s.db.Collection("reprise_outbox").Indexes()
	require.NoError(s, indexes.DropOne(s.Context(), "causation"))
	steps, err := s.store.Plan(s.Context())
	require.NoError(s, err)

	finish := s.failPoint("hangAfterStartingIndexBuildUnlocked", bson.M{"skip": 0}, bson.M{})
	built := make(chan error, 1)
	go func() { built <- steps[0].Apply(s.Context()) }()
	observer := engine.New(connect(s, s.url), engine.Options{Service: "orders"})
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		tracking, err := observer.Tracking(s.Context())
		assert.NoError(c, err)
		assert.Contains(c, tracking.Lacks, "still building")
	}, time.Minute, 20*time.Millisecond)

	finish()
	require.NoError(s, <-built)
	tracking, err := observer.Tracking(s.Context())
	require.NoError(s, err)
	require.True(s, tracking.Outbox)
}

func buildingKeyIndex(s site) {
	require.NoError(s, s.staged(inserting("a")))
	indexes := s.db.Collection("reprise_inbox").Indexes()
	require.NoError(s, indexes.DropOne(s.Context(), "key"))
	plan := func() []boxes.Step {
		steps, err := s.store.Plan(s.Context())
		require.NoError(s, err)
		return steps
	}
	step, built := plan()[0], make(chan error, 1)
	finish := s.failPoint("hangAfterStartingIndexBuildUnlocked", bson.M{"skip": 0}, bson.M{})
	go func() { built <- step.Apply(s.Context()) }()
	require.Eventually(s, func() bool {
		listed, _ := indexes.ListSpecifications(s.Context())
		return len(listed) == 3
	}, time.Minute, 20*time.Millisecond)
	require.Len(s, plan(), 1)

	finish()
	require.NoError(s, <-built)
	require.Empty(s, plan())
}

func commitRepeatedByTheLibrary(s site) {
	driver := connect(s, s.url)
	require.NoError(s, s.db.RunCommand(s.Context(), bson.D{{Key: "profile", Value: 2}}).Err())
	s.failPoint("failCommand", bson.M{"times": 1}, bson.M{"failCommands": bson.A{"commitTransaction"}, "closeConnection": true})
	require.NoError(s, commit(s.Context(), driver, withoutClaims(1)))
	require.NoError(s, s.db.Collection("system.profile").FindOne(s.Context(), bson.M{"op": "remove", "ndeleted": 0}).Err())
}

func cancelledCommit(s site) {
	driver, err := mongo.Open(s.Context(), boxes.Location{URL: s.url, Service: "orders"})
	require.NoError(s, err)
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	changes := withoutClaims(1)
	require.NoError(s, mongo.Stage(joiner{driver, &changes[0]}, func(context.Context, *mongodb.Database) error {
		cancel()
		return nil
	}))
	require.ErrorIs(s, commit(ctx, driver, changes), context.Canceled)
	require.NoError(s, driver.Close())

	changes[0].Work = nil
	require.NoError(s, commit(s.Context(), connect(s, s.url), changes))
}

func oneDocument(s site) {
	driver, ctx, group := connect(s, s.url), s.Context(), withoutClaims(40)
	require.NoError(s, commit(ctx, driver, group))
	s.failPoint("failCommand", bson.M{"times": 100}, bson.M{"failCommands": bson.A{"commitTransaction"}, "errorCode": unauthorized})

	entry, state := group[0].Entries[0], group[0].States[0]
	entry.Expect, entry.Token, state.Expect, state.Token = entry.Token, boxes.NewToken(), state.Token, boxes.NewToken()
	for _, change := range []boxes.Change{
		{Entries: []boxes.EntryWrite{entry}},
		{States: []boxes.StateWrite{state}},
		{Posts: []boxes.OutboxRow{newPost(boxes.Due)}},
	} {
		require.NoError(s, commit(ctx, driver, []boxes.Change{change}))
		require.ErrorIs(s, commit(ctx, driver, []boxes.Change{change}), boxes.ErrConflict)
	}
	require.NoError(s, driver.Update(ctx, []boxes.Update{{ID: group[0].Posts[0].ID, Progress: boxes.Progress{Version: 1}}}))
}

func bulkWriteRefused(s site) {
	const commandNotSupported = 115
	s.failPoint("failCommand", bson.M{"times": 1000}, bson.M{"failCommands": bson.A{"bulkWrite"}, "errorCode": commandNotSupported})
	require.NoError(s, s.staged(inserting("a")))
	require.NoError(s, s.live(inserting("b")))
	s.committed(2)
}

func expiredRows(s site) {
	s.admin(bson.E{Key: "setParameter", Value: 1}, bson.E{Key: "ttlMonitorSleepSecs", Value: 1})
	driver, ctx, past := openDriver(s, s.url), s.Context(), time.Now().Add(-time.Hour)
	_, err := driver.Claim(ctx, []boxes.InboxRow{{Key: boxes.EntryKey{Message: boxes.Digest{1}}, Expires: past}, {}})
	require.NoError(s, err)
	posts := []boxes.OutboxRow{newPost(boxes.Sending), newPost(boxes.Sending)}
	require.NoError(s, commit(ctx, driver, []boxes.Change{{Posts: posts}}))
	require.NoError(s, driver.Update(ctx, []boxes.Update{{ID: posts[0].ID, Progress: boxes.Progress{Version: 1, Expires: past}}}))

	require.Eventually(s, func() bool {
		return s.count("reprise_inbox") == 1 && s.count("reprise_outbox") == 1
	}, 2*time.Minute, 100*time.Millisecond)
}

func idleSweep(s site) {
	driver, ctx := openDriver(s, s.url), s.Context()
	_, changes, marks := workload(1, boxes.MaxBatch, time.Time{})
	for i := range changes[0] {
		changes[0][i].Entries = nil
	}
	require.NoError(s, commit(ctx, driver, changes[0]))
	require.NoError(s, driver.Update(ctx, marks[0]))
	require.Zero(s, s.count("reprise_sending"))
	require.NoError(s, commit(ctx, driver, []boxes.Change{{Posts: []boxes.OutboxRow{newPost(boxes.Due)}}}))

	require.NoError(s, s.db.RunCommand(ctx, bson.D{{Key: "profile", Value: 2}}).Err())
	for _, queue := range []boxes.Queue{boxes.Sending, boxes.Due, boxes.Parked} {
		_, err := driver.Queued(ctx, queue, boxes.AllIDs(), boxes.MaxBatch)
		require.NoError(s, err)
	}
	cursor, err := s.db.Collection("system.profile").Find(ctx, bson.M{"op": "query"})
	require.NoError(s, err)
	var queries []struct {
		Keys int `bson:"keysExamined"`
		Docs int `bson:"docsExamined"`
	}
	require.NoError(s, cursor.All(ctx, &queries))
	require.GreaterOrEqual(s, len(queries), 3)
	for _, query := range queries {
		assert.LessOrEqual(s, max(query.Keys, query.Docs), 2)
	}
}
