package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// neededColumns returns those of a protected table that its text may use.
func (p *policer) neededColumns(s *fromItem) []policies.Column {
	q, b := s.block.text, s.block
	if q.names == nil {
		q.names = map[string]bool{}
		for i := range q.list {
			name, _ := q.namePart(i)
			q.names[q.nameKey(name)], q.names[stemOf(name)] = true, true
		}
	}
	all := s.place != inFrom || b.natural || s.columns != nil || q.names["COLUMNS"] || q.names["columns"] && q.clickHouse() || q.hasStar(b)
	return slices.DeleteFunc(slices.Clone(p.columnsOf(s.table)), func(c policies.Column) bool {
		named := q.names[q.nameKey(c.Name)] || q.names[stemOf(c.Name)]
		return (c.Hidden || !all) && (!named || s.place != inFrom)
	})
}

// hasStar reports whether a block may have one for all columns, at any depth.
func (q *queryText) hasStar(b *queryBlock) bool {
	for _, clause := range b.clauses {
		for i := clause.from; i < clause.to; i++ {
			if q.at(i).Is("*") && (q.isStarAt(i) || len(b.items) > 0 && i == b.items[0].from) {
				return true
			}
		}
	}
	return false
}

// isStarAt reports whether the * at i may stand for columns.
func (q *queryText) isStarAt(i int) bool {
	return (q.awaitsOperand(i) || q.at(i+1).IsAny(",", ")", "FROM")) && !q.match(i-2, "COUNT", "(")
}

func (p *policer) selectList(s *fromItem, inner string) string {
	needed, d := p.neededColumns(s), p.mode.Dialect
	columns, exposes := p.columnsOf(s.table), func(c policies.Column) bool { return p.exposesDictionary(s, c) }
	if columns == nil || len(s.rule.masks) == 0 && !slices.ContainsFunc(needed, exposes) && slices.Equal(needed, slices.DeleteFunc(slices.Clone(columns), func(c policies.Column) bool { return c.Hidden })) {
		return "*" // which also has the columns that were added a moment ago
	}
	var items []string
	for _, c := range needed {
		item, exposed := p.valueOf(s, c, inner), exposes(c)
		if exposed {
			item = withNewDictionary(item, c.Type)
		}
		if exposed || p.isMasked(s, c) {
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
		return withEmptyNulls(castLike(p.mode.Dialect, p.express(s.table, s.rule.masks[i], inner), stored, c), c.Type)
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
		// IF would make it a BIGINT. And if it could not be NULL, MySQL 8.4.2 would take a NULL for it in INTERSECT and EXCEPT.
		return "NULLIF(" + expression + ", NULL)"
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
		// With a COLLATE after it, it would outrank the collation of whatever it is compared with.
		if charset, _, _ := strings.Cut(c.Collation, "_"); d == sqltext.MariaDB {
			target = "CHAR" + size + " CHARACTER SET " + charset + " COLLATE " + c.Collation
		} else { // REPLACE gives that of its first argument
			expression = "REPLACE(CONCAT(IFNULL(LEFT(" + stored + ", 0), ''), 'x'), 'x', CAST((" + expression + ") AS CHAR" + size + " CHARACTER SET utf8mb4))"
		}
	}
	if target != "" {
		expression = "CAST((" + expression + ") AS " + target + ")"
	}
	return "IF(FALSE, " + stored + ", " + expression + ")"
}
