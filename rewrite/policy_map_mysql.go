package rewrite

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"sluice/policies"
	"sluice/sqltext"
)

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
	for i, token := range q.list { // the server may leave a stored function's name unquoted, and quotes no other
		if !token.IsName() || !q.at(i+1).Is("(") || q.placed[i] {
			continue
		}
		called := m.routine(policies.Name{Database: cmp.Or(q.qualifier(i), r.Database), Table: q.value(i)})
		m.link(called, policyObject{name, byReading})
		if m.link(called, policyObject{name, byWriting}); !m.has(called) && (token.Kind == sqltext.Name || q.qualifier(i) != "") {
			why = "it calls " + called.String() + ", which Sluice cannot see into"
		}
	}
	return why
}
