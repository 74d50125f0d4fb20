package bridge

import (
	"errors"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/clickhouse"
	"sluice/protocol/mysql"
	"sluice/sqltext"
)

// Plain returns the statement of a text that is already ClickHouse SQL.
func Plain(sql string) *Statement { return &Statement{SQL: sql, Limit: noLimit} }

// StandIns are the values to try in turn for parameters, to find out a query's columns. NULL suits nearly every place.
var StandIns = []sqltext.Literal{{}, {Kind: sqltext.IntegerLiteral, Text: "1"}, {Kind: sqltext.TextLiteral, Text: "1"}}

// Prepare translates a statement whose parameters have no values yet. Even with an error, it tells their number.
func (s *Session) Prepare(text string, standIn sqltext.Literal) (*Statement, error) {
	values, err := s.standIns(text, standIn)
	if err != nil {
		return &Statement{}, err
	}
	st, err := s.Translate(text, values)
	if err != nil { // it may be the stand-in's fault, as where a format has to be a string
		return &Statement{Marks: len(values)}, err
	}
	return st, nil
}

// standIns returns a value for each question mark. LIMIT and OFFSET take only a number.
func (s *Session) standIns(text string, standIn sqltext.Literal) (values []sqltext.Literal, err error) {
	defer catch(&err)
	r, counts := newReader(text, s.mode, s.clientCharset), false
	for n := r.token(); n.kind != sqltext.End && !n.is(";"); n = r.token() {
		if n.is("?") && counts {
			values = append(values, sqltext.Literal{Kind: sqltext.IntegerLiteral, Text: "0"})
		} else if n.is("?") {
			values = append(values, standIn)
		}
		counts = n.is("LIMIT", "OFFSET") || counts && (n.is("?", ",") || n.kind == sqltext.Number)
	}
	return values, nil
}

// WithoutRows returns a query that gives only the columns of this one.
func (s *Statement) WithoutRows() *Statement {
	empty := *s
	empty.Rehearsal = true
	for _, query := range []*string{&empty.SQL, &empty.Otherwise} {
		if *query != "" {
			*query = "SELECT * FROM (" + *query + "\n) LIMIT 0"
		}
	}
	return &empty
}

// Instead returns what to send after an error that came before any result, or nil. A query that names
// no such column, or one that it does not group by, is not valid on MySQL, and so is taken for ClickHouse's.
func (s *Statement) Instead(err error) *Statement {
	x, refused := errors.AsType[*clickhouse.Exception](err)
	if !refused || s.Otherwise == "" || mysqlCodes[x.Code] != gomysql.ER_BAD_FIELD_ERROR && mysqlCodes[x.Code] != gomysql.ER_WRONG_FIELD_WITH_GROUP {
		return nil
	}
	other := *s
	other.SQL, other.Otherwise = s.Otherwise, ""
	return &other
}

// MayDependOnValues reports whether a query that failed with stand-ins for its parameters could run with real ones.
func MayDependOnValues(err error) bool {
	if x, ok := errors.AsType[*clickhouse.Exception](err); ok {
		err = ErrorOf(x)
	}
	e, ok := errors.AsType[*mysql.Error](err)
	return !ok || !slices.Contains([]uint16{gomysql.ER_NO_SUCH_TABLE, gomysql.ER_BAD_DB_ERROR, gomysql.ER_BAD_FIELD_ERROR, gomysql.ER_PARSE_ERROR}, e.Code)
}
