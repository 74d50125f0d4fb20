package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/policies"
)

// A definitionHead is the start of a statement that creates, changes or drops something.
type definitionHead struct {
	// kind is TABLE, VIEW or the like, and at its place.
	kind string
	at   int
	// target is the span of the name that follows.
	target span
	name   policies.Name
	// creates means that it replaces nothing that is there.
	creates bool
}

func (q *queryText) definitionHead() definitionHead {
	h := definitionHead{kind: "TABLE"}
	for h.at == 0 || q.at(h.at-1).Is("=") && h.at < len(q.list) { // as in DEFINER = user
		h.at = q.find(h.at+1, "TABLE", "TABLES", "VIEW", "INDEX", "DATABASE", "SCHEMA", "PROCEDURE", "FUNCTION", "TRIGGER", "EVENT",
			"PACKAGE", "DICTIONARY", "DICTIONARIES", "SEQUENCE", "USER", "ROLE", "POLICY", "QUOTA", "PROFILE", "COLLECTION", "SERVER", "TABLESPACE")
	}
	if q.at(0).IsAny("TRUNCATE", "RENAME") && !q.namesKind(h.at) {
		h.at = 0
	} else {
		h.kind = strings.ToUpper(q.at(h.at).Text)
	}
	i := h.at + 1
	for q.word(i, "IF", "NOT", "EXISTS", "EMPTY") || q.word(i, "FROM") && h.kind == "TABLES" {
		i++
	}
	parts, next := q.chain(i)
	if h.target = (span{i, next}); len(parts) > 0 {
		h.name.Table = parts[len(parts)-1]
	}
	if len(parts) > 1 {
		h.name.Database = parts[0]
	}
	h.creates = q.at(0).Is("CREATE") && !q.match(1, "OR", "REPLACE")
	return h
}

// namesKind reports whether token i of TRUNCATE or RENAME says what it is for. They can leave TABLE out, so it may be a name.
func (q *queryText) namesKind(i int) bool {
	switch {
	case i > 2, i == 2 && !q.at(1).IsAny("ALL", "TEMPORARY"), q.ends(i + 1), q.at(i + 1).Is("TO"):
		return false
	case q.clickHouse():
		return q.at(i).IsAny("TABLE", "DATABASE", "DICTIONARY") || q.match(i, "TABLES", "FROM")
	}
	return q.at(i).Is("TABLE") || q.at(0).Is("RENAME") && q.at(i).IsAny("TABLES", "USER")
}

// definition polices CREATE, ALTER, DROP and their like.
func (p *policer) definition() {
	q := p.top
	h, all := q.definitionHead(), q.all()
	p.fleeting = true // its strings matter
	if p.policing.Defines = (&Defining{}); h.kind == "TABLE" && (q.at(0).Is("TRUNCATE") || q.find(0, "TEMPORARY") < h.at) {
		p.policing.Defines = nil
	}
	verb, copies := q.at(0), q.find(0, "MATERIALIZED", "LIVE", "WINDOW") < h.at || h.kind == "EVENT" || q.holds("MODIFY", "QUERY")
	switch {
	case slices.Contains([]string{"USER", "ROLE", "QUOTA", "PROFILE", "COLLECTION"}, h.kind) && q.find(0, "=") > h.at:
		p.policing.Defines = nil
		return
	case verb.IsAny("ATTACH", "UNDROP", "RESTORE", "IMPORT") && !p.user.IsAdmin():
		p.deny("%s can bring a protected table's rows in under another name; it takes an admin", verb.Text)
	case h.kind == "DATABASE", h.kind == "SCHEMA", h.kind == "TABLES" && verb.Is("TRUNCATE"):
		p.changeDatabase(h)
		return
	case h.kind == "TABLE" && verb.IsAny("CREATE", "REPLACE"):
		if start := q.tableQueryAt(h); start < all.to {
			p.createFromQuery(h, span{start, all.to})
			return
		}
	}
	if h.kind != "TABLE" && !verb.IsAny("DROP", "DETACH") || verb.IsAny("RENAME", "EXCHANGE") {
		p.needFresh()
	}
	p.checkDefinition(h, all, copies)
	if p.policing.Defines != nil && (verb.IsAny("RENAME", "EXCHANGE") || verb.Is("ALTER") && h.kind == "TABLE") {
		p.followRenames(h)
	}
}

