package mysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
)

// connector gives connections the manners that package relational relies on.
type connector struct{ driver.Connector }

// clientConn is what go-sql-driver's connections offer to database/sql.
type clientConn interface {
	driver.Conn
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.SessionResetter
	driver.Validator
}

type conn struct{ clientConn }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	plain, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	full, ok := plain.(clientConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("go-sql-driver's %T lacks a method that Reprise needs", plain), plain.Close())
	}
	if err := (conn{full}).prepareSession(ctx); err != nil {
		return nil, errors.Join(err, plain.Close())
	}
	return conn{full}, nil
}

// prepareSession overrules a URL or server under which a lone write would never
// commit, or a read would see a write that may be undone.
func (c conn) prepareSession(ctx context.Context) error {
	// MariaDB before 11.1 has only the second name, and MySQL 8 only the first.
	rows, err := c.QueryContext(ctx, "SHOW SESSION VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')", nil)
	if err != nil {
		return err
	}
	row := make([]driver.Value, 2)
	err = rows.Next(row)
	dirty := strings.Contains(fmt.Sprintf("%s", row[1]), "UNCOMMITTED")
	if err := errors.Join(err, rows.Close()); err != nil {
		return err
	}
	if dirty {
		if err := c.exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
			return err
		}
	}
	return c.exec(ctx, "SET autocommit = 1, completion_type = 'NO_CHAIN'")
}

// BeginTx turns autocommit off instead of starting a transaction. After a deadlock
// has ended a started one, each further statement would commit by itself.
func (c conn) BeginTx(ctx context.Context, _ driver.TxOptions) (driver.Tx, error) {
	if err := c.exec(ctx, "SET autocommit = 0"); err != nil {
		return nil, err
	}
	return transaction{c, ctx}, nil
}

func (c conn) exec(ctx context.Context, statement string) error {
	_, err := c.ExecContext(ctx, statement, nil)
	return err
}

// transaction ends under its context, which the client's own does not: that would wait for ever on a silent server.
type transaction struct {
	conn conn
	ctx  context.Context
}

func (t transaction) Commit() error   { return t.end("COMMIT") }
func (t transaction) Rollback() error { return t.end("ROLLBACK") }

func (t transaction) end(statement string) error {
	err := t.conn.exec(t.ctx, statement)
	if err != nil || t.conn.exec(t.ctx, "SET autocommit = 1") != nil {
		_ = t.conn.Close() // its state is unknown, so the pool must not have it back
	}
	return err
}
