// Package replay is the control topic: its commands and results, the leader that
// obeys them ([Serve]), and the [Client] that asks.
package replay
