package rewrite

import (
	"strings"

	"sluice/sqltext"
)

// A reference is a place where a statement names a table.
type reference struct {
	tableWords
	// alias is quoted. unnamed means that it is the table's own name, and after is the token that follows both.
	alias   string
	unnamed bool
	after   int
	// list is the FROM whose list holds it, or -1.
	list int
	// changed means that the statement changes or redefines the table.
	changed bool
	// common, if set, is the WITH query that the name means.
	common *withQuery
	// whole is for TABLE t, and operand for x IN t.
	whole, operand bool
}

// endOfTables are the words that end a list of tables, and a condition after that.
var endOfTables = []string{"WHERE", "PREWHERE", "GROUP", "HAVING", "WINDOW", "QUALIFY", "ORDER", "LIMIT", "OFFSET", "FETCH", "UNION", "EXCEPT", "INTERSECT",
	"MINUS", "SETTINGS", "FORMAT", "INTO", "LOCK", "PROCEDURE", "RETURNING", "SET", "SELECT", "DUPLICATE", "PARALLEL"}

// afterTable are the other words that can follow a table without being its alias.
var afterTable = []string{"JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL", "STRAIGHT_JOIN", "ON", "USING", "FOR", "WITH", "USE", "FORCE", "IGNORE", "PARTITION"}

var afterClickHouseTable = []string{"FINAL", "SAMPLE", "ARRAY", "GLOBAL", "LOCAL", "ANY", "ALL", "ASOF", "SEMI", "ANTI", "PASTE"}

// isClause reports whether token i starts a clause. In MySQL some of ClickHouse's keywords are ordinary names.
func (p *phrase) isClause(i int) bool {
	if p.r.Mode.Dialect != sqltext.ClickHouse && p.at(i).IsAny("PREWHERE", "SETTINGS", "FORMAT", "PARALLEL") {
		return false
	}
	switch before := p.at(i - 1); {
	case !p.keyword(i, endOfTables...), before.IsAny("FOR", "CHARACTER"):
		return false
	case p.at(i).Is("DUPLICATE"):
		return p.match(i-1, "ON", "DUPLICATE", "KEY")
	case before.Is("*"): // unless it multiplies by a column with such a name
		return p.at(i-2).IsAny("SELECT", "DISTINCT", "ALL", ".", ",")
	default:
		return p.at(i).Is("SELECT") || before.Is("?") || p.endsOperand(i-1) && !p.keyword(i-1, "XOR", "RLIKE", "ESCAPE", "BINARY")
	}
}

// references returns each place where a table may be named. A statement that is no query names tables anywhere outside brackets.
func (p *phrase) references() (all []reference) {
	clickhouse := p.r.Mode.Dialect == sqltext.ClickHouse
	// lists holds, by bracket, the token that began the list of tables that is open there.
	lists := map[int]int{}
	for i := range p.list {
		level, before := p.parent(i), p.at(i-1)
		list, open := lists[level]
		switch {
		case p.startsTables(i-1) && before.Is("FROM"), before.IsAny("UPDATE", "USING") && level < 0 && p.changesRows(i-1):
			list, lists[level] = i-1, i-1
		case p.isClause(i):
			delete(lists, level)
			continue
		case p.keyword(i-1, "JOIN", "STRAIGHT_JOIN") && open && !p.at(i-2).Is("ARRAY"), open && before.IsAny(",", "(") && !p.inArrayJoin(list, i), open && p.match(i-2, "{", "oj"):
		default:
			if ref, ok := p.referenceAt(i); ok && p.looseReference(&ref) {
				all = append(all, ref)
			}
			continue
		}
		if (p.at(i).Is("(") || p.match(i, "{", "oj")) && !clickhouse {
			lists[i] = list
		} else if ref, ok := p.referenceAt(i); ok && !p.at(ref.to).Is("(") {
			// The backend would change the table's stand-in, and report success.
			ref.list, ref.changed = list, p.parent(list) < 0 && p.changesRows(list) && p.isTarget(ref, list)
			all = append(all, ref)
		}
	}
	commons := p.withQueries()
	for i := range all {
		all[i].common = p.withQueryOf(all[i], commons)
	}
	return all
}

// changesRows reports whether the list that token i starts is that of an UPDATE or a DELETE.
func (p *phrase) changesRows(i int) bool {
	verb := p.find(0, "SELECT", "INSERT", "UPDATE", "DELETE")
	return p.at(0).IsAny("UPDATE", "DELETE", "WITH") && p.at(verb).IsAny("UPDATE", "DELETE") && i >= verb && !p.at(i+1).Is("(")
}

