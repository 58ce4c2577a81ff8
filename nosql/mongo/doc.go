// Package mongo keeps the boxes in MongoDB, on a replica set or a sharded cluster.
//
// Give [Open] to a worker. A handler joins the commit with [Stage] or [Tx], and
// other code posts from its own transaction with [Deposit].
package mongo
