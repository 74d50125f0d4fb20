package rewrite

import (
	"slices"
	"strings"

	"sluice/sqltext"
)

// A harmless condition can neither fail nor warn, whatever is in the row. So it may run on hidden rows.
type harmless struct {
	columns []columnRef
	// lax means that it can hold where a column is NULL, and tied that it cannot be copied elsewhere.
	lax, tied bool
	// computed means that it applies a function to a column.
	computed bool
	// marks are its question marks, by token.
	marks map[int]Mark
}

func (h *harmless) isBound() bool { return len(h.columns) == 1 && !h.computed && !h.lax }

// isHarmless reports whether a condition is made only of comparisons of columns with constants
// and columns of their own types. It adds what it finds to h.
func (p *policer) isHarmless(b *queryBlock, s span, h *harmless) bool {
	q := b.text
	if s = q.bare(s); s.size() <= 0 || q.looserThanAnd(s) {
		return false
	}
	if parts := q.cut(s, "AND", "OR"); len(parts) > 1 {
		return !slices.ContainsFunc(parts, func(part span) bool { return !p.isHarmless(b, part, h) })
	}
	switch first := q.at(s.from); {
	case first.Is("NOT"):
		h.lax = true
		return p.isHarmless(b, span{s.from + 1, s.to}, h)
	case first.Is("EXISTS"):
		h.tied = true
		return q.subqueries[s.from+1] != nil && q.after(s.from+1) == s.to
	case s.size() == 1 && first.IsAny("TRUE", "FALSE"), classOf(first) == smallInteger && (s.size() == 1 || s.size() == 3 && q.at(s.from+1).Is("=") && classOf(q.at(s.to-1)) == smallInteger):
		h.lax = true
		return true
	}
	left := p.operandAt(b, s.from, h)
	if left.class == untyped { // 5 < c
		i := s.from
		for i < s.to && !q.at(i).IsAny("<", ">", "=", "!") {
			i = q.after(i)
		}
		operator, next := q.comparison(i)
		right := p.operandAt(b, next, h)
		h.lax = h.lax || operator == "<=>"
		return operator != "" && right.to == s.to && p.isConstant(q, span{s.from, i}, right, h)
	}
	i := left.to
	if operator, next := q.comparison(i); operator != "" {
		h.lax = h.lax || operator == "<=>"
		if right := p.operandAt(b, next, h); right.class != untyped {
			return right.to == s.to && q.comparable(left, right)
		}
		return p.isConstant(q, span{next, s.to}, left, h)
	}
	if q.at(i).Is("NOT") {
		i, h.lax = i+1, true
	}
	switch rest := (span{i + 1, s.to}); {
	case i >= s.to:
		return left.class == integerColumn && i == left.to
	case q.at(i).Is("IS"):
		h.lax = true
		return rest.size() == 1 && q.at(rest.from).Is("NULL") || rest.size() == 2 && q.match(rest.from, "NOT", "NULL")
	case q.at(i).Is("BETWEEN"):
		and := q.find(rest.from, "AND")
		return and < s.to && p.isConstant(q, span{rest.from, and}, left, h) && p.isConstant(q, span{and + 1, s.to}, left, h)
	case q.at(i).Is("LIKE"):
		return left.class == textColumn && rest.size() == 1 && (!q.clickHouse() || classOf(q.at(rest.from)) != escapedString) && p.isConstant(q, rest, left, h)
	case !q.match(i, "IN", "(") || q.after(rest.from) != s.to:
		return false
	case q.subqueries[rest.from] != nil:
		e := q.subqueries[rest.from]
		if h.tied = true; !e.whole || len(e.terms[0].items) != 1 {
			return false
		}
		item := e.terms[0].items[0]
		right := p.columnAt(e.terms[0], item.from)
		e.vetted = right.to == item.to && q.comparable(left, right)
		return e.vetted
	default:
		return !slices.ContainsFunc(q.split(q.inside(rest.from)), func(item span) bool { return !p.isConstant(q, item, left, h) })
	}
}

// operandAt reads a column, or in HAVING an aggregate, which no engine moves ahead of a filter.
func (p *policer) operandAt(b *queryBlock, i int, h *harmless) columnRef {
	if b.late && p.isPlainAggregate(b, span{i, b.text.after(i + 1)}) && b.text.at(i).IsAny("COUNT", "SUM", "AVG") {
		h.tied = true
		return columnRef{span: span{i, b.text.after(i + 1)}, class: floatColumn}
	}
	q := b.text
	if f, known := totalFunctions[q.clickHouse()][q.nameKey(q.at(i).Text)]; known && q.isCall(i) && q.touches(i) {
		ref := p.columnAt(b, i+2)
		if ref.class == untyped || !slices.Contains(f.takes, baseType(ref.Type)) || ref.to != q.closer(i+1) {
			return columnRef{}
		}
		h.columns, h.computed = append(h.columns, ref), true
		if ref.span = (span{i, ref.to + 1}); f.gives != textColumn {
			ref.class, ref.Type = f.gives, q.at(i).Text
		}
		return ref
	}
	ref := p.columnAt(b, i)
	if ref.class != untyped {
		h.columns = append(h.columns, ref)
	}
	return ref
}

// A totalFunction has a value for every value of the types that it takes.
type totalFunction struct {
	takes []string
	gives columnClass
}

