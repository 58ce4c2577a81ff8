// Package relational is the driver for SQL databases, over database/sql.
//
// Programs open it through a dialect's package: postgres, mysql or sqlite.
// Handlers join their own writes to a message's commit with [Stage] or [Tx], and
// other code posts within its own transaction with [Deposit]. To add a database,
// implement [Dialect] and call [Open].
package relational
