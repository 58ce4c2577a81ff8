// Package dispatcher runs handlers: once for each message, inside their middleware,
// with what they post committed together with the record that they ran.
//
// Declare a handler with [Handle], and give it to worker.Main. Test it with the
// dispatchertest package.
package dispatcher