// isTarget reports whether an UPDATE or a DELETE may change a table of its list.
func (p *phrase) isTarget(ref reference, list int) bool {
	verb := p.find(0, "UPDATE", "DELETE")
	names := span{verb + 1, p.find(verb, "USING", "WHERE")}
	if p.at(verb).Is("UPDATE") {
		names = span{p.find(verb, "SET") + 1, p.find(verb, "WHERE")}
	} else if !p.at(verb + 1).Is("FROM") {
		names.to = list
	}
	for _, item := range p.split(names) {
		if p.at(item.from).Is("FROM") {
			item.from++
		}
		// An unqualified column could be any table's, unless the external table has none of that name.
		if t, _ := p.r.externalTable(ref.tableWords); p.at(verb).Is("UPDATE") && !p.at(item.from+1).Is(".") && t != nil && (ref.from == list+1 || t.Has(p.value(item.from))) {
			return true
		}
		for i := item.from; i < item.to && !p.at(i).Is("="); i++ {
			if strings.EqualFold(p.r.Mode.Dialect.QuoteName(p.value(i)), ref.alias) {
				return true
			}
		}
	}
	return p.at(verb).Is("DELETE") && names.size() == 0
}

// inArrayJoin reports whether a comma before token i separates arrays.
func (p *phrase) inArrayJoin(list, i int) bool {
	for n := i - 1; n > list && p.r.Mode.Dialect == sqltext.ClickHouse; n-- {
		if p.parent(n) == p.parent(i) && p.keyword(n, "JOIN") {
			return p.at(n - 1).Is("ARRAY")
		}
	}
	return false
}

// looseReference reports whether a name outside a list of tables is a table's.
func (p *phrase) looseReference(ref *reference) bool {
	before := p.at(ref.from - 1)
	switch {
	case before.Is("."):
		return false
	case p.r.Mode.Dialect == sqltext.ClickHouse && before.Is("IN") && !p.at(ref.to).Is("(") && !p.at(0).Is("SHOW"):
		ref.operand, ref.unnamed = true, false
		return !p.isAlias(ref.from)
	case before.Is("TABLE") && p.r.Mode.Dialect != sqltext.ClickHouse && (ref.from == 1 || p.at(ref.from-2).IsAny("(", "UNION", "ALL", "DISTINCT", "EXCEPT", "INTERSECT", "AS") ||
		p.at(0).IsAny("INSERT", "REPLACE")):
		ref.whole = true
		return true
	}
	ref.changed = true
	if p.parent(ref.from) >= 0 {
		return false
	}
	switch verb := p.at(0); {
	case verb.IsAny("INSERT", "REPLACE", "LOAD", "SELECT", "WITH"):
		return before.IsAny("INTO", "TABLE", "IGNORE") && !verb.IsAny("SELECT", "WITH") && p.find(0, "SELECT") > ref.from
	case verb.IsAny("RENAME", "EXCHANGE"):
		return before.IsAny("TABLE", "TABLES", "TO", "AND", ",")
	case verb.Is("CREATE"):
		return before.IsAny("TABLE", "VIEW", "EXISTS", "LIKE", "TO", "DICTIONARY") && ref.from < p.find(0, "SELECT") ||
			before.IsAny("AS", "ON") && ref.from < p.find(0, "SELECT", "ENGINE") && !p.at(ref.to+1).Is("SELECT")
	case verb.IsAny("ALTER", "TRUNCATE", "OPTIMIZE", "ANALYZE", "CHECK", "CHECKSUM", "REPAIR", "DETACH", "HANDLER"):
		return ref.from == 1 || before.Is("TABLE") || p.match(ref.from-2, "RENAME", "TO") || ref.from == 4 && before.Is("EXISTS")
	}
	return false
}

func (p *phrase) referenceAt(i int) (ref reference, ok bool) {
	ref.list = -1
	if ref.tableWords, ok = p.tableAt(i); !ok {
		return ref, false
	}
	name, next := ref.name, p.at(ref.to)
	switch ref.after = ref.to; {
	case next.Is("AS"):
		name, ref.after = p.value(ref.to+1), ref.to+2
	case next.IsName() && !p.isClause(ref.to) && !next.IsAny(afterTable...) && (p.r.Mode.Dialect != sqltext.ClickHouse || !next.IsAny(afterClickHouseTable...)):
		name, ref.after = p.value(ref.to), ref.to+1
	default:
		ref.unnamed = true
	}
	ref.alias = p.r.Mode.Dialect.QuoteName(name)
	return ref, true
}
