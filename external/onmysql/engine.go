// Package onmysql streams rows between MySQL and the store, which MySQL cannot reach by itself.
package onmysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/external"
	"sluice/external/rows"
	"sluice/external/table"
	"sluice/protocol/mysql"
	"sluice/sqltext"
)

const (
	dialect = sqltext.MySQL
	// everyRow overrides the session's sql_select_limit.
	everyRow = "18446744073709551615"
)

// An Engine works on a session's connection while its client waits.
type Engine struct {
	Conn *mysql.Conn
	// Kill ends the connection's running statement, by way of another connection.
	Kill    func(context.Context) error
	RowSize int

	temporary []string
	zone      *time.Location
	// narrow are the columns in utf8mb3 of the target that Columns has described.
	narrow []string
	// numbered says that it has an AUTO_INCREMENT column.
	numbered bool
}

var _ external.Engine = (*Engine)(nil)

// Query implements external.Engine. Its text is UTF-8 and all there, whatever the session has set.
func (e *Engine) Query(ctx context.Context, sql string) (result [][]string, err error) {
	err = e.plainly(ctx, func() error {
		result, err = e.query(sql)
		return err
	})
	return result, err
}

func (e *Engine) query(sql string) ([][]string, error) {
	result, err := e.Conn.Query(sql, e.RowSize)
	if _, refused := errors.AsType[*mysql.Error](err); err != nil && !refused {
		e.Conn.Close() // it is somewhere inside a reply
	}
	return result, err
}

// plainly runs do with the settings that would alter a result out of the way, and ends its statement if ctx ends.
func (e *Engine) plainly(ctx context.Context, do func() error) error {
	saved, err := e.query("SELECT CAST(IFNULL(@@character_set_results, 'NULL') AS BINARY), CAST(@@sql_select_limit AS BINARY) LIMIT 1")
	if err != nil {
		return err
	}
	set := func(charset, limit string) error {
		if saved[0][0] == "utf8mb4" && saved[0][1] == everyRow {
			return nil
		}
		_, err := e.Conn.Exec("SET character_set_results = " + charset + ", sql_select_limit = " + limit)
		return err
	}
	if err := set("utf8mb4", everyRow); err != nil {
		return err
	}
	return cmp.Or(e.killable(ctx, do), set(saved[0][0], saved[0][1]))
}

// killable runs do, and has the server stop its statement if ctx ends first.
func (e *Engine) killable(ctx context.Context, do func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	killed := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(killed)
		if e.Kill(context.WithoutCancel(ctx)) != nil {
			e.Conn.Close()
		}
	})
	err := do()
	if stop() {
		return err
	}
	<-killed
	_, _ = e.Conn.Exec("DO 0") // takes a kill that came too late for its statement
	return context.Cause(ctx)
}

// Warnings returns those of the last statement, each as level, code and message.
func (e *Engine) Warnings() ([][]string, error) { return e.query("SHOW WARNINGS LIMIT 1024") }

// Columns implements external.Engine.
func (e *Engine) Columns(ctx context.Context, target external.Target) ([]rows.Column, error) {
	described, err := e.Query(ctx, "SHOW FULL COLUMNS FROM "+target.In(dialect))
	if err != nil {
		return nil, err
	}
	var all, usual []rows.Column
	for _, d := range described {
		name, columnType, collation, nullable, extra := d[0], d[1], d[2], d[3], strings.ToUpper(d[6])
		if strings.HasPrefix(collation, "utf8mb3_") || strings.HasPrefix(collation, "utf8_") {
			e.narrow = append(e.narrow, name)
		}
		if strings.Contains(extra, "VIRTUAL") || strings.Contains(extra, "STORED") || strings.Contains(extra, "PERSISTENT") {
			continue
		}
		numbered := strings.Contains(extra, "AUTO_INCREMENT")
		e.numbered = e.numbered || numbered
		c := rows.Column{Name: name, Type: rows.MySQLType(columnType), NotNull: nullable == "NO" && !numbered}
		if all = append(all, c); !strings.Contains(extra, "INVISIBLE") {
			usual = append(usual, c)
		}
	}
	return target.Choose(all, usual, strings.EqualFold)
}

// Matching implements external.Engine. The rows go into a table like the one that the query will see, so that they compare alike.
func (e *Engine) Matching(ctx context.Context, of *table.Table, candidates []rows.Row, alias, condition string) ([]int, error) {
	place := rows.Column{Name: external.TemporaryName(), Type: rows.Type{Kind: rows.Int, Bits: 32}}
	name, err := e.stage(ctx, of.Database, append(slices.Clone(of.Keys()), place), func(visit func(rows.Row) error) (err error) {
		for i := 0; i < len(candidates) && err == nil; i++ {
			err = visit(append(slices.Clone(candidates[i]), strconv.AppendInt(nil, int64(i), 10)))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	found, err := e.Query(ctx, fmt.Sprintf("SELECT %s FROM %s AS %s WHERE %s\nORDER BY 1", place.Name, name, alias, condition))
	places := make([]int, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		places[i], err = strconv.Atoi(found[i][0])
	}
	return places, err
}

// Direct implements external.Engine.
func (*Engine) Direct(context.Context, *external.Scan) (string, bool, error) { return "", false, nil }

// Stage implements external.Engine.
func (e *Engine) Stage(ctx context.Context, job *external.Job, scan *external.Scan) (string, error) {
	return e.stage(ctx, scan.Sources[0].Table.Database, scan.Columns(), func(visit func(rows.Row) error) error { return scan.Each(ctx, job, visit) })
}

func (e *Engine) stage(ctx context.Context, database string, columns []rows.Column, each producer) (string, error) {
	if err := e.learnZone(ctx, columns, rows.Timestamp); err != nil {
		return "", err
	}
	// Text compares as it would in a table of that database, if that can hold all of it.
	collation, err := e.Query(ctx, "SELECT DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA WHERE DEFAULT_CHARACTER_SET_NAME = 'utf8mb4' AND "+
		"CAST(SCHEMA_NAME AS BINARY) = CAST("+dialect.Quote(database)+" AS BINARY)")
	if err != nil {
		return "", err
	}
	options := "CHARACTER SET utf8mb4"
	if len(collation) > 0 {
		options += " COLLATE " + collation[0][0]
	}
	definitions := make([]string, len(columns))
	for i, c := range columns {
		definitions[i] = dialect.QuoteName(c.Name) + " " + c.Type.MySQL()
	}
	name := external.Target{Database: database, Name: external.TemporaryName()}.In(dialect)
	if _, err := e.Conn.Exec(fmt.Sprintf("CREATE TEMPORARY TABLE %s (%s) %s", name, strings.Join(definitions, ", "), options)); err != nil {
		return "", fmt.Errorf("a query reads an external table through a temporary one, which takes CREATE TEMPORARY TABLES on %s and a transaction that is not READ ONLY: %s", database, err.Error())
	}
	e.temporary = append(e.temporary, name)
	return name, e.insert(ctx, name, columns, "utf8mb4", each)
}

// Staged implements external.Engine.
func (e *Engine) Staged() bool { return len(e.temporary) > 0 }

// Close implements external.Engine. If the tables will not go, the connection does: they hold rows that no policy has filtered.
func (e *Engine) Close(context.Context) error {
	if !e.Staged() {
		return nil
	}
	_, err := e.Conn.Exec("DROP TEMPORARY TABLE " + strings.Join(e.temporary, ", "))
	if e.temporary = nil; err != nil {
		e.Conn.Close()
	}
	return err
}
