package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/external/rows"
	"sluice/external/table"
	"sluice/policies"
	"sluice/sqltext"
)

func (p *policer) external(name policies.Name) *table.Table {
	for _, t := range p.r.External.Like(name.Table) {
		if p.Schema.Fold(policies.Name{Database: t.Database, Table: t.Name}) == name {
			p.fleeting = true // nothing tells a kept plan that its columns have changed
			return t
		}
	}
	return nil
}

// columnsOf returns those of a relation, or none if it is not known.
func (p *policer) columnsOf(name policies.Name) []policies.Column {
	if t := p.external(name); t != nil {
		return p.externalColumns(t.Columns)
	}
	if _, exists := p.Schema.Relations[name]; !exists {
		return nil
	}
	columns, known := p.Schema.Columns(name)
	if !known {
		stop(policyNeed(AskColumns, name.Database, name.Table))
	}
	return columns
}

func (p *policer) externalColumns(list []rows.Column) []policies.Column {
	columns := make([]policies.Column, len(list))
	for i, c := range list {
		switch columns[i].Name = c.Name; {
		case p.mode.Dialect != sqltext.ClickHouse:
			columns[i].Type = strings.ToLower(c.Type.MySQL())
		case c.NotNull:
			columns[i].Type = c.Type.ClickHouse()
		default:
			columns[i].Type = "Nullable(" + c.Type.ClickHouse() + ")"
		}
	}
	return columns
}

// A columnRef is a column whose stored values a name in an expression stands for.
type columnRef struct {
	span
	policies.Column
	class columnClass
	// source is the item of FROM that has it.
	source *fromItem
	// base is the table under source, if a condition on the column holds just as well there.
	base *fromItem
	// filled means that an outer join between the two may make it NULL.
	filled bool
}

// A sighting says whether a source has a column.
type sighting uint8

const (
	lacks sighting = iota
	mayHave
	has
)

// columnAt resolves the name that starts at i. Its class is untyped unless Sluice is sure what the server takes it for.
func (p *policer) columnAt(b *queryBlock, i int) columnRef {
	q := b.text
	parts, next := q.chain(i)
	ref := columnRef{}
	if len(parts) > 0 && len(parts) <= 3 && !q.at(next).IsAny("(", ".", "[") && q.at(next).Kind != sqltext.String && !q.word(i, "NULL", "TRUE", "FALSE") && !q.hasAlias(b, parts) {
		ref = p.findColumn(b, parts)
	}
	ref.span = span{i, next}
	return ref
}

// hasAlias reports whether an alias may come before the column. In MySQL it can only in some clauses.
func (q *queryText) hasAlias(b *queryBlock, parts []string) bool {
	if !q.clickHouse() {
		return len(parts) == 1 && b.late && (q.aliases[q.nameKey(parts[0])] || slices.ContainsFunc(b.items, q.endsInString))
	}
	return q.aliases[parts[0]] || q.aliases[parts[len(parts)-1]] || q.aliases[strings.Join(parts, ".")]
}

func (p *policer) findColumn(b *queryBlock, parts []string) columnRef {
	name := parts[len(parts)-1]
	if len(parts) > 1 {
		if s := p.sourceCalled(b, parts[:len(parts)-1]); s != nil {
			ref, _ := p.columnOf(s, name, 0)
			return ref
		}
		return columnRef{}
	}
	ref, _ := p.soleColumn(b.sources, name, 0)
	return ref
}

// sourceCalled returns the nearest source that a qualifier names.
func (p *policer) sourceCalled(b *queryBlock, qualifier []string) *fromItem {
	wanted := p.Schema.Fold(policies.Name{Database: qualifier[0], Table: qualifier[len(qualifier)-1]})
	for ; b != nil; b = b.outer {
		var found []*fromItem
		for _, s := range b.sources {
			if p.Schema.Fold(policies.Name{Table: s.label()}).Table == wanted.Table && (len(qualifier) == 1 || s.table.Database == wanted.Database) {
				found = append(found, s)
			}
		}
		// There a table goes by its name beside its alias. In a policy that name means the protected table.
		for _, s := range b.sources {
			name := s.table
			if s.cte != nil {
				name = policies.Name{Table: s.cte.name}
			}
			if found == nil && b.text.clickHouse() && !b.text.trusted && name.Table == wanted.Table && (len(qualifier) == 1 || name == wanted) {
				found = append(found, s)
			}
		}
		if len(found) == 1 {
			return found[0]
		} else if len(found) > 1 {
			break
		}
	}
	return nil
}

