package rewrite

import (
	"slices"

	"sluice/policies"
	"sluice/sqltext"
)

// A fromItem is a place where rows come from, or go to.
type fromItem struct {
	block *queryBlock
	place sourcePlace
	// at holds its name, which for a function has the arguments too.
	at   span
	name policies.Name
	// keyword is the TABLE of TABLE t.
	keyword int
	alias   string
	// before and after are the words that only a table takes, on either side of its alias.
	before, after, sampleOffset span
	// query is set for a derived table, and columns if it names its own.
	query    *queryExpr
	columns  []string
	cte      *commonTable
	function bool
	// nullable means that an outer join may fill it in.
	nullable bool

	policedSource
}

type sourcePlace uint8

const (
	inFrom sourcePlace = iota
	inTableStatement
	afterIn
	// written is the table of an INSERT, or one that an UPDATE or DELETE changes.
	written
)

// label is what the block's expressions call it.
func (s *fromItem) label() string {
	if s.alias != "" {
		return s.alias
	}
	return s.name.Table
}

func limitsOf(sources []*fromItem) map[*fromItem]bool {
	limits := map[*fromItem]bool{}
	for _, s := range sources {
		limits[s] = s.nullable
	}
	return limits
}

func (q *queryText) findCommonTable(b *queryBlock, name policies.Name) *commonTable {
	for _, c := range slices.Backward(b.ctes) {
		if name.Database == "" && (c.name == name.Table || q.mode.Dialect == sqltext.MariaDB && q.sameName(c.name, name.Table)) {
			c.uses++
			return c
		}
	}
	return nil
}

var (
	mysqlJoinWords      = []string{"INNER", "CROSS", "LEFT", "RIGHT", "OUTER", "NATURAL"}
	clickHouseJoinWords = append([]string{"FULL", "GLOBAL", "LOCAL", "ALL", "ANY", "ASOF", "SEMI", "ANTI", "ONLY", "PASTE", "ARRAY"}, mysqlJoinWords...)
)

// joinAt returns the end of the words of a join that starts at i, or i.
func (q *queryText) joinAt(i int) int {
	words, end := mysqlJoinWords, i
	if q.clickHouse() {
		words = clickHouseJoinWords
	}
	for q.word(end, words...) {
		end++
	}
	if q.word(end, "JOIN") || !q.clickHouse() && q.word(end, "STRAIGHT_JOIN") {
		return end + 1
	}
	return i
}

// readFrom reads a list of tables and joins.
func (q *queryText) readFrom(b *queryBlock, s span) {
	first := len(b.sources)
	for i := q.readFactor(b, s); i < s.to; {
		end := q.joinAt(i)
		switch {
		case q.at(i).Is(","):
			if !q.clickHouse() { // there a comma binds less tightly than JOIN
				first = len(b.sources)
			}
			i = q.readFactor(b, span{i + 1, s.to})
		case end > i:
			i = q.readJoin(b, span{i, end}, first, s.to)
		case !q.clickHouse() && q.word(i, "ON", "USING"): // of a JOIN b JOIN c ON x ON y
			end, b.irregular = q.conditionEnd(i+1, s.to), true
			q.readExpression(span{i + 1, end}, &queryBlock{text: q, ctes: b.ctes})
			for i = end; first < len(b.sources); first++ {
				b.sources[first].nullable = true
			}
		default:
			q.giveUp(i)
		}
	}
}

func (q *queryText) conditionEnd(i, to int) int {
	for i < to && !q.at(i).Is(",") && q.joinAt(i) == i && !q.word(i, "ON", "USING") {
		i = q.after(i)
	}
	return i
}

// readJoin reads from a join's words on. Its left side starts with source first.
func (q *queryText) readJoin(b *queryBlock, words span, first, to int) int {
	is := func(kinds ...string) bool { return q.find(words.from, kinds...) < words.to }
	if is("ARRAY") {
		end := words.to
		for end < to && q.joinAt(end) == end {
			end = q.after(end)
		}
		q.readExpression(span{words.to, end}, b)
		b.clauses["ARRAY"] = span{words.to, end}
		return end
	}
	b.natural = b.natural || is("NATURAL")
	b.irregular = b.irregular || is("ANY", "ASOF", "SEMI", "ANTI", "ONLY", "PASTE")
	middle := len(b.sources)
	i := q.readFactor(b, span{words.to, to})
	left, right := b.sources[first:middle], b.sources[middle:]
	scope := &queryBlock{text: q, outer: b.outer, ctes: b.ctes, sources: slices.Concat(left, right)}
	limited, filled := scope.sources, []*fromItem(nil)
	switch {
	case is("FULL"):
		limited, filled = nil, scope.sources
	case is("LEFT"):
		limited, filled = right, right
	case is("RIGHT"):
		limited, filled = left, left
	}
	switch end := q.conditionEnd(i+1, to); {
	case i < to && q.word(i, "ON"):
		b.conditions = append(b.conditions, blockCondition{span: span{i + 1, end}, scope: scope, limits: limitsOf(limited)})
		q.readExpression(span{i + 1, end}, scope)
		i = end
	case i < to && q.word(i, "USING"):
		list := q.inside(i + 1)
		if !q.at(i + 1).Is("(") { // ClickHouse needs no brackets
			for q.at(end).Is(",") && end < to {
				end = q.conditionEnd(end+1, to)
			}
			list = span{i + 1, end}
		} else {
			end = list.to + 1
		}
		for _, column := range q.split(list) {
			b.conditions = append(b.conditions, blockCondition{span: column, scope: scope, limits: limitsOf(limited), left: len(left)})
		}
		q.readExpression(list, scope)
		i = end
	}
	for _, source := range filled {
		source.nullable = true
	}
	return i
}

