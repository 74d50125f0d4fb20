package rewrite

import (
	"slices"

	"sluice/policies"
)

// changeDatabase polices a statement about a whole database.
func (p *policer) changeDatabase(h definitionHead) {
	q := p.top
	if !p.user.IsAdmin() {
		p.checkEngine(h)
	}
	if h.creates || q.at(0).Is("ALTER") {
		return
	}
	if q.at(0).Is("RENAME") && q.find(0, ",") < len(q.list) {
		stop(Refusef(Unsupported, "with access policies in force, rename one database at a time"))
	}
	to, _ := q.namePart(h.target.to + 1)
	for o := range p.causes {
		if o.use != byReading || o.Database != p.Schema.Fold(policies.Name{Database: h.name.Table}).Database && h.name.Table != anyName {
			continue
		}
		c := p.reach(o, true)
		if p.needAdmin(o.Name); q.at(0).Is("RENAME") && c != nil && !p.user.IsAdmin() {
			p.refuse(c, "only an admin can rename a database that leads to it")
		}
		if q.at(0).Is("RENAME") {
			p.rename(o.Name, policies.Name{Database: to, Table: o.Table})
		}
	}
}

// followRenames has the policies of a renamed table given to its new name too.
func (p *policer) followRenames(h definitionHead) {
	q := p.top
	nameAt := func(i int) (policies.Name, int) {
		parts, next := q.chain(i)
		if len(parts) == 0 {
			return policies.Name{}, next
		} else if len(parts) == 1 {
			parts = []string{"", parts[0]}
		}
		return p.fullName(q, policies.Name{Database: parts[0], Table: parts[1]}), next
	}
	for _, part := range q.split(span{h.target.from, q.all().to}) {
		from, i := nameAt(part.from)
		if q.at(0).Is("ALTER") {
			if from, i = p.fullName(q, h.name), q.find(part.from, "RENAME")+1; i > part.to || q.at(i).IsAny("COLUMN", "INDEX", "KEY") {
				continue
			}
			if q.at(i).IsAny("TO", "AS", "=") {
				i++
			}
		} else {
			i = q.find(i, "TO", "AND") + 1
		}
		to, _ := nameAt(i)
		if p.rename(from, to); q.at(0).Is("EXCHANGE") {
			p.rename(to, from)
		}
	}
}

func (p *policer) rename(from, to policies.Name) {
	d := p.policing.Defines
	if to.Table == anyName || to.Database == anyName {
		stop(Refusef(Unsupported, "with access policies in force, a new name must be written out"))
	}
	holders := []policies.Name{from}
	if p.protected[from] != nil {
		holders = p.twinsOf(from)
	}
	for _, holder := range holders {
		if slices.ContainsFunc(p.Set.Policies, func(each policies.Policy) bool { return p.Schema.Fold(each.Name) == holder }) ||
			slices.ContainsFunc(d.Copies, func(earlier [2]policies.Name) bool { return earlier[1] == holder }) {
			d.Copies = append(d.Copies, [2]policies.Name{holder, to})
		}
	}
}