// soleColumn finds a column that just one of the sources has.
func (p *policer) soleColumn(sources []*fromItem, name string, depth int) (ref columnRef, seen sighting) {
	for _, s := range sources {
		each, sight := p.columnOf(s, name, depth)
		switch {
		case sight == mayHave, sight == has && seen == has:
			return columnRef{}, mayHave
		case sight == has:
			ref, seen = each, has
		}
	}
	return ref, seen
}

func (p *policer) columnOf(s *fromItem, name string, depth int) (columnRef, sighting) {
	q, query, names, shared := s.block.text, s.query, s.columns, false
	if s.cte != nil {
		query, names, shared = s.cte.query, s.cte.columns, s.cte.uses > 1
	}
	switch {
	case depth > p.nesting, s.view != nil && s.rule != nil, s.cte != nil && s.columns != nil:
		return columnRef{}, mayHave
	case query != nil:
		ref, seen := p.columnOfQuery(query, names, name, depth+1)
		if ref.source != nil {
			ref.filled, ref.source = ref.filled || ref.source.nullable, s
		}
		if shared {
			ref.base = nil
		}
		return ref, seen
	case !s.isNamed() || s.columns != nil || p.session.mayBeTemporary(s.table.Table) && s.rule == nil:
		return columnRef{}, mayHave
	}
	columns := p.columnsOf(s.table)
	i := slices.IndexFunc(columns, func(c policies.Column) bool { return q.sameName(c.Name, name) })
	switch {
	case columns == nil:
		return columnRef{}, mayHave
	case i < 0:
		return columnRef{}, lacks
	}
	ref := columnRef{Column: columns[i], source: s, base: s}
	if !ref.Virtual && p.Schema.Relations[s.table].Engine != policies.View && !p.isMasked(s, ref.Column) {
		ref.class = classOfType(q.mode.Dialect, ref.Type)
	}
	return ref, has
}

// columnOfQuery finds a column of a derived table or a view. names are those that it is given from outside.
func (p *policer) columnOfQuery(e *queryExpr, names []string, name string, depth int) (ref columnRef, seen sighting) {
	if !e.whole {
		return columnRef{}, mayHave
	}
	b := e.terms[0]
	q := b.text
	if len(b.items) == 0 || names != nil && len(names) != len(b.items) {
		return columnRef{}, mayHave
	}
	for n, item := range b.items {
		parts, next := q.chain(item.from)
		each, sight := columnRef{}, lacks
		switch label := q.labelOf(item); {
		case q.isStar(item) && names == nil && len(parts) == 0:
			each, sight = p.soleColumn(b.sources, name, depth)
		case q.isStar(item) && names == nil && p.sourceCalled(b, parts) != nil:
			each, sight = p.columnOf(p.sourceCalled(b, parts), name, depth)
		case q.isStar(item), q.clickHouse() && label == "", names == nil && q.endsInString(item):
			sight = mayHave
		case names != nil && q.sameName(names[n], name), names == nil && q.sameName(label, name):
			if sight = has; next > item.from && (next == item.to || next+2 == item.to && q.at(next).Is("AS") || next+1 == item.to) {
				each = p.columnWithin(b, item.from)
			}
		}
		if sight == mayHave || sight == has && seen == has {
			return columnRef{}, mayHave
		} else if sight == has {
			ref, seen = each, has
		}
	}
	if !b.passesRows() || !slices.Contains(b.sources, ref.source) {
		ref.base = nil
	}
	return ref, seen
}

// columnWithin is columnAt for an item, which by way of common tables may lead back to itself.
func (p *policer) columnWithin(b *queryBlock, i int) columnRef {
	if b.resolving {
		return columnRef{}
	}
	b.resolving = true
	defer func() { b.resolving = false }()
	return p.columnAt(b, i)
}

// passesRows reports whether each row of the block is made of one row of its FROM, whichever others there are.
func (b *queryBlock) passesRows() bool {
	q, list := b.text, b.clauses["SELECT"]
	for i := list.from; i < list.to; i++ {
		if q.at(i).IsAny("OVER", "@") || q.isCall(i) && spansRows(q.value(i)) {
			return false
		}
	}
	return b.onlyPicksRows() && !b.irregular
}

// onlyPicksRows reports whether none of a block's clauses groups or counts them.
func (b *queryBlock) onlyPicksRows() bool {
	for name := range b.clauses {
		if !slices.Contains([]string{"SELECT", "FROM", "WHERE", "PREWHERE", "ORDER"}, name) {
			return false
		}
	}
	return !b.distinct
}

// spansRows matches MySQL's aggregates, which need no GROUP BY beside a column, and ClickHouse's functions of neighbouring rows.
var spansRows = regexp.MustCompile(`^(?i:count|sum|avg|min|max|group_concat|bit_(and|or|xor)|std\w*|var\w*|json_\w+agg|st_collect|rownum\w*|neighbor|running\w+)$`).MatchString
