package relational

import (
	"context"
	"errors"

	"github.com/reprise/reprise/boxes"
)

// Stage joins a handler's own writes to its message's commit. Prefer it to [Tx]
// where the handler need not read first: it holds no connection, and shares a
// transaction with other messages.
//
// write runs after the handler has returned, and again whenever that transaction
// is repeated, so it must have no effect but through tx. If it fails or panics,
// nothing of the message commits and the message is charged an attempt, unless
// the cause is an outage or a write conflict.
func Stage(request boxes.Joiner, write func(ctx context.Context, tx Querier) error) error {
	return join(request, func(_ *Driver, own *work) error {
		if write == nil {
			return errors.New("relational.Stage was given a nil function")
		}
		own.stages = append(own.stages, write)
		return nil
	})
}

// Tx returns the transaction in which the handler's message will commit, and
// begins it at the first call. It is rolled back if the handler fails.
//
// Only so many are open at once: Tx waits for its turn until ctx ends. On SQLite
// it holds the database's one write lock, so call it after any slow work.
func Tx(ctx context.Context, request boxes.Joiner) (Querier, error) {
	var tx Querier
	err := join(request, func(d *Driver, own *work) (err error) {
		if own.live == nil {
			if own.live, err = d.begin(ctx); err != nil {
				return err
			}
		}
		tx = own.live.loan
		return nil
	})
	if err != nil {
		return nil, err
	}
	return tx, nil
}

func join(request boxes.Joiner, edit func(*Driver, *work) error) error {
	return boxes.Join(request, func(d *Driver, own *work) (*work, error) {
		if own == nil {
			own = &work{}
		}
		return own, edit(d, own)
	})
}

type stage = func(ctx context.Context, tx Querier) error

// work is a handler's own writes. If it has both kinds, the stages run last in the live transaction.
type work struct {
	live   *liveTx
	stages []stage
}

func (w *work) Live() bool { return w.live != nil }

func (w *work) Abort(ctx context.Context) {
	if w.live != nil {
		w.live.end(ctx)
	}
}
