package rewrite

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/sqltext"
)

// A Definition is a table, view or dictionary as the backend stores it. With no
// Database it is a SQL function, and with no Name either a mutation that is still running.
type Definition struct {
	Database, Name, Engine, Text string
}

// Holds reports whether the definition has a use's keys itself: by naming its
// collection, or with inline keys by naming its location.
func (d Definition) Holds(collection string, use credentials.Use, inline bool) bool {
	if !inline {
		return strings.Contains(d.Text, collection)
	}
	if use.IsTable() {
		return d.holdsTable(use)
	}
	if use.Form == credentials.Topics {
		topic, _, _ := strings.Cut(use.Location, ",")
		return d.Engine == "Kafka" && strings.Contains(d.Text, kafkaPassword) && strings.Contains(d.Text, topic)
	}
	return strings.Contains(d.Text, sqltext.ClickHouse.Quote(use.Location))
}

// A Snapshot says which of a backend's definitions lead to Sluice's keys,
// directly or through others. It does not change once made.
type Snapshot struct {
	uses      map[string]credentials.Use
	functions map[string]bool
	// guards is keyed by table, and then by database. A function's is under anyName.
	guards map[string]map[string]*guard
	// policies is set in the copy by which a filtered user's VALUES data is checked.
	policies *PolicyMap
}

type guard struct {
	database, name string
	// collections are those that reading or writing it uses.
	collections map[string]bool
	// feeds are those that an INSERT into it writes with, by way of materialized views.
	feeds map[string]bool
	// withheld marks what shows the text of statements, which inline keys are part of.
	withheld withholding
}

type withholding uint8

const (
	open withholding = iota
	definitionsWithheld
	allWithheld
)

// NewSnapshot follows the uses, keyed by collection, through the definitions.
// It returns nil if there is nothing to guard.
func NewSnapshot(definitions []Definition, uses map[string]credentials.Use, inline bool) *Snapshot {
	s := &Snapshot{uses: uses, functions: map[string]bool{}, guards: map[string]map[string]*guard{}}
	if inline {
		s.withholdSystemTables()
	}
	var links []link
	for _, d := range definitions {
		if d.Name == "" {
			continue
		}
		if d.Database == "" {
			s.functions[d.Name] = true
		}
		l := d.link()
		for collection, use := range uses {
			if use.Credential != "" && l.Holds(collection, use, inline) {
				s.guard(l.Database, l.Name).collections[collection] = true
			}
		}
		links = append(links, l)
	}
	for grown := len(s.guards) > 0; grown; {
		grown = false
		for _, l := range links {
			grown = s.follow(l) || grown
		}
	}
	if len(s.guards) == 0 {
		return nil
	}
	return s
}

// A link is a definition, with the tables that it is tied to.
type link struct {
	Definition
	// sources are what reading or writing it reads or writes.
	sources []mention
	// trigger is the table whose inserts a materialized view takes, if it has one.
	trigger *mention
}

func (d Definition) link() (l link) {
	l.Definition = d
	defer func() {
		if tooComplex(recover()) {
			l.sources = []mention{{database: anyName, name: anyName}}
		}
	}()
	t := tokenize(d.Text, sqltext.Mode{})
	all := t.mentions(t.plainName)
	if d.Database == "" { // a function's names are resolved where it is called, and a table can be its argument
		l.Database, l.sources = anyName, hiddenMentions([]*tokens{t})
		if t.hasTableAfterIn() {
			l.sources = append(l.sources, mention{database: anyName, name: anyName})
		}
		return l
	}
	// The backend has put a database before every table's name, though not in merge().
	all = slices.DeleteFunc(all, func(m mention) bool { return m.database == "" && m.name != anyName })
	if d.Engine != "MaterializedView" {
		l.sources = slices.Concat(all, hiddenMentions(t.sqlInStrings(t.stringAt)))
		return l
	}
	// Its SELECT only fills it: its readers get what was stored.
	query := t.query()
	if i := slices.IndexFunc(all, func(m mention) bool { return m.at > query && t.at(m.at-3).Is("FROM") }); i >= 0 && t.find(0, "REFRESH") > query {
		l.trigger = new(all[i])
	}
	l.Text, l.sources = d.Text[:t.at(query).Pos], slices.DeleteFunc(all, func(m mention) bool { return m.at > query })
	return l
}

// follow passes guards along a link, and reports whether any has grown.
func (s *Snapshot) follow(l link) (grown bool) {
	for _, m := range l.sources {
		for _, source := range s.find(m) {
			if source.database != l.Database || source.name != l.Name {
				g := s.guard(l.Database, l.Name)
				grown = merge(g.collections, source.collections) || grown
				grown = merge(g.feeds, source.feeds) || grown
				if source.withheld != open && g.withheld != allWithheld {
					g.withheld, grown = allWithheld, true // its columns may have any names
				}
			}
		}
	}
	if view := s.guards[l.Name][l.Database]; view != nil && l.trigger != nil {
		g := s.guard(l.trigger.database, l.trigger.name)
		grown = merge(g.feeds, view.collections) || grown
		grown = merge(g.feeds, view.feeds) || grown
	}
	return grown
}

func merge(into, from map[string]bool) (grown bool) {
	before := len(into)
	maps.Copy(into, from)
	return len(into) > before
}

func (s *Snapshot) guard(database, name string) *guard {
	if s.guards[name] == nil {
		s.guards[name] = map[string]*guard{}
	}
	if s.guards[name][database] == nil {
		s.guards[name][database] = &guard{database: database, name: name, collections: map[string]bool{}, feeds: map[string]bool{}}
	}
	return s.guards[name][database]
}

func (g *guard) String() string { return strings.TrimPrefix(g.database+"."+g.name, anyName+".") }

// find returns the guards that a mention may mean, in whichever database if it names none.
func (s *Snapshot) find(m mention) []*guard {
	var found []*guard
	collect := func(byDatabase map[string]*guard) {
		for database, g := range byDatabase {
			if m.database == "" || m.database == anyName || m.database == database || database == anyName {
				found = append(found, g)
			}
		}
	}
	if m.name != anyName {
		collect(s.guards[m.name])
	} else {
		for name, byDatabase := range s.guards {
			if m.pattern == nil || m.pattern.MatchString(name) {
				collect(byDatabase)
			}
		}
	}
	slices.SortFunc(found, func(a, b *guard) int { return cmp.Or(cmp.Compare(a.database, b.database), cmp.Compare(a.name, b.name)) })
	return found
}
