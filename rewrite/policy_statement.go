package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// statement polices p.top, whatever its verb.
func (p *policer) statement() {
	q := p.top
	all, verb := q.all(), q.at(0)
	p.checkText()
	switch explains := verb.IsAny("DESCRIBE", "DESC", "EXPLAIN"); {
	case all.size() == 0:
	case q.clickHouse() && q.holds("PARALLEL", "WITH"):
		p.opaque("PARALLEL WITH")
	case q.mayBeExpression():
		p.opaque("its first word for an alias too")
	case q.startsQuery(0), verb.Is("("), !q.clickHouse() && verb.IsAny("UPDATE", "DELETE", "VALUES"):
		p.query(func() { q.readQuery(all, queryBlock{}) })
	case verb.Is("INSERT"), verb.Is("REPLACE") && !q.clickHouse(), q.match(0, "LOAD", "DATA"), q.match(0, "LOAD", "XML"):
		p.query(func() { q.readInsert(all) })
	case q.clickHouse() && q.mutationAt() > 0:
		p.query(func() { q.readMutation(all) })
	case verb.IsAny("CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME", "EXCHANGE", "ATTACH", "DETACH", "UNDROP", "REPLACE", "RESTORE", "IMPORT"):
		p.definition()
	case slices.ContainsFunc(q.list[:all.to], func(t token) bool { return t.Is(";") }):
		p.opaque("other statements inside it")
	case verb.IsAny("USE", "GRANT", "REVOKE", "BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "START", "XA", "UNLOCK", "FLUSH", "HELP", "DEALLOCATE"),
		verb.IsAny("SHOW", "EXISTS") && !q.has("(", "WHERE"), explains && q.describesTable():
	case verb.Is("LOCK") && !q.clickHouse():
		p.lockLookups()
	case verb.IsAny("PREPARE", "EXECUTE") && !q.clickHouse() && !q.has("("): // checkDynamic and checkExecute police their text
	case verb.Is("SHOW") && q.find(0, "WHERE") < q.find(0, "("):
		where := q.find(0, "WHERE")
		for i := range where {
			q.placed[i] = true
		}
		p.expressions(span{where + 1, all.to})
	case verb.IsAny("SET", "DO", "CALL") && !q.at(1).Is("STATEMENT"):
		p.expressions(span{1, all.to})
	case explains && q.clickHouse() && !verb.Is("EXPLAIN"):
		if all.from++; q.at(1).Is("TABLE") {
			all.from++
		}
		if q.word(all.from, "SELECT", "WITH") {
			p.query(func() { q.readQuery(all, queryBlock{}) })
		} else {
			p.expressions(all)
		}
	case p.user.IsAdmin() && !q.has("SELECT") && (verb.IsAny("OPTIMIZE", "CHECK", "REPAIR", "SYSTEM") || verb.Is("ANALYZE") && q.find(0, "TABLE", "TABLES") < 3):
	case verb.Is("HANDLER") && q.has("READ"):
		p.deny("HANDLER ... READ does not say which table it reads; use SELECT")
	case verb.Is("BACKUP") && q.has("DATABASE", "ALL"), verb.Is("CLONE"):
		p.deny("%s copies whole databases", verb.Text)
	default:
		p.opaque(strings.ToUpper(verb.Text))
	}
}

// mayBeExpression reports whether ClickHouse, with implicit_select, could take the statement's verb for an alias or a function.
func (q *queryText) mayBeExpression() bool {
	if !q.clickHouse() || q.at(0).Is("(") || q.startsQuery(0) {
		return false
	}
	for i := 1; i < len(q.list); i++ {
		if name, next := q.namePart(i); name == q.value(0) && q.mayDefineAlias(i) && !q.at(next).IsAny("COLUMN", "OPTION", "INDEX", "PARTITION") {
			return true
		}
	}
	return q.isCall(0) && !q.at(0).IsAny("DESCRIBE", "DESC")
}

// describesTable reports whether the statement is DESCRIBE t.
func (q *queryText) describesTable() bool {
	i := 1
	if q.clickHouse() && q.at(i).Is("TABLE") {
		i++
	}
	_, next := q.chain(i)
	if q.clickHouse() {
		return !q.at(0).Is("EXPLAIN") && !q.word(i, "SELECT", "WITH", "FROM") && !q.has("(")
	}
	return !q.word(i, "SELECT", "TABLE", "DELETE", "UPDATE", "INSERT") && (q.ends(next) || q.ends(next+1))
}

// checkText holds the statement to the rules that need no grammar.
func (p *policer) checkText() {
	q := p.top
	if q.full() {
		stop(errTooManyTokens)
	}
	if q.at(len(q.list)-1).Kind == sqltext.Unsure {
		stop(p.r.unsure())
	}
	if q.clickHouse() {
		p.checkClickHouseText()
	}
	for i, token := range q.list {
		if what := q.showsSessions(i, p.user.IsAdmin()); what != "" {
			p.deny("%s can show hidden rows, or other users' statements", what)
		}
		switch {
		case q.clickHouse():
		case token.Text[0] == '"':
			p.needMode()
		case token.IsName() && strings.HasPrefix(q.value(i), "#mysql50#"):
			p.deny("a name that starts with #mysql50# can stand for any table")
		case token.IsName() && !isASCII(token.Text):
			if p.needMode(); !q.mode.Session.Unicode() && p.hasWideNames() {
				p.deny("Sluice cannot tell what a name outside ASCII means in this character set; use utf8mb4")
			}
		}
	}
	if q.has("TEMPORARY") && q.has("CREATE", "REPLACE", "ATTACH") || q.has("RENAME") && p.session.temporary != "" {
		p.checkTemporary()
	}
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > 127 })
}

