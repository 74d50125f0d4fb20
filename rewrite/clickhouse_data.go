package rewrite

import (
	"strings"

	"sluice/sqltext"
)

// readSQL takes in the statement's tokens, up to where an INSERT's data starts.
// It reports false if that takes more text.
//
// Taking data for SQL costs a needless refusal at worst. Taking SQL for data
// would let it pass unseen, so FORMAT counts only where it cannot be a name.
func (a *analysis) readSQL() (complete bool, err error) {
	const (
		other     = iota
		header    // between INSERT INTO and its data or its SELECT
		columns   // in the list after a SELECT or a WITH
		afterFrom // where a SELECT can end
	)
	lexer, state, readsInput := sqltext.NewLexer(a.Text, a.Mode), other, false
	a.plan.Statement = a.Text
	for a.add(lexer.Next()) {
		i := len(a.list) - 1
		switch token := a.at(i); {
		case a.full():
			return false, errTooManyTokens
		case token.Kind == sqltext.Unsure && !a.Partial:
			return false, errHeredoc
		case token.Kind == sqltext.Unsure, a.Partial && token.Kind == sqltext.Word && token.Text[0] == '$':
			return false, nil
		case i == 1 && a.match(0, "INSERT", "INTO"):
			state = header
		case state == other:
		case a.match(i-1, "input", "("):
			readsInput = true
		case a.parent(i) >= 0 || a.at(i-1).Is("."):
		case token.IsAny("SELECT", "WITH") && !lexer.Peek().IsAny("TOTALS", "ROLLUP", "CUBE", "FILL", "TIES"), state == header && token.Is("FROM"):
			state = columns
		case token.Is("FROM"), state == header && token.Is(")") && a.at(a.opener(i)+1).IsAny("SELECT", "WITH", "FROM", "("):
			state = afterFrom
		case state == header && token.Is("VALUES") && a.endsOperand(i-1):
			return a.startData(lexer, true)
		case (state == header || state == afterFrom && readsInput) && a.at(i-1).Is("FORMAT") && token.Kind == sqltext.Word && a.endsOperand(i-2):
			if a.Partial && token.End() == len(a.Text) {
				return false, nil
			}
			known := state == header
			if !known {
				if known, err = a.isFormat(token.Text); err != nil {
					return false, err
				}
			}
			if known {
				return a.startData(lexer, token.Is("Values"))
			}
		}
	}
	return !a.Partial, nil
}

var errHeredoc = Refusef(Unsupported, "servers differ on whether these dollar signs quote a string; use '...', or a tag of letters only, such as $a$...$a$")

// opener returns the bracket that the one at i closes.
func (t *tokens) opener(i int) int {
	if i > 0 && t.at(i-1).Is("(") {
		return i - 1
	}
	return t.parent(max(i-1, 0))
}

// endsOperand reports whether a name or an expression can end with token i.
func (t *tokens) endsOperand(i int) bool {
	if token := t.at(i); token.Kind == sqltext.Symbol {
		return token.IsAny(")", "]", "}")
	}
	return !t.keyword(i, "INTO", "TABLE", "FUNCTION", "SETTINGS", "FROM", "JOIN", "ON", "USING", "AS", "BY", "WHERE", "PREWHERE", "HAVING",
		"QUALIFY", "WINDOW", "OVER", "LIMIT", "OFFSET", "AND", "OR", "NOT", "IN", "LIKE", "ILIKE", "REGEXP", "BETWEEN", "MOD", "DIV",
		"CASE", "WHEN", "THEN", "ELSE", "INTERVAL", "TO", "STEP", "STALENESS", "ZONE")
}

// startData ends the SQL with the last token.
func (a *analysis) startData(lexer sqltext.Lexer, values bool) (complete bool, err error) {
	end := a.at(len(a.list) - 1).End()
	if values {
		a.Snapshot = a.guardingRows()
	}
	switch {
	case a.Partial && end == len(a.Text):
		return false, nil
	case values && a.Partial:
		a.plan.Effects |= HasRows
	case values:
		// Rows that can read a table are SQL like any other.
		if _, err := CheckRows(a.Text[end:], a.Snapshot, true); err != nil {
			if a.addAll(&lexer); a.full() {
				return false, errTooManyTokens
			} else if a.at(len(a.list)-1).Kind == sqltext.Unsure {
				return false, errHeredoc
			}
			return true, nil
		}
	}
	a.plan.Statement, a.plan.Rest, a.text = a.Text[:end], a.Text[end:], a.Text[:end]
	return true, nil
}

// readsByName reports whether an operator or function can read a guarded table with no SELECT.
func (s *Snapshot) readsByName(name string) bool {
	return s != nil && (strings.HasPrefix(name, "dict") || strings.HasPrefix(name, "joinGet") || s.guards[name][anyName] != nil || s.policies.leadsOn(name) ||
		len(name) > 1 && strings.ContainsAny(name, "iI") && inFunction.MatchString(name))
}

// CheckRows makes sure that VALUES data, which may hold any expression, holds
// none that reads a table. It returns how much of text is settled; the caller
// passes the remainder again with more, until the last call.
func CheckRows(text string, snapshot *Snapshot, last bool) (settled int, err error) {
	lexer := sqltext.NewLexer(text, sqltext.Mode{})
	for {
		switch token := lexer.Next(); {
		case token.Kind == sqltext.End && last:
			return len(text), nil
		case token.Kind == sqltext.Unsure && last:
			return 0, errHeredoc
		case token.Is(","):
			settled = token.End()
		case token.Is(")"):
			comma, _ := lexer.SkipConstantRows()
			settled = max(settled, comma)
		case token.Kind == sqltext.Symbol, token.Kind == sqltext.Number, token.Kind == sqltext.String:
		case !last && (token.End() == len(text) || strings.HasPrefix(token.Text, "$")):
			return settled, nil
		case token.Is("SELECT"), snapshot.readsByName(lexer.Value(token)):
			return 0, Refusef(Unsupported, "VALUES data that streams cannot read tables (it has %s); use INSERT ... SELECT, or send less at once", token.Text)
		}
	}
}
