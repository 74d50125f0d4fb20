package bridge

import (
	"slices"
	"strings"

	"sluice/bridge/result"
	"sluice/sqltext"
)

// labels are the names that MySQL would give a SELECT's columns: an expression
// is named as it was written, not as ClickHouse prints its translation.
type labels struct {
	// leading come before the first star, and trailing after the last.
	leading, trailing []result.Label
	star              bool
}

// Labels returns one for each of the result's columns. Where the statement does not tell, it is empty.
func (s *Statement) Labels(columns int) []result.Label {
	all, known := make([]result.Label, columns), len(s.labels.leading)+len(s.labels.trailing)
	if known == columns || known < columns && s.labels.star {
		copy(all, s.labels.leading)
		copy(all[columns-len(s.labels.trailing):], s.labels.trailing)
	}
	return all
}

// firstSelect returns the run that holds a query's first SELECT.
func firstSelect(l nodes) nodes {
	for l.at(0).isParens() {
		l = l[0].inner
	}
	return l
}

// selectList returns the items of a run's first SELECT, and where they start and end.
func selectList(l nodes) (items []nodes, start, end int) {
	start = l.find(0, "SELECT") + 1
	for l.at(start).is("DISTINCT", "ALL") || l.at(start).is(modifiers...) {
		start++
	}
	for end = start; end < len(l); end++ {
		if l.keyword(end, "FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "UNION", "INTERSECT", "SETTINGS", "FORMAT") &&
			!l[end-1].is("AS", "DISTINCT", ",") && (!l[end].is("FORMAT") || !l.at(end+1).isParens()) {
			break
		}
	}
	if start >= end || l[start].is("ON") || l[start].is("TOP") && l.at(start+1).kind == sqltext.Number {
		return nil, 0, 0
	}
	return l[start:end].split(), start, end
}

func isStar(item nodes) bool {
	return item[0].is("*") || item[0].is("COLUMNS", "untuple") && item.at(1).isParens() || item.match(1, ".", "*") || item.match(3, ".", "*")
}

func (t *translator) label(l nodes) {
	first := firstSelect(l)
	items, _, end := selectList(first)
	closed := first.at(end).is("FROM")
	for _, item := range items {
		switch {
		case len(item) == 0:
			return
		case item[0].is("S3EXPORT", "AWS_SET_CONFIG", "AWS_GET_CONFIG"):
			t.Query, t.labels = false, labels{}
			return
		case isStar(item):
			t.labels.star, t.labels.trailing = true, nil
		case !t.labels.star:
			t.labels.leading = append(t.labels.leading, t.labelOf(item))
		case closed:
			t.labels.trailing = append(t.labels.trailing, t.labelOf(item))
		}
	}
	if l.branchEnd(0) < len(l) || first.branchEnd(0) < len(first) { // another SELECT may need all of the digits
		for _, known := range [][]result.Label{t.labels.leading, t.labels.trailing} {
			for i := range known {
				known[i].Digits = result.Digits{}
			}
		}
	}
}

// maxLabel is where MySQL cuts a label.
const maxLabel = 255

func (t *translator) labelOf(item nodes) result.Label {
	last := &item[len(item)-1]
	cast := nodes(item.at(1).inner)
	label := result.Label{Bytes: item[0].is("CAST", "CONVERT") && cast.at(len(cast)-1).is("BINARY") && len(item) <= 4, Digits: digitsOf(withoutAlias(item))}
	switch {
	case hasAlias(item):
		label.Name, last.kind = t.spelling(*last), sqltext.Name
	case len(item) == 1 && last.isString() && t.source[last.pos] != '?', isColumn(item):
		label.Name = last.text
	default:
		label.Name = t.clientCharset.Decode(t.source[item[0].pos:last.end])
	}
	label.Name = strings.ToValidUTF8(label.Name[:min(len(label.Name), maxLabel)], "")
	return label
}

// isColumn reports whether a run is names with dots between them.
func isColumn(l nodes) bool {
	for i, n := range l {
		if i%2 == 0 && !n.isName() || i%2 == 1 && !n.is(".") {
			return false
		}
	}
	return len(l)%2 == 1
}

// spelling returns a name in the letter case that the client gave it.
func (t *translator) spelling(n node) string {
	if written := strings.Trim(t.source[n.pos:n.end], "`\"'"); strings.EqualFold(written, n.text) {
		return written
	}
	return n.text
}

// operators are the words after which an expression goes on.
var operators = []string{"AND", "OR", "XOR", "NOT", "IS", "IN", "LIKE", "ILIKE", "REGEXP", "RLIKE", "ESCAPE", "BETWEEN", "DIV", "MOD", "BINARY", "COLLATE", "INTERVAL", "OVER", "FROM", "ZONE"}

func isUnit(n node) bool {
	return isCompoundUnit(n) || n.kind == sqltext.Word && slices.Contains(units, strings.TrimSuffix(strings.ToLower(n.text), "s"))
}

func withoutAlias(item nodes) nodes {
	if !hasAlias(item) {
		return item
	} else if item.at(len(item) - 2).is("AS") {
		return item[:len(item)-2]
	}
	return item[:len(item)-1]
}

func hasAlias(item nodes) bool {
	last, before := item[len(item)-1], item.at(len(item)-2)
	switch {
	case !last.isName() && !last.isString():
		return false
	case before.is("AS"):
		return true
	case last.isString() && (before.isString() || before.is("DATE", "TIME", "TIMESTAMP")), last.is("END", "NULL", "NULLS"):
		return false
	case isUnit(last) && !isUnit(before) && item.find(0, "INTERVAL") < len(item):
		return false
	}
	return before.kind != sqltext.End && before.kind != sqltext.Symbol && !before.is(operators...)
}
