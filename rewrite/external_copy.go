package rewrite

import (
	"cmp"
	"strings"

	"sluice/external"
)

// plainCopy turns INSERT INTO t [(columns)] SELECT columns FROM external [WHERE partitions] into a load, which needs no temporary table.
func (p *phrase) plainCopy(plan Plan) (Plan, error) {
	read := plan.External.Reads[0]
	p.i = 0
	if len(plan.External.Reads) > 1 || read.Filtered || !p.accept("INSERT") {
		return plan, nil
	}
	p.accept("INTO")
	w, err := p.table()
	load := &Load{Target: external.Target{Name: w.name}}
	if err == nil && p.next().Is("(") {
		load.Target.Columns, err = p.names()
	}
	from := p.find(p.i, "FROM")
	ref, _ := p.referenceAt(from + 1)
	rest := span{ref.after + 1, len(p.list)}
	if err != nil || !p.accept("SELECT") || p.at(from+1).Pos != read.Pos ||
		ref.after < len(p.list) && (!p.at(ref.after).Is("WHERE") || p.clauseEnd(rest.from) < rest.to || len(p.conjuncts(rest)) != len(read.Settled)) {
		return plan, nil //nolint:nilerr // it is another kind of INSERT
	}
	read.Pick = nil
	for _, item := range p.split(span{p.i, from}) {
		if item.size() == 3 && p.at(item.from+1).Is(".") && p.r.Mode.Dialect.QuoteName(p.value(item.from)) == ref.alias {
			item.from += 2
		}
		before := len(read.Pick)
		for i, c := range read.Table.Columns {
			if item.size() == 1 && (p.at(item.from).Is("*") || p.at(item.from).IsName() && strings.EqualFold(p.value(item.from), c.Name)) {
				read.Pick = append(read.Pick, i)
			}
		}
		if len(read.Pick) == before {
			return plan, nil
		}
	}
	load.From = &read
	load.Target.Database, err = p.r.databaseOf(w)
	copied := act(load, plan)
	copied.External.Text, copied.Rest = plan.External.Text, plan.Rest
	return copied, cmp.Or(err, load.checkTarget())
}
