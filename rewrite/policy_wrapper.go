package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// innerName is what a protected table is called inside its wrapper. On ClickHouse an alias
// of the user's would outrank it, so there it is a name that the statement does not have.
func (p *policer) innerName(s *fromItem) string {
	if !p.top.clickHouse() {
		return p.mode.Dialect.QuoteName(s.table.Table)
	}
	if p.inner == "" {
		p.inner = p.unusedName("_row")
	}
	return p.inner + strings.Repeat("_", len(p.within))
}

// mergesRows matches the engines for which it matters whether a filter runs before FINAL.
var mergesRows = regexp.MustCompile(`(ing|Graphite)MergeTree$`).MatchString

// wrapper returns the subquery that gives what the user may see of a table.
func (p *policer) wrapper(s *fromItem) string {
	q, inner := s.block.text, p.innerName(s)
	p.checkColumns(s)
	p.refuseFullText(s)
	from := p.quoted(s.table)
	if s.view != nil {
		from = p.viewQuery(s)
	}
	if s.before.size() > 0 {
		from += " " + p.spell(q, s.before, nil)
	}
	if q.clickHouse() || s.view != nil {
		from += " AS " + inner
	}
	for _, words := range []span{s.after, s.sampleOffset} {
		if words.size() > 0 {
			from += " " + p.spell(q, words, nil)
		}
	}
	conditions, later := p.conditionsOn(s, inner, nil), p.conditionsOn(&fromItem{}, inner, slices.Concat(s.filters, s.moved))
	if s.rule.looksUp && p.outerJoins && !p.barrier && len(conditions) > 0 {
		// MySQL 8.4.2 can crash on a semi-join inside an outer join whose condition is false.
		conditions = []string{"CASE WHEN " + strings.Join(conditions, " AND ") + " THEN TRUE END"}
	}
	if s.early != "" {
		conditions = append(conditions, s.early)
	}
	if len(conditions) > 0 && slices.ContainsFunc(p.twinsOf(s.table), func(twin policies.Name) bool { return mergesRows(p.Schema.Relations[twin].Engine) }) {
		from, conditions = from+" PREWHERE "+strings.Join(conditions, " AND "), nil
	}
	if conditions = append(conditions, later...); len(conditions) > 0 {
		from += " WHERE " + strings.Join(conditions, " AND ")
	}
	if p.barrier && !q.trusted && (len(s.rule.rows) > 0 || !q.clickHouse()) {
		from += barrierLimit
	}
	if lock, has := s.block.clauses["LOCK"]; has { // which does not reach into a subquery
		words, of := lock, q.find(lock.from, "OF")
		if words.to = min(of, lock.to); of < lock.to {
			lock.from = min(q.find(of, "NOWAIT", "SKIP"), lock.to)
		} else {
			lock.from = lock.to
		}
		from += " " + p.spell(q, words, nil) + " " + p.spell(q, lock, nil)
	}
	sql := "(SELECT " + p.selectList(s, inner) + " FROM " + from + ")"
	if q.clickHouse() && (p.lambda || len(p.top.withAliases) > 0) && !q.trusted {
		return "view" + sql // which no alias reaches into: one for a lambda could stand in for equals()
	}
	return sql
}

func (p *policer) refuseFullText(s *fromItem) {
	q := s.block.text
	for i := 0; p.fullText && i < len(q.list); i++ {
		if q.match(i, "MATCH", "(") && q.at(q.after(i+1)).Is("AGAINST") && p.columnAt(s.block, i+2).source == s {
			p.refuse(&reachCause{table: s.table}, "MATCH ... AGAINST ranks by all of its rows; use LIKE")
		}
	}
}

