package mongo

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
)

const (
	// cleanUpTimeout bounds what is done after the caller's context may have ended.
	cleanUpTimeout = time.Second
	// abandonedAfter is how long one of the driver's own transactions may sit idle in another's way.
	abandonedAfter = 5 * time.Second
)

// read runs query in a transaction, for the sake of the commit: that returns only once
// a majority has all that the query saw, and so fails on a primary that was deposed.
// A majority read would instead miss newer writes, there and just after an election.
func read[T any](ctx context.Context, d *driver, query func(context.Context) (T, error)) (result T, err error) {
	err = d.transact(ctx, func(ctx context.Context) (err error) {
		result, err = query(ctx)
		return err
	})
	if err != nil {
		return *new(T), err
	}
	return result, nil
}

// transact runs body in a transaction, and again a few times if the server asks for that.
// The library's WithTransaction would go on for two minutes, and commits with no deadline.
func (d *driver) transact(ctx context.Context, body func(context.Context) error) error {
	err := retry(ctx, labelTransient, func() error {
		session, err := begin(d.db.Client())
		if err != nil {
			return err
		}
		defer end(ctx, session)
		return finish(ctx, session, body)
	})
	if hasCode(err, codeWriteConflict) {
		return errors.Join(err, d.abortAbandoned(ctx))
	}
	return err
}

func begin(client *mongo.Client) (*mongo.Session, error) {
	session, err := client.StartSession()
	if err != nil {
		return nil, err
	}
	return session, session.StartTransaction(options.Transaction().SetReadConcern(readconcern.Snapshot()))
}

// finish runs body in the session's transaction, and commits that.
func finish(ctx context.Context, session *mongo.Session, body func(context.Context) error) error {
	if err := body(mongo.NewSessionContext(ctx, session)); err != nil {
		return err
	}
	return retry(ctx, labelUnknownCommit, func() error { return session.CommitTransaction(ctx) })
}

// end aborts the session's transaction if it is open, even after ctx has ended, since it holds locks.
func end(ctx context.Context, session *mongo.Session) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	session.EndSession(ctx)
}

// retry calls try until its error lacks label, for a fraction of a second at most. Longer waits are the Store's.
func retry(ctx context.Context, label string, try func() error) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 2 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: time.Second}
	var last error
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		if last = try(); hasLabel(last, label) && !unreachable(last) {
			return struct{}{}, last
		}
		return struct{}{}, nil
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(8))
	return last
}

// abortAbandoned ends the transactions that a dead or frozen worker of this service
// left open. The server would keep their locks for over a minute, long past the
// worker's lease. A user needs no privilege to see and end its own sessions, and
// ending a live one only makes its owner try again.
func (d *driver) abortAbandoned(ctx context.Context) error {
	admin := d.db.Client().Database("admin")
	cursor, err := admin.Aggregate(ctx, bson.A{
		bson.M{"$currentOp": bson.M{"idleSessions": true, "localOps": true}},
		bson.M{"$match": bson.M{
			"active":                         false,
			"clientMetadata.driver.name":     bson.Regex{Pattern: regexp.QuoteMeta(d.signature)},
			"transaction.timeInactiveMicros": bson.M{"$gt": abandonedAfter.Microseconds()},
		}},
		bson.M{"$replaceWith": bson.M{"id": "$lsid.id"}},
	})
	var sessions []bson.Raw
	if err == nil {
		err = cursor.All(ctx, &sessions)
	}
	// An empty list would end every session of the user.
	if err == nil && len(sessions) > 0 {
		err = admin.RunCommand(ctx, bson.D{{Key: "killSessions", Value: sessions}}).Err()
	}
	if err != nil {
		return fmt.Errorf("abort abandoned transactions: %w", err)
	}
	return nil
}