// tableQueryAt returns where the query of CREATE TABLE ... SELECT starts, or the end.
func (q *queryText) tableQueryAt(h definitionHead) int {
	i := h.target.to
	for i < len(q.list) && (!q.startsQuery(i) || q.match(i, "WITH", "SYSTEM") || q.clickHouse() && !q.at(i-1).Is("AS")) {
		i = q.after(i)
	}
	return i
}

func (p *policer) createFromQuery(h definitionHead, query span) {
	q := p.top
	// The head is judged as a text of its own.
	head := newQueryText(tokenize(q.text[:q.at(query.from).Pos], q.mode), "", p.nesting)
	head.parameter, p.top = q.parameter, head
	p.checkDefinition(h, head.all(), false)
	p.top = q
	for i := range query.from {
		q.placed[i] = true
	}
	if name := p.fullName(q, h.name); p.tables[name] != nil && !p.tables[name].trusted {
		p.refuse(&reachCause{table: name}, "only a user who sees all of it can write to it, unless its policies have GRANT TRUSTED")
	}
	p.query(func() { q.readQuery(query, queryBlock{}) })
}

// needAdmin keeps all others from changing a protected table.
func (p *policer) needAdmin(name policies.Name) {
	if p.protected[name] != nil && !p.user.IsAdmin() {
		stop(Refusef(Denied, "%s has an access policy, so only an admin can rename, alter, truncate or drop it", name))
	}
}

// checkDefinition judges the names in a statement that is stored, or that changes what is.
func (p *policer) checkDefinition(h definitionHead, s span, copies bool) {
	q, admin := p.top, p.user.IsAdmin()
	verb, temporary := q.at(0), q.find(0, "TEMPORARY") < h.at
	removes := verb.IsAny("DROP", "TRUNCATE", "DETACH")
	program := slices.Contains([]string{"PROCEDURE", "FUNCTION", "TRIGGER", "EVENT", "PACKAGE"}, h.kind)
	if q.forgetReading(); !removes && (!admin || copies) {
		p.checkSystemNames(q, true)
	}
	if q.clickHouse() && temporary && !removes {
		p.checkTemporaryDefinition(h)
	}
	if !removes && !admin {
		if h.kind == "EVENT" && verb.Is("ALTER") {
			p.deny("ALTER EVENT can start a stored text, or give its names another meaning; it takes an admin")
		}
		p.checkEngine(h)
		if program && q.has("PREPARE", "EXECUTE") {
			p.deny("a stored program with dynamic SQL could read any table; it takes an admin")
		}
	}
	if q.clickHouse() && verb.Is("ALTER") && q.has("UPDATE", "DELETE") && !q.has("TTL") {
		p.opaque("a mutation among other commands")
	}
	var reaches *reachCause
	for _, use := range p.usesIn(q, true) {
		isTarget := use.at >= h.target.from && use.at < h.target.to
		if use.use == byCalling && (isTarget || !program && !q.isCall(use.at)) || program && isTarget ||
			use.use == byWriting && !program && !verb.IsAny("RENAME", "EXCHANGE") || (h.kind == "TABLE" || h.kind == "INDEX") && p.isBeside(h, use) {
			continue
		}
		hidden := p.reach(use.policyObject, true)
		switch {
		case isTarget && temporary && !removes && hidden != nil:
			p.refuse(hidden, "no temporary table can take the name %s", use.Table)
		case isTarget && h.creates && h.kind != "INDEX", isTarget && temporary:
			continue
		case isTarget, removes, h.kind == "INDEX", verb.IsAny("RENAME", "EXCHANGE", "ALTER") && h.kind != "VIEW" && !program && !q.at(use.at-1).Is("REFERENCES") && !copies,
			h.kind == "TRIGGER" && use.at < q.find(0, "EACH"):
			p.needAdmin(use.Name)
		}
		if hidden != nil && !removes && (!isTarget || h.kind != "VIEW" && verb.IsAny("ALTER", "RENAME", "EXCHANGE")) {
			reaches = hidden
		}
	}
	switch {
	case reaches == nil:
	case copies:
		p.refuse(reaches, "a materialized view or an event would copy its rows outside the policy")
	case h.kind == "VIEW" && !temporary && !verb.IsAny("RENAME", "EXCHANGE"):
		p.defineView(h, s)
	case h.kind == "TABLE" && verb.IsAny("CREATE", "REPLACE") && admin && (q.has("CLONE") || q.mayHoldQuery(h)):
		p.refuse(reaches, "Sluice cannot filter this form of CREATE TABLE; use CREATE TABLE ... AS SELECT")
	case !admin || temporary:
		p.refuse(reaches, "only an admin can name it in %s %s", strings.ToUpper(verb.Text), h.kind)
	}
}

