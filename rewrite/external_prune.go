package rewrite

import (
	"slices"
	"strings"

	"sluice/external/rows"
	"sluice/sqltext"
)

// A condition on partition columns alone has the same value for every row of a
// partition, so the backend can evaluate it once for each, before any is read.

// steadyWords are the keywords and functions that such a condition may hold: their result depends on their arguments alone.
var steadyWords = strings.Fields(`AND OR NOT XOR IS NULL TRUE FALSE IN BETWEEN LIKE ILIKE RLIKE REGEXP ESCAPE DIV MOD CASE WHEN THEN ELSE END
	INTERVAL SECOND MINUTE HOUR DAY WEEK MONTH QUARTER YEAR DATE DATETIME TIMESTAMP AS CHAR SIGNED UNSIGNED BINARY X _utf8mb4 _binary
	String Date32 DateTime64 Int32 Int64 UInt32 UInt64 Nullable Array
	ABS CAST COALESCE CONCAT DATE_ADD DATE_FORMAT DATE_SUB DATEDIFF DAYOFMONTH DAYOFWEEK GREATEST IF IFNULL ISNULL LAST_DAY LEAST LEFT LENGTH LOWER NULLIF
	RIGHT STR_TO_DATE SUBSTR SUBSTRING TO_DAYS TRIM UPPER WEEKDAY ADDDATE SUBDATE
	addDays addMonths dateDiff endsWith formatDateTime has isNotNull match startsWith subtractDays subtractMonths toDate toDate32 toDateTime toDateTime64 toDayOfMonth toDayOfWeek
	toInt32 toInt64 toIntervalDay toIntervalMonth toMonday toMonth toStartOfDay toStartOfMonth toStartOfQuarter toStartOfWeek toStartOfYear toString toUInt32 toUInt64 toYear toYYYYMM toYYYYMMDD`)

// clockWords are steady within one statement only.
var clockWords = strings.Fields(`NOW CURDATE CURRENT_DATE CURRENT_TIMESTAMP UTC_DATE UTC_TIMESTAMP today yesterday`)

// prune gives a read the conditions by which its partitions can be picked.
func (p *phrase) prune(ref reference, read *Read) {
	conditions, alone := p.conditionsOn(ref)
	for _, condition := range conditions {
		keys, bare, clock, steady := p.examine(condition, ref, read.Table.Keys())
		// Among several tables a bare name may be ambiguous, which the backend must get to say. ClickHouse takes it for the first one's.
		settles := alone || !bare
		if !steady || !keys || !settles && (clock || p.r.Mode.Dialect == sqltext.ClickHouse && ref.from != ref.list+1) {
			continue
		}
		if read.Conditions = append(read.Conditions, "("+p.source(condition)+")"); settles {
			read.Settled = append(read.Settled, p.replace(condition, "1"))
		}
	}
}

// conditionsOn returns those that a row of a table must meet to count in its query, and whether the query has no other table.
func (p *phrase) conditionsOn(ref reference) (conditions []span, alone bool) {
	if ref.list < 0 || p.parent(ref.list) != p.parent(ref.from) || p.at(ref.after).Is("(") {
		return nil, false
	}
	end, joined := p.clauseEnd(ref.list+1), ref.from > ref.list+1
	for i := ref.list + 1; i < end; i = p.after(i) {
		// An outer join makes rows of NULL for those that are missing, and ClickHouse's other kinds pick among those that are there.
		if p.keyword(i, "RIGHT", "FULL", "ANY", "ASOF", "SEMI", "ANTI", "PASTE", "SAMPLE") && !p.at(i+1).Is("(") || p.keyword(i, "LEFT") && i < ref.from && !p.at(i+1).Is("(") {
			return nil, false
		}
		joined = joined || p.at(i).IsAny("JOIN", "STRAIGHT_JOIN", ",")
	}
	if !p.at(end).Is("WHERE") || p.parent(end) != p.parent(ref.from) {
		return nil, false
	}
	return p.conjuncts(span{end + 1, p.clauseEnd(end + 1)}), !joined
}

// clauseEnd returns where the clause that holds token i ends.
func (p *phrase) clauseEnd(i int) int {
	for i < len(p.list) && !p.at(i).IsAny(")", ";") && !p.isClause(i) && !p.match(i, "ON", "DUPLICATE", "KEY") && !p.match(i, "FOR", "UPDATE") && !p.match(i, "FOR", "SHARE") {
		i = p.after(i)
	}
	return min(i, len(p.list))
}

