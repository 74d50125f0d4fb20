package bridge

import (
	"errors"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/clickhouse"
	"sluice/sqltext"
)

// Plain returns the statement of a text that is already ClickHouse SQL.
func Plain(sql string) *Statement { return &Statement{SQL: sql, Limit: noLimit} }

// Prepare translates a statement whose parameters have no values yet. NULL stands for each, or 0 where it cannot.
func (s *Session) Prepare(text string) (_ *Statement, err error) {
	defer catch(&err)
	var values []sqltext.Literal
	r, counts := newReader(text, s.mode, s.clientCharset), false
	for n := r.token(); n.kind != sqltext.End && !n.is(";"); n = r.token() {
		if n.is("?") && counts {
			values = append(values, sqltext.Literal{Kind: sqltext.IntegerLiteral, Text: "0"})
		} else if n.is("?") {
			values = append(values, sqltext.Literal{})
		}
		counts = n.is("LIMIT", "OFFSET") || counts && (n.is("?", ",") || n.kind == sqltext.Number)
	}
	st, err := s.Translate(text, values)
	if err != nil && len(values) > 0 { // such as a format that has to be a string: its execution will tell
		return &Statement{Marks: len(values)}, nil
	}
	return st, err
}

// WithoutRows returns a query that gives only the columns of this one.
func (s *Statement) WithoutRows() *Statement {
	empty := *s
	empty.SQL = "SELECT * FROM (" + s.SQL + "\n) LIMIT 0"
	return &empty
}

// MayDependOnValues reports whether a query that failed with stand-ins for its parameters could run with real ones.
func MayDependOnValues(err error) bool {
	x, ok := errors.AsType[*clickhouse.Exception](err)
	return !ok || !slices.Contains([]uint16{gomysql.ER_NO_SUCH_TABLE, gomysql.ER_BAD_DB_ERROR, gomysql.ER_BAD_FIELD_ERROR, gomysql.ER_PARSE_ERROR}, mysqlCodes[x.Code])
}
