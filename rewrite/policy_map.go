package rewrite

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"sluice/config"
	"sluice/policies"
	"sluice/sqltext"
)

// A PolicyMap says which of a backend's tables, views and programs lead to which protected tables.
type PolicyMap struct {
	Set    *policies.Set
	Schema *policies.Schema
	// mode is the one in which stored text is read.
	mode    sqltext.Mode
	nesting int

	// protected has the enabled policies of each table, with those of the tables that hold the same rows.
	protected map[policies.Name][]policies.Policy
	// twins lists those tables, for each that has any.
	twins map[policies.Name][]policies.Name
	// copiers are the materialized views that read each relation.
	copiers map[policies.Name][]policies.Name
	// objects are by loose name. dependents are those that use one.
	objects    map[string][]policyObject
	dependents map[policyObject][]policyObject
	causes     map[policyObject][]*reachCause
	// consulted are the loose names of the tables that policies look things up in.
	consulted map[string]bool
	// sought are the functions that were still unknown when the backend had been asked again.
	sought      sync.Map
	soughtCount atomic.Int64
	rules       sync.Map
}

// A policyObject is a way to use a relation or a routine. Its name is folded.
type policyObject struct {
	policies.Name
	use objectUse
}

type objectUse uint8

const (
	byReading objectUse = iota
	byWriting
	byCalling
)

// A reachCause is what an object leads to: a protected table or, with unseen set, something that may be one.
type reachCause struct {
	table  policies.Name
	unseen string
}

// makesTemporary is the cause of programs that may put a temporary table in the place of another.
var makesTemporary = &reachCause{}

// NewPolicyMap follows the protected tables through the definitions.
func NewPolicyMap(set *policies.Set, schema *policies.Schema, mode sqltext.Mode, nesting int) *PolicyMap {
	m := &PolicyMap{Set: set, Schema: schema, mode: storedMode(mode), nesting: nesting, protected: map[policies.Name][]policies.Policy{},
		twins: map[policies.Name][]policies.Name{}, objects: map[string][]policyObject{}, dependents: map[policyObject][]policyObject{},
		causes: map[policyObject][]*reachCause{}, consulted: map[string]bool{}, copiers: map[policies.Name][]policies.Name{}}
	names := slices.Collect(maps.Keys(schema.Relations))
	for _, p := range set.Policies {
		names = append(append(names, schema.Fold(p.Name)), p.Twins...)
	}
	for _, c := range set.Claims {
		names = append(names, schema.Fold(c.Name))
	}
	slices.SortFunc(names, func(a, b policies.Name) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Table, b.Table))
	})
	names = slices.Compact(names)
	for _, name := range names {
		m.addObject(policyObject{name, byReading})
		m.addObject(policyObject{name, byWriting})
	}
	for _, p := range schema.Programs {
		if p.Kind != policies.Trigger {
			m.addObject(m.routine(p.Name))
		}
	}

	starts := map[*reachCause][]policyObject{}
	unseen := func(o policyObject, why string) { starts[&reachCause{o.Name, why}] = []policyObject{o} }
	blind := &reachCause{unseen: "Sluice cannot list the triggers that it fires (grant TRIGGER to Sluice's account)"}
	for _, name := range names {
		r, exists := schema.Relations[name]
		for _, version := range append([]policies.Relation{r}, r.Others...) {
			if why := cmp.Or(version.Unseen, m.linkRelation(name, version)); exists && why != "" {
				unseen(policyObject{name, byReading}, why)
			}
		}
		if r.TriggersUnseen {
			starts[blind] = append(starts[blind], policyObject{name, byWriting})
		}
	}
	for _, p := range schema.Programs {
		o := m.routine(p.Name)
		if p.Kind == policies.Trigger {
			o = policyObject{schema.Fold(p.Name), byWriting}
		}
		if why := m.linkProgram(o, p); why != "" {
			unseen(o, why)
		}
		if strings.Contains(strings.ToLower(p.Text), "temporary") {
			starts[makesTemporary] = append(starts[makesTemporary], o)
		}
	}
	for _, c := range set.Claims {
		unseen(policyObject{schema.Fold(c.Name), byReading}, "another statement is defining it; try again")
	}
	m.protect()
	for name := range m.protected {
		starts[&reachCause{table: name}] = []policyObject{{name, byReading}, {name, byWriting}}
	}
	for _, cause := range slices.SortedFunc(maps.Keys(starts), func(a, b *reachCause) int {
		return cmp.Or(cmp.Compare(a.unseen, b.unseen), cmp.Compare(a.table.String(), b.table.String()))
	}) {
		for o := range m.usersOf(starts[cause]...) {
			m.causes[o] = append(m.causes[o], cause)
		}
	}
	return m
}

