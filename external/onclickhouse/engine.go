// Package onclickhouse has ClickHouse move rows to and from the store by itself.
// Only what it cannot read as Sluice does is streamed to it.
package onclickhouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/credentials"
	"sluice/external"
	"sluice/external/pushdown"
	"sluice/external/rows"
	"sluice/external/table"
	"sluice/protocol/clickhouse"
	"sluice/sqltext"
)

const dialect = sqltext.ClickHouse

// A Link runs statements in a client's session, with the settings and parameters of the client's own.
type Link interface {
	// Run returns the rows of a statement whose columns are strings, and cancels it when ctx
	// ends. data is for an INSERT in the Native format. A refusal is a *clickhouse.Exception.
	Run(ctx context.Context, sql string, data *clickhouse.Strings, progress func(clickhouse.Progress)) ([][]string, error)
	// CountsWrites reports whether progress tells the rows written.
	CountsWrites() bool
}

// An Engine works in a session while its client waits.
type Engine struct {
	Link Link
	// Keys returns the first arguments of an s3() call at a location. They last as long as the statement.
	Keys func(context.Context, credentials.Use) (string, error)
	// Inline means that those arguments are the keys themselves, which are then kept out of users' queries.
	Inline bool
	// Cluster, if set, shares the reading.
	Cluster string
	// StagingMemory is how much of the server's a temporary table may take. A larger one is on disk.
	StagingMemory int64

	temporary []string
}

var _ external.Engine = (*Engine)(nil)

// Query implements external.Engine.
func (e *Engine) Query(ctx context.Context, sql string) ([][]string, error) {
	return e.Link.Run(ctx, sql, nil, func(clickhouse.Progress) {})
}

// value runs a query that gives one.
func (e *Engine) value(ctx context.Context, sql string) (string, error) {
	result, err := e.Query(ctx, sql)
	if err != nil {
		return "", err
	} else if len(result) != 1 {
		return "", external.ErrNoAnswer
	}
	return result[0][0], nil
}

func (e *Engine) count(ctx context.Context, from string) (int64, error) {
	text, err := e.value(ctx, "SELECT toString(count()) FROM "+from)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(text, 10, 64)
}

// Columns implements external.Engine.
func (e *Engine) Columns(ctx context.Context, target external.Target) ([]rows.Column, error) {
	described, err := e.describe(ctx, "TABLE "+target.In(dialect))
	if err != nil {
		return nil, err
	}
	var all, usual []rows.Column
	for _, d := range described {
		switch c := columnOf(d[0], d[1]); d[2] {
		case "", "DEFAULT":
			all, usual = append(all, c), append(usual, c)
		case "EPHEMERAL":
			all = append(all, c)
		}
	}
	return target.Choose(all, usual, func(a, b string) bool { return a == b })
}

// simpleAggregate matches a type whose values are those of another, and need that one's checks.
var simpleAggregate = regexp.MustCompile(`^SimpleAggregateFunction\( ?\w+(?:\([^)]*\))?, (.*?) ?\)$`)

// lineBreak matches where DESCRIBE has broken a type into lines. Other spaces may be part of a name.
var lineBreak = regexp.MustCompile(`\n *`)

// nested matches a Nested column that is not flattened. A temporary table would flatten it.
var nested = regexp.MustCompile(`^Nested(\(.*\))$`)

// describe returns the name, the type and the kind of default of each column.
func (e *Engine) describe(ctx context.Context, what string) ([][]string, error) {
	described, err := e.Query(ctx, "DESCRIBE "+what)
	for i, d := range described {
		// The session's settings may leave out the default, and break a type into lines.
		described[i] = append(d, "")
		described[i][1] = simpleAggregate.ReplaceAllString(lineBreak.ReplaceAllString(d[1], " "), "$1")
		described[i][1] = nested.ReplaceAllString(described[i][1], "Array(Tuple$1)")
	}
	return described, err
}

