package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// A ClickHouse column can hold more than its values. After a filter, the dictionary of a LowCardinality one still has
// those of hidden rows, and functions run on all of it. That of a JSON or Dynamic one has their keys and types, and
// the Native format sends it. And under a NULL that a mask has made lies the stored value.

const lowCardinality = "LowCardinality("

var isDynamicType = regexp.MustCompile(`(^|[( ])(JSON|Dynamic)($|[(),])`).MatchString

// exposesDictionary reports whether a column has one that the statement may do more with than compare and return.
func (p *policer) exposesDictionary(s *fromItem, c policies.Column) bool {
	b, q := s.block, s.block.text
	switch {
	case !q.clickHouse() || q.trusted || len(s.rule.rows) == 0 && !p.isMasked(s, c):
		return false
	case isDynamicType(c.Type):
		return true
	case !strings.Contains(c.Type, lowCardinality):
		return false
	case b.nested || !q.at(0).IsAny("SELECT", "WITH") || q.has("APPLY", "REPLACE", "COLUMNS") || q.hasStar(b) && (len(b.items) != 1 || !q.isStar(b.items[0])):
		return true
	}
	safe := map[int]bool{}
	for _, condition := range b.conditions {
		for _, part := range q.conjuncts(condition.span) {
			var h harmless
			if p.isHarmless(condition.scope, part, &h) {
				for _, ref := range h.columns {
					safe[ref.to-1] = true
				}
			}
		}
	}
	for _, item := range slices.Concat(b.items, q.split(b.clauses["GROUP"]), q.split(b.clauses["ORDER"])) {
		if _, next := q.chain(item.from); next == item.to || next == item.to-1 && q.at(next).IsAny("ASC", "DESC") {
			safe[next-1] = true
		} else if q.isStar(item) {
			safe[item.to-1] = true
		}
	}
	for i := range q.list {
		name, _ := q.namePart(i)
		if !safe[i] && (stemOf(name) == stemOf(c.Name) || q.at(i).Is("*") && q.isStarAt(i)) || name != "" && p.has(p.routine(policies.Name{Table: name})) {
			return true
		}
	}
	return false
}

// stemOf returns the name of the column that a name may be a part of.
func stemOf(name string) string {
	stem, _, _ := strings.Cut(name, ".")
	return stem
}

var dictionaryType = regexp.MustCompile(`LowCardinality\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)`)

// withNewDictionary returns an expression whose dictionaries hold its own values only.
func withNewDictionary(expression, kind string) string {
	quote := sqltext.ClickHouse.Quote
	plain := "CAST(" + expression + ", " + quote(dictionaryType.ReplaceAllString(kind, "$1")) + ")"
	switch {
	case isDynamicType(kind): // this type keeps each value by itself, in binary
		plain = "CAST(" + expression + ", 'Dynamic(max_types = 0)')"
	case strings.HasPrefix(kind, lowCardinality): // a CAST is refused one of numbers
		return "toLowCardinality(" + plain + ")"
	}
	return "CAST(" + plain + ", " + quote(kind) + ")"
}

// withEmptyNulls returns an expression that has nothing under its NULLs, where assumeNotNull() or the Native format would show it.
func withEmptyNulls(expression, kind string) string {
	quote := sqltext.ClickHouse.Quote
	switch inner, nullable := strings.CutPrefix(kind, "Nullable("); {
	case nullable:
		return "if(isNull(" + expression + "), NULL, ifNull(" + expression + ", defaultValueOfTypeName(" + quote(inner[:len(inner)-1]) + ")))"
	case strings.Contains(kind, "Nullable(") && !strings.HasPrefix(kind, lowCardinality):
		return "CAST(toString(" + expression + "), " + quote(kind) + ")"
	}
	return expression
}