// checkColumns refuses a table that has lost a column on which its policies rely.
func (p *policer) checkColumns(s *fromItem) {
	columns := p.columnsOf(s.table)
	_, exists := p.Schema.Relations[s.table]
	for _, policy := range s.rule.all() {
		for _, name := range append([]string{policy.Column}, policy.Uses...) {
			if name != "" && (exists || columns != nil) && !slices.ContainsFunc(columns, func(c policies.Column) bool { return p.top.sameName(c.Name, name) }) {
				p.refuse(&reachCause{table: s.table}, "it needs the column %s, which Sluice does not find there; an admin must alter or drop the policy", name)
			}
		}
	}
	if columns == nil && len(s.rule.masks) > 0 {
		stop(Refusef(NoSuchTable, "table %s does not exist", s.table))
	}
}

// conditionsOn returns the row policies of a table that goes by qualifier, and then filters.
func (p *policer) conditionsOn(s *fromItem, qualifier string, filters []func(string) string) []string {
	var all []string
	if s.rule != nil {
		for _, policy := range s.rule.rows {
			all = append(all, "("+p.express(s.table, policy, qualifier)+")")
		}
	}
	for _, filter := range filters {
		all = append(all, filter(qualifier))
	}
	return all
}

// express returns a policy's expression for a place where its table goes by qualifier.
// The tables that it looks things up in are held to their own policies.
func (p *policer) express(table policies.Name, policy policies.Policy, qualifier string) string {
	defer p.enter(table)()
	q, top, construct := readPolicy(policy, p.mode, p.nesting)
	if construct != "" {
		p.refuse(&reachCause{table: table}, "Sluice cannot read %s in the policy", construct)
	}
	d, subject := p.mode.Dialect, p.Schema.Fold(policy.Subject)
	q.trusted = true
	p.resolve(q)
	for _, c := range q.chains {
		own := 0 // how many parts name the table
		if n := len(c.parts); n > 2 && p.Schema.Fold(policies.Name{Database: c.parts[0], Table: c.parts[1]}) == subject {
			own = 2
		} else if n > 1 && p.Schema.Fold(policies.Name{Table: c.parts[0]}).Table == subject.Table {
			own = 1
		}
		switch name := c.parts[own]; {
		case own > 0 && p.sourceCalled(c.block, []string{subject.Table}) == nil,
			own == 0 && c.block == top && q.awaitsOperand(c.from) && q.at(c.to).Kind != sqltext.String && slices.ContainsFunc(policy.Uses, func(used string) bool {
				return q.sameName(used, name) || strings.HasPrefix(used, name+".")
			}):
			q.put(span{c.from, c.from + 2*own + 1}, strings.TrimPrefix(qualifier+".", ".")+d.QuoteName(name))
		case own == 0 && p.top.withAliases[name]: // ClickHouse's old analyzer would let it in
			p.refuse(&reachCause{table: table}, "WITH cannot define %s, which the policy uses; choose another alias", name)
		}
	}
	p.filter(q)
	return p.inSessionCharset(q.edited())
}

// neededColumns returns those of a protected table that its text may use.
func (p *policer) neededColumns(s *fromItem) []policies.Column {
	q, b := s.block.text, s.block
	if q.names == nil {
		q.names = map[string]bool{}
		for i := range q.list {
			name, _ := q.namePart(i)
			q.names[q.nameKey(name)] = true
		}
	}
	all := s.place != inFrom || b.natural || s.columns != nil || q.names["COLUMNS"] || q.names["columns"] && q.clickHouse() || q.hasStar(b)
	return slices.DeleteFunc(slices.Clone(p.columnsOf(s.table)), func(c policies.Column) bool {
		first, _, _ := strings.Cut(c.Name, ".")
		named := q.names[q.nameKey(c.Name)] || q.names[first]
		return (c.Hidden || !all) && (!named || s.place != inFrom)
	})
}

