package boxes

import (
	"context"
	"errors"
	"fmt"
)

// Work is a handler's own writes, in a form that only its driver knows.
type Work interface {
	// Live reports whether the work holds an open transaction. Live work commits
	// alone, and is lost if that fails. Other work is staged: it joins group commits,
	// and may be offered to the store many times.
	Live() bool
	// Abort lets go of whatever the work holds. It does nothing after a commit.
	Abort(ctx context.Context)
}

// Joiner is a handler's request, as a driver's package takes it.
type Joiner interface{ Unit() *Unit }

// Join is for drivers' packages. It hands edit the driver, and the work that the
// handler has so far (the zero W at first), and keeps the work that edit returns.
// If the driver does not admit that work, the handler's run can no longer commit.
func Join[D Driver, W Work](request Joiner, edit func(driver D, work W) (W, error)) error {
	unit := request.Unit()
	unit.mu.Lock()
	defer unit.mu.Unlock()
	if unit.closed {
		return errClosed
	}
	driver, err := DriverOf[D](unit.store)
	if err != nil {
		return unit.spoil(err)
	}
	work, _ := unit.work.(W)
	if work, err = edit(driver, work); err != nil {
		return unit.spoil(err)
	}
	unit.work = work
	return unit.spoil(driver.Admit(unit.sizes, work))
}

// DriverOf returns the store's driver, for the functions of that driver's package.
func DriverOf[D Driver](store *Store) (D, error) {
	driver, ok := store.driver.(D)
	if !ok {
		return driver, fmt.Errorf("this needs a %T store, and the worker has a %T: check REPRISE_STORE_URL", driver, store.driver)
	}
	return driver, nil
}

var errClosed = errors.New("the handler has returned: its request can take no more posts or writes")
