package bridge

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/sqltext"
)

// fill writes a template. In it, $x is a hole, ${how x} a hole that is converted, and ${name} a fact or a view.
func (t *translator) fill(template string, h holes) string {
	if reason, refused := strings.CutPrefix(template, "REFUSE "); refused {
		unsupported("%s", reason)
	}
	filled := map[string]string{}
	return os.Expand(template, func(key string) string {
		text, done := filled[key]
		if !done {
			text = t.placeholder(strings.Fields(key), h)
			filled[key] = text
		}
		t.spend(len(text))
		return text
	})
}

func (t *translator) spend(bytes int) {
	if t.budget -= bytes; t.budget < 0 {
		fail(gomysql.ER_TOO_HIGH_LEVEL_OF_NESTING_FOR_SELECT, "the statement's translation would be too long; where functions are nested deeply, name an inner result in a subquery")
	}
}

func (t *translator) placeholder(words []string, h holes) string {
	last := h[words[len(words)-1]]
	switch words[0] {
	case "date":
		return t.date(last)
	case "type":
		defer func(typing bool) { t.typing = typing }(t.typing)
		t.typing = true
		return "toTypeName(" + t.placeholder(words[1:], h) + ")"
	case "wide":
		return t.wide(last)
	case "movable":
		return t.movable(h[words[1]], last)
	case "local":
		return t.local(last)
	case "interval":
		return t.rewrite(slices.Concat(parse("INTERVAL"), last)).String()
	case "list":
		return t.rewrite(last).String()
	case "zone":
		return quote(zoneName(t.constant(last, "a time zone"), t.systemZone))
	case "unit":
		return quote(unitOf(last))
	case "word":
		return unitOf(last)
	case "scale":
		return t.scale(h[words[1]], last)
	case "texts":
		return t.texts(last)
	case "rounded":
		return t.rounded(h[words[1]], last)
	case "strings":
		return "[" + t.each(last, "toString(%s)", ", ") + "]"
	case "nulls":
		return t.each(last, "isNull(%s)", " OR ")
	case "name":
		return quote(last[0].text)
	case "regexp":
		return quote(regexp.QuoteMeta(t.constant(last, "the text to trim")))
	case "format":
		date, format := t.date(h[words[1]]), t.constant(last, "a date's format")
		t.spend(len(date) * strings.Count(format, "%"))
		return formatDate(date, format)
	case "parse":
		return parseDate(t.operand(h[words[1]]), t.constant(last, "a date's format"))
	case "as":
		return t.operand(substitute(parse(strings.Join(words[1:], " ")), h))
	}
	if text, known := t.sessionPlaceholder(words[0], last); known {
		return text
	}
	if last != nil {
		return t.operand(last)
	}
	return t.fact(words[0])
}

// each writes every argument of a list in a format.
func (t *translator) each(l nodes, format, separator string) string {
	var parts []string
	for _, argument := range l.split() {
		parts = append(parts, fmt.Sprintf(format, t.operand(argument)))
	}
	return strings.Join(parts, separator)
}

// unitOf returns the unit of TIMESTAMPADD or TIMESTAMPDIFF.
func unitOf(l nodes) string {
	unit := strings.TrimPrefix(strings.ToLower(l[0].text), "sql_tsi_")
	if !slices.Contains(units, unit) {
		fail(gomysql.ER_PARSE_ERROR, "%s is no unit of time", l[0].text)
	}
	return unit
}

var units = []string{"nanosecond", "microsecond", "millisecond", "second", "minute", "hour", "day", "week", "month", "quarter", "year"}

// substitute puts what the holes took in the place of their names.
func substitute(l nodes, h holes) (out nodes) {
	for _, n := range l {
		if taken, is := h[n.text]; is && n.kind == sqltext.Word {
			out = append(out, taken...)
		} else {
			n.inner = substitute(n.inner, h)
			out = append(out, n)
		}
	}
	return out
}

// constant returns the value of an argument that has to be known before the statement runs.
func (t *translator) constant(l nodes, what string) string {
	if l = t.rewrite(l); len(l) != 1 || !l[0].isString() {
		unsupported("on ClickHouse, %s must be a string, not an expression", what)
	}
	return l[0].text
}