func (p *policer) hasWideNames() bool {
	for o := range p.causes {
		if !isASCII(o.String()) || o.use == byCalling {
			return true
		}
	}
	return false
}

// checkTemporary notes the names that temporary tables may take, and keeps them from those that policies rely on.
func (p *policer) checkTemporary() {
	q := p.top
	for i := range q.list {
		if !q.at(i-1).IsAny("TABLE", "EXISTS", "TO", "AS", "RENAME", "SEQUENCE") || q.word(i, "IF", "SELECT") {
			continue
		}
		if parts, _ := q.chain(i); len(parts) > 0 {
			name := parts[len(parts)-1]
			if p.consulted[policies.Loosely(name)] && !q.clickHouse() {
				p.deny("a policy looks rights up in %s, so no temporary table can take that name", name)
			}
			p.noteTemporary(name)
		}
	}
}

// expressions polices a statement that is a list of them.
func (p *policer) expressions(s span) {
	p.query(func() { p.top.readExpression(s, &queryBlock{text: p.top}) })
}

// query polices a statement that read can make sense of.
func (p *policer) query(read func()) {
	if construct := p.top.attempt(read); construct != "" {
		p.opaque(construct)
		return
	}
	p.resolve(p.top)
	if !slices.ContainsFunc(p.top.sources, (*fromItem).changes) {
		return
	}
	p.needPlainMode()
	p.lambda, p.fullText = p.top.clickHouse() && p.top.hasLambda(), slices.ContainsFunc(p.texts, func(q *queryText) bool { return q.has("AGAINST") })
	p.weigh()
	p.filter(p.top)
}

// needPlainMode refuses a MySQL session that would read a policy otherwise than as it was meant.
func (p *policer) needPlainMode() {
	if p.needMode(); !p.top.clickHouse() && p.r.Mode.Session.Odd != "" {
		p.deny("under the sql_mode %s a policy could mean something else; take it out of sql_mode", p.r.Mode.Session.Odd)
	}
	if !p.top.clickHouse() && strings.Contains(p.top.text, "/*+") && setsMode(p.top.text) {
		p.deny("under a hint's sql_mode a policy could mean something else; use SET")
	}
}

var setsMode = regexp.MustCompile(`(?is)/\*\+.*SET_VAR\W+sql_mode`).MatchString

// opaque lets a statement run that Sluice cannot filter, if no name in it leads to anything hidden.
func (p *policer) opaque(construct string) {
	q := p.top
	q.forgetReading()
	if p.needFresh(); q.has("CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "EXCHANGE") {
		p.policing.Defines = &Defining{}
	}
	p.checkSystemNames(q, true)
	for _, use := range p.usesIn(q, true) {
		if c := p.reach(use.policyObject, true); c != nil && (use.use != byWriting || q.has("INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD")) {
			p.refuse(c, "Sluice cannot filter %s in a statement with %s", use.Name, construct)
		}
		if p.policing.Defines != nil {
			p.needAdmin(use.Name)
		}
	}
	if p.policing.Defines != nil && q.has("DATABASE", "SCHEMA") && !p.user.IsAdmin() {
		stop(Refusef(Denied, "with access policies in force, user %s can change a database only in a statement by itself", p.user.Name))
	}
}

// forgetReading leaves a text as if nothing were known of it, so any name in it may be an alias.
func (q *queryText) forgetReading() {
	q.placed, q.sources = map[int]bool{}, nil
	for i := range q.list {
		if name, next := q.namePart(i); next > i && q.mayDefineAlias(i) {
			q.aliases[name] = true
		}
	}
}

// lockLookups adds to LOCK TABLES those that the policies of its tables read, without which they could not be.
func (p *policer) lockLookups() {
	q := p.top
	var locked, wanted []policies.Name
	for _, item := range q.split(span{2, q.all().to}) {
		if parts, _ := q.chain(item.from); len(parts) == 1 {
			locked = append(locked, p.fullName(q, policies.Name{Table: parts[0]}))
		} else if len(parts) == 2 {
			locked = append(locked, p.fullName(q, policies.Name{Database: parts[0], Table: parts[1]}))
		}
	}
	for i := 0; i < len(locked)+len(wanted); i++ {
		rule := p.tables[slices.Concat(locked, wanted)[i]]
		if rule == nil {
			continue
		}
		for _, policy := range rule.all() {
			lookups, _, _ := readPolicy(policy, p.mode, p.nesting)
			for _, source := range lookups.sources {
				if name := p.fullName(lookups, source.name); source.isNamed() && !slices.Contains(locked, name) && !slices.Contains(wanted, name) {
					wanted = append(wanted, name)
					q.putAfter(1, " "+p.quoted(name)+source.aliasClause(q.mode.Dialect)+" READ,")
				}
			}
		}
	}
}
