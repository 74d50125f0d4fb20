package rewrite

import (
	"maps"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/sqltext"
)

// A Definition is a table, view or dictionary as the backend stores it. With no
// Name it is a database, and with no Database a mutation that is still running.
type Definition struct {
	Database, Name, Engine, Text string
}

// Holds reports whether the definition has a use's keys itself: by naming its
// collection, or with inline keys by naming its location.
func (d Definition) Holds(collection string, use credentials.Use, inline bool) bool {
	if !inline {
		return strings.Contains(d.Text, collection)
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
	uses map[string]credentials.Use
	// guards is keyed by table, and then by database. A database's own is under the empty name.
	guards map[string]map[string]*guard
}

type guard struct {
	database, name string
	// collections are those that reading or writing it uses.
	collections map[string]bool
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
	s := &Snapshot{uses: uses, guards: map[string]map[string]*guard{}}
	if inline {
		s.withholdSystemTables()
	}
	sources := map[*Definition][]mention{}
	for i := range definitions {
		d := &definitions[i]
		for collection, use := range uses {
			// A materialized view's SELECT only fills it: its readers get what was stored.
			if d.Database != "" && use.Credential != "" && d.Engine != "MaterializedView" && d.Holds(collection, use, inline) {
				s.guard(d.Database, d.Name).collections[collection] = true
			}
		}
		if d.Name != "" {
			sources[d] = d.sources()
		}
	}
	for grown := len(s.guards) > 0; grown; {
		grown = false
		for d, mentions := range sources {
			for _, m := range mentions {
				for _, source := range s.find(m) {
					if source.database != d.Database || source.name != d.Name {
						grown = s.guard(d.Database, d.Name).inherit(source) || grown
					}
				}
			}
		}
	}
	if len(s.guards) == 0 {
		return nil
	}
	return s
}

// sources returns what reading the definition reads. The backend has put a database before every table's name.
func (d Definition) sources() []mention {
	t := tokenize(d.Text, sqltext.Mode{})
	if d.Engine == "MaterializedView" {
		t.list = t.list[:t.query()]
	}
	all := slices.DeleteFunc(t.mentions(t.plainName), func(m mention) bool { return m.database == "" })
	for i, token := range t.list {
		if token.Kind == sqltext.String && t.runsAsSQL(i) {
			all = append(all, mentionsInString(i, t.value(i), 0)...)
		}
	}
	return all
}

func (s *Snapshot) guard(database, name string) *guard {
	if s.guards[name] == nil {
		s.guards[name] = map[string]*guard{}
	}
	if s.guards[name][database] == nil {
		s.guards[name][database] = &guard{database: database, name: name, collections: map[string]bool{}}
	}
	return s.guards[name][database]
}

func (g *guard) inherit(source *guard) (grown bool) {
	before, withheld := len(g.collections), g.withheld
	maps.Copy(g.collections, source.collections)
	if source.withheld != open {
		g.withheld = allWithheld // its columns may have any names
	}
	return len(g.collections) > before || g.withheld != withheld
}

// find returns the guards that a mention may mean, in whichever database if it names none.
func (s *Snapshot) find(m mention) []*guard {
	var found []*guard
	collect := func(byDatabase map[string]*guard) {
		for database, g := range byDatabase {
			if m.database == "" || m.database == anyName || m.database == database {
				found = append(found, g)
			}
		}
	}
	if m.name != anyName {
		collect(s.guards[m.name])
		collect(s.guards[""])
		return found
	}
	for name, byDatabase := range s.guards {
		if m.pattern == nil || m.pattern.MatchString(name) {
			collect(byDatabase)
		}
	}
	return found
}