func storedMode(mode sqltext.Mode) sqltext.Mode {
	mode.Session = sqltext.NewSession("", "utf8mb4")
	return mode
}

func (m *PolicyMap) addObject(o policyObject) {
	if key := policies.Loosely(o.Table); !slices.Contains(m.objects[key], o) {
		m.objects[key] = append(m.objects[key], o)
	}
}

func (m *PolicyMap) routine(name policies.Name) policyObject {
	if name = m.Schema.Fold(name); m.mode.Dialect != sqltext.ClickHouse {
		name.Table = policies.Loosely(name.Table)
	}
	return policyObject{name, byCalling}
}

func (m *PolicyMap) has(o policyObject) bool {
	return slices.Contains(m.objects[policies.Loosely(o.Table)], o)
}

// usersOf returns some objects, and all that use them however indirectly.
func (m *PolicyMap) usersOf(objects ...policyObject) map[policyObject]bool {
	found := map[policyObject]bool{}
	for queue := slices.Clone(objects); len(queue) > 0; queue = queue[1:] {
		if o := queue[0]; !found[o] {
			found[o] = true
			queue = append(queue, m.dependents[o]...)
		}
	}
	return found
}

// protect gives each policy to its table and that table's twins.
func (m *PolicyMap) protect() {
	for _, p := range m.Set.Policies {
		for _, twin := range p.Twins {
			m.pair(p.Name, twin)
		}
	}
	for _, p := range m.Set.Policies {
		if !p.Enabled {
			continue
		}
		for _, name := range m.twinsOf(m.Schema.Fold(p.Name)) {
			if name == m.Schema.Fold(p.Name) { // its own mask comes first
				m.protected[name] = slices.Insert(m.protected[name], 0, p)
			} else {
				m.protected[name] = append(m.protected[name], p)
			}
		}
		if q, _, construct := readPolicy(p, m.mode, m.nesting); construct == "" {
			for _, source := range q.sources {
				m.consulted[policies.Loosely(source.name.Table)] = true
			}
		}
	}
}

// twinsOf returns a table, and all that hold the same rows under other names.
func (m *PolicyMap) twinsOf(name policies.Name) []policies.Name {
	all := []policies.Name{name}
	for i := 0; i < len(all); i++ {
		for _, twin := range m.twins[all[i]] {
			if !slices.Contains(all, twin) {
				all = append(all, twin)
			}
		}
	}
	return all
}

// passThrough records that reading or writing user reads or writes name.
func (m *PolicyMap) passThrough(name, user policies.Name) {
	for _, use := range []objectUse{byReading, byWriting} {
		m.link(policyObject{name, use}, policyObject{user, use})
	}
}

func (m *PolicyMap) link(used, user policyObject) {
	if used != user {
		m.dependents[used] = append(m.dependents[used], user)
	}
}

// RulesFor returns the policies as they bear on one user.
func (m *PolicyMap) RulesFor(user *config.User) *PolicyRules {
	rules, made := m.rules.Load(user)
	if !made {
		rules, _ = m.rules.LoadOrStore(user, newPolicyRules(m, user))
	}
	return rules.(*PolicyRules)
}

// Copiers returns the materialized views that are filled from a table.
func (m *PolicyMap) Copiers(table policies.Name) []policies.Name {
	var views []policies.Name
	for _, twin := range m.twinsOf(m.Schema.Fold(table)) {
		for o := range m.usersOf(policyObject{twin, byReading}) {
			views = append(views, m.copiers[o.Name]...)
		}
	}
	slices.SortFunc(views, func(a, b policies.Name) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(views)
}
