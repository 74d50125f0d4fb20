package onmysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/external"
	"sluice/external/rows"
	"sluice/protocol/mysql"
)

// A producer visits rows.
type producer func(visit func(rows.Row) error) error

// Load implements external.Engine. Inside a transaction it is one more statement of that.
func (e *Engine) Load(ctx context.Context, job *external.Job, scan *external.Scan, target external.Target) error {
	// A wall clock depends on the zone if its text has an offset.
	if err := e.learnZone(ctx, slices.Concat(scan.Columns(), scan.Picked()), rows.Timestamp, rows.DateTime); err != nil {
		return err
	}
	scan.Options.Zone = e.zone
	if scan.Options.Copy && e.numbered {
		restore, err := e.keepZeros(ctx)
		if err != nil {
			return err
		}
		defer restore()
	}
	status, err := e.Conn.Status()
	if err != nil {
		return err
	}
	// START TRANSACTION would release the session's table locks.
	begin, commit, undo, end := "SET autocommit = 0", "COMMIT AND NO CHAIN NO RELEASE", "ROLLBACK AND NO CHAIN NO RELEASE", "SET autocommit = 1"
	if status&gomysql.SERVER_STATUS_IN_TRANS != 0 || status&gomysql.SERVER_STATUS_AUTOCOMMIT == 0 {
		begin, commit, undo, end = "SAVEPOINT sluice_load", "RELEASE SAVEPOINT sluice_load", "ROLLBACK TO sluice_load", "DO 0"
	}
	if _, err := e.Conn.Exec(begin); err != nil {
		return err
	}
	err = e.insert(ctx, target.In(dialect), scan.Columns(), e.charsetFor(scan.Columns()), func(visit func(rows.Row) error) error { return scan.Each(ctx, job, visit) })
	if err == nil {
		_, err = e.Conn.Exec(commit)
		if _, refused := errors.AsType[*mysql.Error](err); err != nil && !refused {
			return fmt.Errorf("the connection to the backend was lost while the load was being committed; %s has all of its rows or none: %w", target, err)
		}
	}
	if err != nil {
		// After a deadlock there is no savepoint, because the server has rolled everything back.
		undone, failure := e.Conn.Exec(undo)
		if refusal, ok := errors.AsType[*mysql.Error](failure); failure != nil && (!ok || refusal.Code != gomysql.ER_SP_DOES_NOT_EXIST) {
			e.Conn.Close()
		} else if undone.Warnings > 0 {
			err = external.BadData("%s. Rows may remain, because the engine of %s cannot roll back", err.Error(), target)
		}
	}
	_, ended := e.Conn.Exec(end)
	return cmp.Or(err, ended)
}

// keepZeros stops the server from replacing a 0 in an AUTO_INCREMENT column, to which other tables may refer, with the next number.
func (e *Engine) keepZeros(ctx context.Context) (restore func(), err error) {
	saved, err := e.Query(ctx, "SELECT @@sql_mode")
	if err != nil {
		return nil, err
	}
	set := func(mode string) error {
		_, err := e.Conn.Exec("SET sql_mode = " + dialect.Quote(mode))
		return err
	}
	return func() {
		if set(saved[0][0]) != nil {
			e.Conn.Close()
		}
	}, set(strings.TrimPrefix(saved[0][0]+",NO_AUTO_VALUE_ON_ZERO", ","))
}

// charsetFor returns what to call the UTF-8 that goes into columns of the target. If all that take text are in utf8mb3,
// calling it binary spares the server a conversion, which is a sixth of its work. It objects to wider characters either way.
func (e *Engine) charsetFor(columns []rows.Column) string {
	for _, c := range columns {
		if (c.Type.Kind == rows.Text || c.Type.Kind == rows.Other) && !slices.Contains(e.narrow, c.Name) {
			return "utf8mb4"
		}
	}
	return "binary"
}

// insert adds rows to a table. What the server would only warn of is an error.
func (e *Engine) insert(ctx context.Context, table string, columns []rows.Column, charset string, each producer) error {
	return e.killable(ctx, func() error {
		if e.Conn.Capabilities.Has(gomysql.CLIENT_LOCAL_FILES) {
			err := e.loadData(table, columns, charset, each)
			if refusal, ok := errors.AsType[*mysql.Error](err); !ok || !slices.Contains(localFilesOff, refusal.Code) {
				return err
			}
		}
		return e.insertBatches(table, columns, each)
	})
}

// localFilesOff are the errors of MySQL 5.7, MySQL 8 and MariaDB when local_infile is off.
var localFilesOff = []uint16{gomysql.ER_NOT_ALLOWED_COMMAND, 3948, 4166}

// harmlessWarnings say nothing of the rows: that a statement is unsafe for the binary log, or its syntax deprecated.
var harmlessWarnings = []string{"1592", "1287", "1681"}

// check fails unless a statement has stored each of its rows as it was sent.
func (e *Engine) check(done mysql.OK, sent uint64) error {
	if done.Warnings > 0 {
		warnings, err := e.Warnings()
		if err != nil {
			return err
		}
		for _, w := range warnings {
			if !slices.Contains(harmlessWarnings, w[1]) {
				return external.BadData("the backend did not take every value as it is, so nothing was loaded: %s (code %s)", w[2], w[1])
			}
		}
		if len(warnings) < int(done.Warnings) {
			return external.BadData("the backend gave %d warnings that max_error_count hides, so nothing was loaded", int(done.Warnings)-len(warnings))
		}
	}
	if done.Rows != sent {
		return external.BadData("the backend stored %d of %d rows, so nothing was loaded", done.Rows, sent)
	}
	return nil
}
