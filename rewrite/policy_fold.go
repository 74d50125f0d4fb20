package rewrite

import (
	"encoding/hex"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// A truth is what a condition comes to without reading a row.
type truth uint8

const (
	depends truth = iota
	isTrue
	isFalse
	isNull
)

func truthOf(b bool) truth { return map[bool]truth{true: isTrue, false: isFalse}[b] }

func (t truth) not() truth {
	return map[truth]truth{isTrue: isFalse, isFalse: isTrue, isNull: isNull}[t]
}

// bare returns a span without the brackets around all of it.
func (q *queryText) bare(s span) span {
	for q.at(s.from).Is("(") && q.closer(s.from) == s.to-1 && !q.startsQuery(s.from+1) {
		s = span{s.from + 1, s.to - 1}
	}
	return s
}

// cut splits a span at the given words, but not inside a CASE, nor at the AND of a BETWEEN.
func (q *queryText) cut(s span, words ...string) []span {
	var parts []span
	cases, betweens := 0, 0
	for i := s.from; i < s.to; i = q.after(i) {
		switch {
		case q.word(i, "CASE"):
			cases++
		case cases > 0:
			if q.word(i, "END") && q.endsOperand(i-1) {
				cases--
			}
		case q.word(i, "BETWEEN"):
			betweens++
		case q.word(i, "AND") && betweens > 0:
			betweens--
		case q.word(i, words...):
			parts, s.from = append(parts, span{s.from, i}), i+1
		}
	}
	return append(parts, s)
}

// looserThanAnd reports whether an operator that binds less tightly than AND stands in a span, other than OR.
func (q *queryText) looserThanAnd(s span) bool {
	if q.clickHouse() {
		return len(q.cut(s, "?", "AS", ",")) > 1 || slices.ContainsFunc(q.cut(s, "-")[1:], func(part span) bool { return q.at(part.from).Is(">") })
	}
	return len(q.cut(s, "XOR", "|", ":")) > 1
}

// conjuncts returns conditions that must all hold for s to.
func (q *queryText) conjuncts(s span) []span {
	inner := q.bare(s)
	parts := q.cut(inner, "AND")
	if len(parts) == 1 || len(q.cut(inner, "OR")) > 1 || q.looserThanAnd(inner) {
		return []span{s}
	}
	var all []span
	for _, part := range parts {
		all = append(all, q.conjuncts(part)...)
	}
	return all
}

// constantString returns the value of a span that is one string, also as portable spells it.
func (q *queryText) constantString(s span) (string, bool) {
	if s.size() == 3 && q.match(s.from, "_utf8mb4", "X") {
		text, err := hex.DecodeString(q.value(s.from + 2))
		return string(text), err == nil
	}
	return q.stringAt(s)
}

// fold works out a condition if it is made of constants. It errs towards depends.
func (q *queryText) fold(s span) truth {
	if s = q.bare(s); q.looserThanAnd(s) {
		return depends
	}
	for _, operator := range []struct {
		word    string
		decides truth
	}{{"OR", isTrue}, {"AND", isFalse}} {
		if parts := q.cut(s, operator.word); len(parts) > 1 {
			return combine(parts, operator.decides, q.fold)
		}
	}
	left := span{s.from, s.from + 1}
	if q.match(s.from, "_utf8mb4", "X") {
		left.to += 2
	}
	operator, i := q.comparison(left.to)
	switch first := q.at(s.from); {
	case first.Is("NOT"):
		return q.fold(span{s.from + 1, s.to}).not()
	case s.size() == 1:
		return map[string]truth{"TRUE": isTrue, "1": isTrue, "FALSE": isFalse, "0": isFalse, "NULL": isNull}[strings.ToUpper(first.Text)]
	case operator == "=", operator == "==":
		return q.foldEqual(left, span{i, s.to})
	case operator == "<>", operator == "!=":
		return q.foldEqual(left, span{i, s.to}).not()
	case q.match(i, "IN", "(") && q.closer(i+1) == s.to-1:
		return combine(q.split(q.inside(i+1)), isTrue, func(right span) truth { return q.foldEqual(left, right) })
	case q.match(i, "IS", "NULL") && i+2 == s.to, q.match(i, "IS", "NOT", "NULL") && i+3 == s.to:
		if _, constant := q.constantString(left); constant || first.Is("NULL") {
			return truthOf(constant == q.at(i+1).Is("NOT"))
		}
	}
	return depends
}

// combine folds an OR, which one true part decides, or an AND.
func combine(parts []span, decides truth, fold func(span) truth) truth {
	result := decides.not()
	for _, part := range parts {
		switch t := fold(part); {
		case t == decides:
			return t
		case t == depends, t == isNull && result != depends:
			result = t
		}
	}
	return result
}

func (q *queryText) foldEqual(left, right span) truth {
	a, isA := q.constantString(left)
	b, isB := q.constantString(right)
	isNullWord := func(s span) bool { return s.size() == 1 && q.at(s.from).Is("NULL") }
	plain := func(text string) string { // what is left of it under any collation
		if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
			return anyName
		}
		return strings.ToLower(strings.TrimSpace(text))
	}
	switch {
	case isNullWord(left) && isB, isA && isNullWord(right):
		return isNull
	case isA && isB && (a == b || q.clickHouse() || plain(a) != plain(b) && plain(a) != anyName && plain(b) != anyName):
		return truthOf(a == b)
	case right.size() == 1 && q.at(left.from).Kind == sqltext.Number && q.at(left.from).Text == q.at(right.from).Text:
		return isTrue
	}
	return depends
}

// comparison reads an operator such as <=, whose signs are tokens of their own.
func (q *queryText) comparison(i int) (operator string, next int) {
	for next = i; q.at(next).IsAny("<", ">", "=", "!") && (next == i || q.touches(next-1)); next++ {
		operator += q.at(next).Text
	}
	if !slices.Contains([]string{"=", "==", "<", ">", "<=", ">=", "<>", "!=", "<=>"}, operator) {
		return "", i
	}
	return operator, next
}

// isColumn reports whether a mask comes to its own column without reading a row.
func (q *queryText) isColumn(s span, p policies.Policy) bool {
	var branches []span // conditions and their values in turn, and last the value that is left
	switch s = q.bare(s); {
	case q.at(s.from).IsAny("IF", "multiIf") && q.isCall(s.from) && q.closer(s.from+1) == s.to-1:
		branches = q.arguments(s.from)
	case q.match(s.from, "CASE", "WHEN") && q.cut(span{s.from + 1, s.to}, "END")[0].to == s.to-1:
		branches = q.cut(span{s.from + 2, s.to - 1}, "WHEN", "THEN", "ELSE")
	default:
		parts, next := q.chain(s.from)
		return next == s.to && len(parts) > 0 && q.sameName(parts[len(parts)-1], p.Column) && (len(parts) == 1 || parts[len(parts)-2] == p.Subject.Table)
	}
	for ; len(branches) > 1; branches = branches[2:] {
		switch q.fold(branches[0]) {
		case isTrue:
			return q.isColumn(branches[1], p)
		case depends:
			return false
		}
	}
	return len(branches) == 1 && q.isColumn(branches[0], p)
}