// hasStar reports whether a block may have one for all columns, at any depth.
func (q *queryText) hasStar(b *queryBlock) bool {
	for _, clause := range b.clauses {
		for i := clause.from; i < clause.to; i++ {
			if q.at(i).Is("*") && (q.awaitsOperand(i) || !q.at(i-1).IsName() && i == clause.from || q.at(i+1).IsAny(",", "FROM")) && !q.match(i-2, "COUNT", "(") {
				return true
			}
		}
	}
	return false
}

func (p *policer) selectList(s *fromItem, inner string) string {
	needed, d := p.neededColumns(s), p.mode.Dialect
	columns := p.columnsOf(s.table)
	if columns == nil || len(s.rule.masks) == 0 && slices.Equal(needed, slices.DeleteFunc(slices.Clone(columns), func(c policies.Column) bool { return c.Hidden })) {
		return "*" // which also has the columns that were added a moment ago
	}
	var items []string
	for _, c := range needed {
		item := p.valueOf(s, c, inner)
		if p.isMasked(s, c) {
			item += " AS " + d.QuoteName(c.Name)
		}
		items = append(items, item)
	}
	if items == nil {
		return "1 AS " + p.unusedName("_one")
	}
	return p.inSessionCharset(strings.Join(items, ", "))
}

func (p *policer) maskOf(s *fromItem, c policies.Column) int {
	return slices.IndexFunc(s.rule.masks, func(mask policies.Policy) bool { return p.top.sameName(mask.Column, c.Name) })
}

// isMasked reports whether a column has a mask, or is computed from one that has.
func (p *policer) isMasked(s *fromItem, c policies.Column) bool {
	if s.rule == nil || len(s.rule.masks) == 0 {
		return false
	}
	masked := p.maskOf(s, c) >= 0
	p.eachInput(s, c, func(_ *queryText, _ int, input policies.Column) { masked = masked || p.isMasked(s, input) })
	return masked
}

// eachInput visits the other columns that a column's expression names.
func (p *policer) eachInput(s *fromItem, c policies.Column, visit func(q *queryText, i int, input policies.Column)) *queryText {
	t := tokenize(c.Expression, p.mode)
	q := newQueryText(tokenize(portable(t, span{0, len(t.list)}), p.mode), s.table.Database, p.nesting)
	for i := range q.list {
		for _, input := range p.columnsOf(s.table) {
			if q.at(i).IsName() && !q.isCall(i) && !q.at(i-1).Is(".") && input.Name != c.Name && (q.sameName(input.Name, q.value(i)) || input.Name == q.value(i)+"."+q.value(i+2)) {
				leave := p.enter(s.table)
				visit(q, i, input)
				leave()
			}
		}
	}
	return q
}

// valueOf returns the expression for what the user sees of a column.
func (p *policer) valueOf(s *fromItem, c policies.Column, inner string) string {
	stored := inner + "." + p.mode.Dialect.QuoteName(c.Name)
	if !p.isMasked(s, c) {
		return stored
	}
	if i := p.maskOf(s, c); i >= 0 {
		return castLike(p.mode.Dialect, p.express(s.table, s.rule.masks[i], inner), stored, c)
	}
	computed := p.eachInput(s, c, func(q *queryText, i int, input policies.Column) {
		name := span{i, i + 1}
		if !q.sameName(input.Name, q.value(i)) {
			name.to += 2
		}
		q.put(name, p.valueOf(s, input, inner))
	})
	return castLike(p.mode.Dialect, computed.edited(), stored, c)
}

var (
	typeSize     = regexp.MustCompile(`\([\d,]+\)`)
	shortInteger = regexp.MustCompile(`^-?\d{1,8}$`).MatchString
)

