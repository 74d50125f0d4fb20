package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"sluice/config"
	"sluice/policies"
	"sluice/sqltext"
)

// Complete fills in what a new expression needs to know of its table. It returns
// statements of which the backend must be able to run one. A Need asks for columns.
func (m *PolicyMap) Complete(r *Request, policy *policies.Policy) (probes []string, err error) {
	name := m.Schema.Fold(policy.Name)
	for _, attribute := range []string{"", "1", "2031-01-01"} { // whatever a user may have, or lack
		user := &config.User{Name: r.User.Name, Attributes: map[string]string{}}
		p := m.RulesFor(r.User).newPolicer(r, "")
		err = p.attempt(func() {
			relation, columns := m.Schema.Relations[name], p.columnsOf(name)
			external := p.external(name)
			switch {
			case relation.Engine == policies.View:
				stop(Refusef(Invalid, "%s is a view; set the policy on the tables that it reads, and the view filters too", name))
			case columns == nil:
				stop(Refusef(NoSuchTable, "there is no table %s, or neither Sluice's account nor yours can see it", policy.Name))
			case external != nil:
				policy.Name = policies.Name{Database: external.Database, Table: external.Name}
			default:
				policy.Name = relation.Name
			}
			policy.Subject, policy.Uses, policy.Twins = policy.Name, nil, m.twinsOf(name)[1:]
			q, _, construct := readPolicy(*policy, m.mode, m.nesting)
			if construct != "" || len(q.split(q.all())) != 1 {
				stop(Refusef(Invalid, "a policy is one expression, and Sluice cannot read %s in this one", cmp.Or(construct, "the comma")))
			}
			for i := range q.list {
				if key, is := q.constantString(span{i + 2, max(q.after(i+1)-1, 0)}); is && attribute != "" {
					user.Attributes[key] = attribute
				}
			}
			probes = append(probes, p.probe(q, policy, user, columns, external != nil))
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.Compact(probes), nil
}

func (p *policer) probe(q *queryText, policy *policies.Policy, user *config.User, columns []policies.Column, external bool) string {
	d, s := p.mode.Dialect, &fromItem{policedSource: policedSource{table: p.Schema.Fold(policy.Name)}}
	inner := p.innerName(s)
	var masked *policies.Column
	var nulls []string
	for _, c := range columns {
		if slices.ContainsFunc(q.chains, func(chain nameChain) bool {
			return strings.HasSuffix("."+strings.Join(chain.parts, "."), "."+c.Name) || slices.ContainsFunc(chain.parts, func(part string) bool { return q.sameName(part, c.Name) })
		}) {
			policy.Uses = append(policy.Uses, c.Name)
		}
		if q.sameName(c.Name, policy.Column) {
			policy.Column, masked = c.Name, &c
		}
		if d == sqltext.ClickHouse {
			nulls = append(nulls, "materialize(defaultValueOfTypeName("+d.Quote(c.Type)+")) AS "+d.QuoteName(c.Name))
		} else {
			nulls = append(nulls, castLike(d, "NULL", "NULL", c)+" AS "+d.QuoteName(c.Name))
		}
	}
	personal := *policy
	personal.Expression = personalize(policy.Expression, p.mode, user)
	condition := "(" + p.express(s.table, personal, inner) + ")"
	if masked != nil {
		condition = "(" + castLike(d, condition, inner+"."+d.QuoteName(masked.Name), *masked) + ") IS NULL"
	} else if policy.Column != "" {
		stop(Refusef(Invalid, "%s has no column %s", policy.Name, policy.Column))
	}
	from := p.quoted(s.table)
	if external {
		from = "(SELECT " + strings.Join(nulls, ", ") + ")"
	}
	return "SELECT '' FROM " + from + " AS " + inner + " WHERE " + condition + " LIMIT 0"
}
