package rewrite

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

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
	sought sync.Map
	rules  sync.Map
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

// linkByWords ties user to every object whose name is in a text that Sluice cannot read
// more closely. A table must be in the given database, or in one that the text names.
func (m *PolicyMap) linkByWords(user policyObject, database, text string) (words map[string]bool) {
	isBreak := func(r rune) bool { return r != '_' && r != '$' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	text, words = policies.Loosely(text), map[string]bool{}
	for word := range strings.FieldsFuncSeq(text, isBreak) {
		words[word], words[strings.TrimLeft(word, "0123456789")] = true, true // a name may touch a comment's version
	}
	holds := func(name string) bool {
		for word := range strings.FieldsFuncSeq(name, isBreak) {
			if !words[word] {
				return false
			}
		}
		return true
	}
	for name, objects := range m.objects {
		for i := 0; holds(name) && i < len(objects); i++ {
			if o := objects[i]; database == anyName || o.Database == database || holds(policies.Loosely(o.Database)) {
				m.link(o, user)
			}
		}
	}
	return words
}

// linkProgram ties a program to what it may use. It returns why that cannot be told, if it cannot.
func (m *PolicyMap) linkProgram(o policyObject, p policies.Program) string {
	switch {
	case p.Text == "":
		return "Sluice cannot read the definition of " + p.String() + " (grant SHOW_ROUTINE, or on MariaDB SELECT on mysql.proc, to Sluice's account)"
	case m.mode.Dialect == sqltext.ClickHouse:
		m.linkByWords(o, anyName, p.Text)
		return m.linkFunction(o, p.Text)
	}
	for _, word := range slices.Sorted(maps.Keys(m.linkByWords(o, o.Database, p.Text))) {
		if closedWords[word] {
			return p.String() + " uses " + strings.ToUpper(word)
		}
	}
	return ""
}

// linkRelation does the same for a table or a view.
func (m *PolicyMap) linkRelation(name policies.Name, r policies.Relation) (why string) {
	defer func() {
		if tooComplex(recover()) {
			why = "the definition of " + name.String() + " is too complex"
		}
	}()
	switch {
	case r.Engine == "":
		return ""
	case m.mode.Dialect == sqltext.ClickHouse:
		return m.linkDefinition(name, r)
	case r.Engine != policies.View && !ownRows(strings.ToLower(r.Engine)):
		return "the engine " + r.Engine + " can read other tables"
	case r.Engine != policies.View:
		return ""
	}
	q, _, construct := readView(r, m.mode, m.nesting)
	if construct != "" {
		return "Sluice cannot read " + construct + " in the view " + name.String()
	}
	for _, source := range q.sources {
		used := m.Schema.Fold(policies.Name{Database: cmp.Or(source.name.Database, r.Database), Table: source.name.Table})
		switch _, known := m.Schema.Relations[used]; {
		case source.cte != nil || source.query != nil || source.function:
		case isClosed(m.mode.Dialect, used), !known && !isSystemDatabase(m.mode.Dialect, used.Database):
			why = "it reads " + used.String() + ", which Sluice cannot see into"
		default:
			m.passThrough(used, name)
		}
	}
	for i, token := range q.list { // the server quotes the name of a stored function, and of no other
		if token.Kind != sqltext.Name || !q.at(i+1).Is("(") || q.placed[i] {
			continue
		}
		called := m.routine(policies.Name{Database: cmp.Or(q.qualifier(i), r.Database), Table: q.value(i)})
		m.link(called, policyObject{name, byReading})
		if m.link(called, policyObject{name, byWriting}); !m.has(called) {
			why = "it calls " + called.String() + ", which Sluice cannot see into"
		}
	}
	return why
}

// qualifier returns the name before the dot before token i, if there is one.
func (q *queryText) qualifier(i int) string {
	if !q.at(i - 1).Is(".") {
		return ""
	}
	if i -= 2; q.at(i).Is("}") {
		i = q.opener(i)
	}
	name, _ := q.namePart(i)
	return name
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
