package boxes

import "sync"

// Unit gathers what one run of a handler wants to commit.
type Unit struct {
	store *Store

	mu     sync.Mutex
	sizes  []int
	work   Work
	err    error
	closed bool
}

// spoil keeps the first error, so that a handler that ignores it cannot commit half of its outcome.
func (u *Unit) spoil(err error) error {
	if u.err == nil {
		u.err = err
	}
	return err
}

// Store is the policy above a driver.
type Store struct{ driver Driver }
