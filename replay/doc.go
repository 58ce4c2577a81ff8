// Package replay is the control topic: its commands and results, the leader's
// [Controller] that obeys them, and the [Client] that operators ask with.
package replay
