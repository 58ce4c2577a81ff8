// Package guard keeps a panic in a handler's staged write from ending the worker.
package guard

import (
	"fmt"
	"runtime/debug"
)

// Run calls write, and returns its panic as an error.
func Run(write func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a staged write panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	return write()
}