// storesRows matches the engines that hold only what is inserted. A file could be in the format Values.
var storesRows = regexp.MustCompile(`^(Memory|(Tiny|Stripe)?Log|\w*MergeTree|Set|Join|Null)$`).MatchString

// checkTemporaryDefinition refuses what could read another table, since no survey finds a temporary object.
func (p *policer) checkTemporaryDefinition(h definitionHead) {
	q, rows := p.top, Snapshot{policies: p.PolicyMap}
	reads := h.kind != "TABLE" || q.find(h.target.to, "AS")+1 < q.all().to
	for i := h.target.to; i < len(q.list); i++ {
		reads = reads || q.at(i).IsName() && (q.isEngine(i) && !storesRows(q.value(i)) || (q.isCall(i) || q.at(i).Is("IN")) && rows.readsByName(q.value(i)))
	}
	if reads {
		p.deny("Sluice cannot follow a temporary view, or a temporary table that reads another; use CREATE TEMPORARY TABLE ... AS SELECT")
	}
}

// isBeside reports whether a name in a table's definition is that of a column, or of a table that only lends its columns.
func (p *policer) isBeside(h definitionHead, use nameUse) bool {
	q, i := p.top, use.at
	for q.at(i - 1).Is(".") {
		i -= 2
	}
	switch before, engine := q.at(i-1), p.Schema.Relations[use.Name].Engine; {
	case i < 0, use.use == byCalling, !q.at(use.at).IsName():
		return false
	case before.IsAny("LIKE", "AS") && q.at(0).Is("CREATE") && i > h.target.from && !q.at(i-2).Is("CLONE") && (q.parent(i) < 0 || !q.clickHouse()):
		return !q.clickHouse() || q.has("ENGINE") || ownRows(strings.ToLower(engine)) && !strings.HasPrefix(engine, "Replicated") && p.Schema.Relations[use.Name].Text == ""
	case q.clickHouse() && (q.hasTableAfterIn() || q.parent(i) >= 0 && q.parent(i) != h.target.to && q.isCall(q.parent(i)-1)), q.has("UNION"), i < use.at:
		return false
	default:
		return q.parent(i) >= 0 && !before.Is("REFERENCES") && !q.mayHoldQuery(h) || before.IsAny("ADD", "COLUMN", "MODIFY", "CHANGE", "AFTER", "BY")
	}
}

func (q *queryText) mayHoldQuery(h definitionHead) bool {
	return slices.ContainsFunc(q.list[min(h.target.to, len(q.list)):], func(t token) bool { return t.IsAny("SELECT", "TABLE", "FROM") })
}

// checkEngine refuses a table that could read a protected one without naming it.
func (p *policer) checkEngine(h definitionHead) {
	q := p.top
	if h.kind == "DICTIONARY" && q.has("SOURCE") {
		p.deny("a dictionary's source runs outside the policies; it takes an admin")
	}
	if q.clickHouse() && (q.holds("FETCH", "PART") || q.holds("FETCH", "PARTITION")) && p.protectsReplicas() {
		p.deny("FETCH could copy from a protected table's replica; it takes an admin")
	}
	for i := range q.list {
		engine := strings.ToLower(q.value(i))
		named := q.match(i-2, "ENGINE", "=") || q.at(i-1).Is("ENGINE") && !q.at(i).Is("=")
		switch {
		case q.clickHouse() && engine == "values" && (q.at(i-1).IsAny("(", ",", "=") && !q.at(i+1).IsName()):
			p.deny("data in the format Values can hold subqueries; use another format")
		case !named || q.parent(i) >= 0 || q.at(i-2).IsAny("ADD", "COLUMN") || h.kind == "PROCEDURE" && !q.at(i-1).Is("="):
		case strings.HasPrefix(engine, "replicated") && strings.Contains(q.value(i+2), "/") && p.protectsReplicas():
			p.deny("a replica's path could be that of a protected table; leave it out, or ask an admin")
		case !ownRows(engine) && (!q.clickHouse() || !p.namesKnownTables(q, i)):
			p.deny("Sluice cannot tell which tables the engine %s reads; it takes an admin", q.value(i))
		}
	}
}

func (p *policer) protectsReplicas() bool {
	for name := range p.tables {
		if strings.HasPrefix(p.Schema.Relations[name].Engine, "Replicated") {
			return true
		}
	}
	return false
}