// totalFunctions are ClickHouse's, under true, and MySQL's.
var totalFunctions = func() map[bool]map[string]totalFunction {
	all := map[bool]map[string]totalFunction{true: {}, false: {}}
	add := func(clickHouse bool, names, takes string, gives columnClass) {
		for name := range strings.FieldsSeq(names) {
			all[clickHouse][name] = totalFunction{strings.Fields(takes), gives}
		}
	}
	add(false, "lower upper", "char varchar", textColumn)
	add(false, "length char_length", "char varchar", integerColumn)
	add(false, "year month", "date datetime", integerColumn)
	add(true, "lower upper", "String", textColumn)
	add(true, "length empty notEmpty", "String", integerColumn)
	add(true, "toYear toMonth toYYYYMM toYYYYMMDD", "Date Date32 DateTime DateTime64", integerColumn)
	add(true, "toDate toStartOfMonth", "Date DateTime", dateColumn)
	return all
}()

func (p *policer) isPlainAggregate(b *queryBlock, s span) bool {
	q := b.text
	if !q.at(s.from).IsAny(aggregateNames...) || !q.isCall(s.from) || q.after(s.from+1) != s.to {
		return false
	}
	argument := q.inside(s.from + 1)
	if q.at(argument.from).Is("DISTINCT") {
		argument.from++
	}
	ref := p.columnAt(b, argument.from)
	return argument.size() == 0 || argument.size() == 1 && q.at(argument.from).IsAny("*") ||
		ref.to == argument.to && ref.class != untyped && slices.Contains(b.sources, ref.source) && (!q.at(s.from).IsAny("SUM", "AVG") || ref.class == integerColumn || ref.class == decimalColumn)
}

func (q *queryText) comparable(a, b columnRef) bool {
	switch {
	case a.class == untyped || b.class == untyped:
		return false
	case q.clickHouse():
		plain := strings.NewReplacer("LowCardinality(", "", "Nullable(", "", ")", "")
		return a.class == integerColumn && b.class == integerColumn || plain.Replace(a.Type) == plain.Replace(b.Type)
	}
	return a.class.numeric() && b.class.numeric() || a.class == b.class && a.Collation == b.Collation && (baseType(a.Type) == "enum") == (baseType(b.Type) == "enum")
}

// isConstant reports whether a span is a constant that a column can be compared with as it is.
func (p *policer) isConstant(q *queryText, s span, column columnRef, h *harmless) bool {
	d, class, first := q.mode.Dialect, column.class, q.at(s.from)
	switch {
	case class == untyped || s.size() <= 0:
		return false
	case s.size() == 1 && first.Is("?") && !q.clickHouse():
		if h.marks == nil {
			h.marks = map[int]Mark{}
		}
		h.marks[s.from] = Mark{class}
		return p.r.Prepared && !p.r.Wary
	case s.size() == 1:
		return class.takes(classOf(first), d) || first.IsAny("TRUE", "FALSE") && class == integerColumn
	case s.size() == 2 && first.Is("-"):
		return q.at(s.from+1).Kind == sqltext.Number && class.takes(classOf(q.at(s.from+1)), d)
	case s.size() == 2 && first.IsAny("DATE", "TIMESTAMP"):
		return class.temporal() && class.takes(classOf(q.at(s.from+1)), d)
	case q.clickHouse() && q.isParameter(s.from) && q.after(s.from) == s.to:
		given := clickHouseClasses[q.value(s.from+3)]
		return s.size() == 5 && (given == class || given.numeric() && class.numeric() || given.temporal() && class.temporal())
	case q.clickHouse() && s.size() == 4 && q.isCall(s.from) && slices.Contains([]string{"toDate", "toDateTime"}, first.Text):
		return class.temporal() && timeColumn.takes(classOf(q.at(s.from+2)), d)
	}
	return class.temporal() && q.isRecentTime(s)
}

// isRecentTime reports whether a span is now() or the like, perhaps less a few units.
func (q *queryText) isRecentTime(s span) bool {
	i := s.from + 1
	switch {
	case q.word(s.from, "NOW", "CURDATE", "CURRENT_DATE", "CURRENT_TIMESTAMP", "UTC_TIMESTAMP", "today", "yesterday") && q.match(i, "(", ")") &&
		(q.clickHouse() || !q.at(s.from).IsAny("today", "yesterday")):
		i += 2
	case q.clickHouse() || !q.word(s.from, "CURRENT_DATE", "CURRENT_TIMESTAMP"):
		return false
	}
	return i == s.to || q.at(i).IsAny("-", "+") && (q.clickHouse() && i+2 == s.to && classOf(q.at(i+1)) == smallInteger ||
		i+4 == s.to && q.at(i+1).Is("INTERVAL") && classOf(q.at(i+2)) == smallInteger && timeUnit(q.at(i+3).Text) && !strings.Contains(q.at(i+3).Text, "_"))
}

// usingColumns returns the two columns that a name in USING compares.
func (p *policer) usingColumns(c blockCondition) (h harmless, ok bool) {
	q := c.scope.text
	if c.size() != 1 || q.hasAlias(c.scope, []string{q.value(c.from)}) {
		return h, false
	}
	left, _ := p.soleColumn(c.scope.sources[:c.left], q.value(c.from), 0)
	right, _ := p.soleColumn(c.scope.sources[c.left:], q.value(c.from), 0)
	return harmless{columns: []columnRef{left, right}}, q.comparable(left, right)
}