// castLike gives an expression the type of a column, as nearly as MySQL's few casts allow.
func castLike(d sqltext.Dialect, expression, stored string, c policies.Column) string {
	if d == sqltext.ClickHouse {
		return "CAST((" + expression + "), " + d.Quote(c.Type) + ")"
	}
	kind, target := baseType(c.Type), ""
	switch size, class := typeSize.FindString(c.Type), classOfType(d, c.Type); {
	case kind == "int" && !strings.Contains(c.Type, "unsigned") && shortInteger(expression):
		return expression // anything longer would be stored as a BIGINT
	case class == integerColumn && strings.EqualFold(expression, "NULL"):
	case class == integerColumn && strings.Contains(c.Type, "unsigned"):
		target = "UNSIGNED"
	case class == integerColumn:
		target = "SIGNED"
	case kind == "decimal", kind == "date", kind == "time", kind == "datetime":
		target = kind + size
	case kind == "timestamp":
		target = "datetime" + size
	case class == floatColumn, kind == "json":
		target = kind
	case c.Collation != "":
		if kind != "char" && kind != "varchar" {
			size = ""
		}
		charset, _, _ := strings.Cut(c.Collation, "_")
		expression = "CAST((" + expression + ") AS CHAR" + size + " CHARACTER SET " + charset + ") COLLATE " + c.Collation
	}
	if target != "" {
		expression = "CAST((" + expression + ") AS " + target + ")"
	}
	return "IF(FALSE, " + stored + ", " + expression + ")"
}

// viewQuery returns a view's query, filtered, for the place of its name.
func (p *policer) viewQuery(s *fromItem) string {
	defer p.enter(s.table)()
	q, body := s.block.text, s.view
	if s.function {
		p.bindParameters(s)
	}
	p.filter(body)
	sql := p.inSessionCharset(body.edited())
	if !q.clickHouse() {
		last := s.query.terms[len(s.query.terms)-1]
		if _, limited := last.clauses["LIMIT"]; s.query.whole && !limited && last.clauses["ORDER"].size() > 0 && q.mode.Dialect == sqltext.MariaDB {
			sql += barrierLimit // or it would drop the order
		}
		return "(" + sql + ")"
	}
	if s.function || s.rule != nil {
		return "view(" + sql + ")"
	}
	// A view has the columns that it was made with, in the types that it was given.
	var items []string
	inner := p.innerName(s)
	for _, c := range p.columnsOf(s.table) {
		item := inner + "." + q.mode.Dialect.QuoteName(c.Name)
		if ref, _ := p.columnOfQuery(s.query, nil, c.Name, 0); ref.Type != c.Type || ref.filled {
			item = castLike(q.mode.Dialect, item, item, c) + " AS " + q.mode.Dialect.QuoteName(c.Name)
		}
		items = append(items, item)
	}
	if items == nil {
		return "view(" + sql + ")"
	}
	return "view(SELECT " + strings.Join(items, ", ") + " FROM view(" + sql + ") AS " + inner + ")"
}

// bindParameters puts the arguments of ClickHouse's v(name = value) into the view's query.
func (p *policer) bindParameters(s *fromItem) {
	q, body := s.block.text, s.view
	values := map[string]string{}
	for _, arg := range q.split(q.inside(q.opener(s.at.to - 1))) {
		value := span{arg.from + 2, arg.to}
		for i := value.from; i < value.to; i++ {
			if q.at(i).IsName() && !q.isCall(i) && !q.isParameter(q.parent(i)) && !q.at(i).IsAny("NULL", "TRUE", "FALSE") || q.at(i).IsAny("SELECT", "IN") {
				p.deny("the arguments of the view %s must be constants", s.table)
			}
		}
		values[q.value(arg.from)] = p.spell(q, value, nil)
	}
	for i := range body.list {
		if !body.isParameter(i) {
			continue
		}
		value, given := values[body.value(i+1)]
		if !given || body.at(i+3).Is("Identifier") {
			stop(Refusef(Invalid, "the view %s needs a constant for its parameter %s", s.table, body.value(i+1)))
		}
		body.edits = append(body.edits, body.replace(span{i, body.after(i)}, "CAST(("+value+"), "+body.mode.Dialect.Quote(body.source(span{i + 3, body.closer(i)}))+")"))
	}
}