// conjuncts splits a condition at each AND that joins two conditions of the whole.
func (p *phrase) conjuncts(s span) (all []span) {
	for s.size() > 2 && p.at(s.from).Is("(") && p.closer(s.from) == s.to-1 && !p.at(s.from+1).IsAny("SELECT", "WITH") {
		s = span{s.from + 1, s.to - 1}
	}
	var parts []span
	from, cases, between := s.from, 0, 0
	for i := s.from; i < s.to; i = p.after(i) {
		switch {
		case p.keyword(i, "CASE"):
			cases++
		case p.keyword(i, "END") && cases > 0:
			cases--
		case cases > 0:
		case p.keyword(i, "OR", "XOR", "AS"), p.at(i).IsAny("|", ":", ","), p.at(i).Is("?") && p.r.Mode.Dialect == sqltext.ClickHouse:
			return []span{s}
		case p.keyword(i, "BETWEEN"):
			between++
		case p.keyword(i, "AND") && between > 0:
			between--
		case p.keyword(i, "AND"):
			parts, from = append(parts, span{from, i}), i+1
		}
	}
	if parts == nil {
		return []span{s}
	}
	for _, part := range append(parts, span{from, s.to}) {
		all = append(all, p.conjuncts(part)...)
	}
	return all
}

// examine reports whether a condition names partition columns, whether without their
// table, whether it reads the clock, and whether it holds nothing else that can vary.
func (p *phrase) examine(s span, ref reference, keys []rows.Column) (named, bare, clock, steady bool) {
	clickhouse := p.r.Mode.Dialect == sqltext.ClickHouse
	isKey := func(i int) bool {
		return p.at(i).IsName() && !p.at(i+1).IsAny("(", ".") && slices.ContainsFunc(keys, func(c rows.Column) bool {
			return c.Name == p.value(i) || !clickhouse && strings.EqualFold(c.Name, p.value(i))
		})
	}
	for i := s.from; i < s.to; i++ {
		switch token := p.at(i); {
		case clickhouse && p.isParameter(i) && !p.at(i+3).Is("Identifier") && !p.has("SETTINGS"):
			i = p.closer(i)
		case token.Is("@") && p.at(i+1).IsName() && !p.has(":"):
			i++
		case token.IsName() && p.at(i+1).Is(".") && p.r.Mode.Dialect.QuoteName(p.value(i)) == ref.alias && isKey(i+2):
			named, i = true, i+2
		case isKey(i) && (!clickhouse || !p.isRenamed(i)):
			named, bare = true, true
		case token.IsAny(clockWords...) && (p.at(i+1).Is("(") || strings.HasPrefix(strings.ToUpper(token.Text), "CURRENT_")):
			clock = true
		case token.IsAny(steadyWords...) && !p.mayBeColumn(i):
		case token.Kind == sqltext.String, token.Kind == sqltext.Number, token.Kind == sqltext.Symbol && !token.IsAny("@", "{", "."):
		default:
			return false, false, false, false
		}
	}
	// A setting of the query's own could change what the condition means.
	return named, bare, clock, s.size() > 0 && (!clickhouse || !p.has("session_timezone", "transform_null_in"))
}

// mayBeColumn reports whether a steady word stands where a column of that name could.
func (p *phrase) mayBeColumn(i int) bool {
	reserved := p.at(i).IsAny("AND", "OR", "NOT", "XOR", "IS", "NULL", "TRUE", "FALSE", "IN", "BETWEEN", "LIKE", "CASE", "WHEN", "THEN", "ELSE", "INTERVAL", "AS", "_utf8mb4", "_binary")
	return !reserved && !p.at(i+1).Is("(") && p.at(i+1).Kind != sqltext.String && !p.at(i-1).IsAny("AS", ":") &&
		p.at(i-1).Kind != sqltext.Number && p.at(i-1).Kind != sqltext.String && !p.at(i-1).Is(")")
}

// isRenamed reports whether the statement gives a name to an expression, which ClickHouse then prefers to the column.
func (p *phrase) isRenamed(name int) bool {
	for i := range p.list {
		before := p.at(i - 1)
		implicit := before.Kind != sqltext.Word && p.endsOperand(i-1) && i > 0 || before.Kind == sqltext.Word && p.at(i+1).IsAny(",", "FROM") && p.endsOperand(i-1) && !before.IsAny("SELECT", "DISTINCT")
		if p.at(i).IsName() && p.value(i) == p.value(name) && (before.Is("AS") || implicit) {
			return true
		}
	}
	return false
}
