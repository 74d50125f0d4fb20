package rewrite

import (
	"slices"
	"strconv"

	"sluice/sqltext"
)

// AsksDiagnostics reports whether a MySQL text starts with SHOW WARNINGS or one of its kin.
func AsksDiagnostics(text string, mode sqltext.Mode) bool {
	lexer := sqltext.NewLexer(text, mode)
	if !lexer.Accept("SHOW") {
		return false
	}
	lexer.Accept("COUNT", "(", "*", ")")
	return lexer.Next().IsAny("WARNINGS", "ERRORS")
}

// Diagnostics returns the answer to such a statement from rows of level, code and message.
func Diagnostics(text string, mode sqltext.Mode, rows [][]string) string {
	t, label := tokenize(text, mode), "@@session.warning_count"
	if t.has("ERRORS") {
		rows, label = slices.DeleteFunc(slices.Clone(rows), func(row []string) bool { return row[0] != "Error" }), "@@session.error_count"
	}
	if t.has("COUNT") {
		return selectRows(mode.Dialect, []string{label}, [][]string{{strconv.Itoa(len(rows))}}, 0)
	}
	limit := " LIMIT " + noLimit
	if at := t.find(0, "LIMIT"); at < len(t.list) {
		limit = " " + t.source(span{at, t.find(at, ";")})
	}
	return "SELECT * FROM (" + selectRows(mode.Dialect, []string{"Level", "Code", "Message"}, rows, 1) + ") AS shown" + limit
}
