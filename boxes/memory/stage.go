package memory

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/boxes"
)

// Stage makes apply part of the handler's commit: it runs once if the commit
// applies, and never otherwise. It runs under the database's lock, so it must be
// quick and must not call the store. A panic refuses the commit, but cannot undo
// what the handler's staged functions have done so far.
func Stage(request boxes.Joiner, apply func()) error {
	return boxes.Join(request, func(_ *service, work *staged) (*staged, error) {
		if work == nil {
			work = &staged{}
		}
		work.pending = append(work.pending, apply)
		return work, nil
	})
}

// staged is a handler's own writes.
type staged struct {
	pending []func()
	refusal error
}

func (*staged) Live() bool            { return false }
func (*staged) Abort(context.Context) {}

// run applies the work at the first call, and repeats that call's result at later ones.
func (w *staged) run() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			w.refusal = fmt.Errorf("%w: a staged function panicked: %v", boxes.ErrRefused, cause)
		}
		w.pending, err = nil, w.refusal
	}()
	for _, apply := range w.pending {
		apply()
	}
	return nil
}