func columnOf(name, typeName string) rows.Column {
	t, nullable := rows.ClickHouseType(typeName)
	return rows.Column{Name: name, Type: t, NotNull: !nullable && !t.HoldsNull()}
}

// fromText returns a structure of strings, and the expressions that make the columns of those.
func fromText(columns []rows.Column) (names []string, structure, expressions string) {
	casts := make([]string, len(columns))
	for i, c := range columns {
		names = append(names, fmt.Sprint("sluice_", i))
		casts[i] = pushdown.FromCanonical(c, names[i]) + " AS " + dialect.QuoteName(c.Name)
	}
	return names, strings.Join(names, " Nullable(String), ") + " Nullable(String)", strings.Join(casts, ", ")
}

// Matching implements external.Engine. It needs no right beyond reading.
func (e *Engine) Matching(ctx context.Context, of *table.Table, candidates []rows.Row, alias, condition string) (places []int, err error) {
	_, structure, expressions := fromText(of.Keys())
	done := 0
	for chunk := range slices.Chunk(candidates, 1000) { // which stays below max_query_size
		var tuples strings.Builder
		for _, row := range chunk {
			fmt.Fprint(&tuples, ", (", done)
			for _, value := range row {
				if value == nil {
					tuples.WriteString(", NULL")
				} else {
					tuples.WriteString(", " + dialect.Quote(string(value)))
				}
			}
			tuples.WriteString(")")
			done++
		}
		list, err := e.value(ctx, fmt.Sprintf("SELECT arrayStringConcat(arrayMap(n -> toString(n), arraySort(groupArray(sluice_place))), ' ') "+
			"FROM (SELECT sluice_place, %s FROM values('sluice_place UInt32, %s'%s)) AS %s WHERE %s", expressions, structure, &tuples, alias, condition))
		if err != nil {
			return nil, err
		}
		for text := range strings.FieldsSeq(list) {
			place, _ := strconv.Atoi(text)
			places = append(places, place)
		}
	}
	return places, nil
}

// ForOldClient returns the SQL of a read with only the types that a client from before 2022 can take.
func ForOldClient(sql string, columns []rows.Column) string {
	var replaced []string
	for _, c := range columns {
		name := dialect.QuoteName(c.Name)
		within := func(first, last string) string {
			return fmt.Sprintf("%s + throwIf(%[1]s NOT BETWEEN '%s' AND '%s', 'Sluice: this client is too old for a time so far from now')", name, first, last)
		}
		switch t := c.Type; {
		case t.Kind == rows.Bool:
			name = "toUInt8(" + name + ")"
		case t.Kind == rows.Date:
			name = "toDate(" + within("1970-01-02", "2105-12-31") + ")"
		case (t.Kind == rows.DateTime || t.Kind == rows.Timestamp) && t.Scale > 0:
			name = "toString(" + name + ")"
		case t.Kind == rows.DateTime || t.Kind == rows.Timestamp:
			name = "toDateTime(" + within("1970-01-02 00:00:00", "2105-12-31 00:00:00") + ")"
		default:
			continue
		}
		replaced = append(replaced, name+" AS "+dialect.QuoteName(c.Name))
	}
	if replaced == nil {
		return sql
	}
	return "(SELECT * REPLACE (" + strings.Join(replaced, ", ") + ") FROM " + sql + ")"
}

// Zone implements external.Engine.
func (e *Engine) Zone(ctx context.Context) (*time.Location, error) {
	name, err := e.value(ctx, "SELECT timezone()")
	if err != nil {
		return nil, err
	}
	return time.LoadLocation(name)
}

// Staged implements external.Engine.
func (e *Engine) Staged() bool { return len(e.temporary) > 0 }

// Close implements external.Engine.
func (e *Engine) Close(ctx context.Context) error {
	for ; e.Staged(); e.temporary = e.temporary[1:] {
		if _, err := e.Query(ctx, "DROP TEMPORARY TABLE IF EXISTS "+e.temporary[0]); err != nil {
			return err
		}
	}
	return nil
}