// readFactor reads the table, function, derived table or bracket that s starts with, and returns its end.
func (q *queryText) readFactor(b *queryBlock, s span) int {
	i, source := s.from, &fromItem{block: b}
	around := queryBlock{outer: b.outer, ctes: b.ctes, nested: true}
	if q.mode.Dialect == sqltext.MySQL && q.match(i, "LATERAL", "(") {
		i, around.outer = i+1, &queryBlock{text: q, outer: b.outer, sources: slices.Clone(b.sources)}
	}
	switch {
	case i >= s.to:
		q.giveUp(i)
	case q.at(i).Is("(") && (q.startsQuery(i+1) || !q.clickHouse() && q.at(i+1).Is("VALUES")):
		source.query, i = q.readQuery(q.inside(i), around), q.after(i)
	case q.at(i).Is("(") && !q.clickHouse():
		q.readFrom(b, q.inside(i))
		return q.after(i)
	case q.match(i, "{", "OJ") && !q.clickHouse():
		q.readFrom(b, span{i + 2, q.closer(i)})
		return q.after(i)
	case q.word(i, "DUAL") && !q.clickHouse():
		return i + 1
	default:
		if source.name, i = q.tableName(i); !q.at(i).Is("(") {
			source.cte = q.findCommonTable(b, source.name)
			break
		}
		if source.function = true; q.clickHouse() && q.at(i-1).Is("view") && q.startsQuery(i+1) {
			source.query = q.readQuery(q.inside(i), queryBlock{nested: true})
		} else {
			q.readExpression(q.inside(i), &queryBlock{text: q, ctes: b.ctes})
		}
		i = q.after(i)
	}
	source.at = span{s.from, i}
	b.sources, q.sources = append(b.sources, source), append(q.sources, source)
	return q.readSuffix(source, span{i, s.to})
}

// readSuffix reads what may follow a source: partitions, an alias, index hints, FINAL and SAMPLE.
func (q *queryText) readSuffix(source *fromItem, s span) int {
	i := s.from
	if !q.clickHouse() && q.match(i, "PARTITION", "(") {
		source.before, i = span{i, q.after(i + 1)}, q.after(i+1)
	}
	as := q.at(i).Is("AS")
	if as {
		i++
	}
	reserved := q.joinAt(i) > i || q.word(i, "ON", "USING") || q.clickHouse() && q.word(i, "FINAL", "SAMPLE") ||
		!q.clickHouse() && q.word(i, "USE", "FORCE", "IGNORE", "FOR")
	if alias, next := q.namePart(i); i < s.to && next > i && (as || !reserved) {
		q.placed[i] = true
		if source.alias, i = alias, next; i < s.to && q.at(i).Is("(") {
			source.columns, i = q.nameList(i), q.after(i)
		}
	}
	source.after.from = i
	for i < s.to && !q.clickHouse() && q.word(i, "USE", "FORCE", "IGNORE") && q.at(i+1).IsAny("INDEX", "KEY") {
		for i += 2; q.at(i).IsAny("FOR", "JOIN", "ORDER", "GROUP", "BY"); {
			i++
		}
		if !q.at(i).Is("(") {
			q.giveUp(i)
		}
		q.nameList(i)
		i = q.after(i)
	}
	if q.clickHouse() && i < s.to && q.at(i).Is("FINAL") {
		i++
	}
	if q.clickHouse() && i < s.to && q.at(i).Is("SAMPLE") {
		for i++; q.at(i).Kind == sqltext.Number || q.at(i).Is("/"); {
			i++
		}
		if offset, has := source.block.clauses["OFFSET"]; has && offset.from == i+1 { // which clauseAt took for the block's
			source.sampleOffset = span{i, offset.to}
		}
	}
	source.after.to = i
	return i
}
