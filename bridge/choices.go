package bridge

import (
	"regexp"
	"slices"
	"strings"

	"sluice/sqltext"
)

// branches returns the values among which a CASE, IF, IFNULL or COALESCE at the start of a run chooses.
func (l nodes) branches() (values []nodes) {
	switch n, arguments := l.at(0), l.at(1); {
	case n.isCase():
		inner := nodes(n.inner[:len(n.inner)-1])
		for i := inner.find(0, "THEN"); i < len(inner); i = inner.find(i+1, "THEN", "ELSE") {
			values = append(values, inner[i+1:inner.find(i+1, "WHEN", "THEN", "ELSE")])
		}
	case arguments.isParens() && n.is("IF"):
		values = nodes(arguments.inner).split()[1:]
	case arguments.isParens() && n.is("IFNULL", "COALESCE"):
		values = nodes(arguments.inner).split()
	}
	return values
}

// choice lets a quotient stand beside a decimal of another scale. ClickHouse refuses that in a choice
// of two, and not in one of three, so the choice gets a branch that is never taken.
func (t *translator) choice(l nodes, i int, out *nodes) int {
	if t.quotients == nil || t.lambda || l.at(i-1).is(".") {
		return 0
	}
	values := l[i:].branches()
	computed := slices.DeleteFunc(slices.Clone(values), func(value nodes) bool {
		return len(value) == 0 || len(value) == 1 && (value[0].kind == sqltext.Number || value[0].isString() || value[0].isNull())
	})
	if !slices.ContainsFunc(computed, t.mayBeQuotient) {
		return 0
	}
	for _, value := range values {
		if len(value) == 1 && value[0].isWhole() { // 0.0 is a float, which has no common type with a decimal
			value[0].text, _, _ = strings.Cut(value[0].text, ".")
		}
	}
	if len(computed) < 2 {
		return 0
	}
	switch n, arguments := l[i], nodes(l.at(i+1).inner); {
	case n.isCase():
		inner := nodes(n.inner)
		at := inner.find(0, "ELSE")
		if len(values) > 2 || at == len(inner) || !inner[0].is("WHEN") {
			return 0
		}
		n.inner = t.rewrite(slices.Concat(inner[:at], parse(" WHEN 0 THEN NULL"), inner[at:]))
		*out = append(*out, n)
		return 1
	case n.is("IF") && len(values) == 2:
		*out = append(*out, sql(t.fill("multiIf($c, $a, 0, NULL, $b)", holes{"c": arguments.split()[0], "a": values[0], "b": values[1]})))
	case n.is("IF"):
		return 0
	default:
		*out = append(*out, sql("coalesce("+t.each(arguments, "toNullable(%s)", ", ")+t.fill(", $b)", holes{"b": computed[len(computed)-1]})))
	}
	return 2
}

var wholeNumber = regexp.MustCompile(`^\d{1,9}(\.0{0,4})?$`)

func (n node) isWhole() bool { return n.kind == sqltext.Number && wholeNumber.MatchString(n.text) }

// mayBeQuotient reports whether an expression divides, or reads an alias of what may.
func (t *translator) mayBeQuotient(l nodes) bool {
	return slices.ContainsFunc(l, func(n node) bool {
		return n.is("/") || n.isName() && t.quotients[n.text] || t.mayBeQuotient(n.inner)
	})
}

// quotientsIn returns the aliases of the items that divide. It is nil if nothing in the statement does.
func quotientsIn(l nodes) map[string]bool {
	if !l.hasDivision() {
		return nil
	}
	names := map[string]bool{}
	l.walk(func(run nodes, i int) {
		if !run.keyword(i, "SELECT") {
			return
		}
		items, _, _ := selectList(run[i:run.find(i+1, "SELECT")])
		for _, item := range items {
			if item.hasDivision() && hasAlias(item) {
				names[item[len(item)-1].text] = true
			}
		}
	})
	return names
}
