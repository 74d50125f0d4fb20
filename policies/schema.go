package policies

import (
	"maps"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Definitions are what one backend account can reach, as a survey found them.
type Definitions struct {
	// FoldsNames means that the names of databases and tables ignore letter case.
	FoldsNames bool
	// Database is where the account's sessions start, on ClickHouse.
	Database string
	// Relations are keyed by folded name. The server's own databases are left out.
	Relations map[Name]Relation
	Programs  []Program
	// TableFunctions are those that ClickHouse has, in lower case.
	TableFunctions map[string]bool
}

// A Relation is a table or a view.
type Relation struct {
	Name
	// Engine is View for a view.
	Engine string
	// Text is the query of a MySQL view, or the CREATE statement of anything on
	// ClickHouse that may read another table.
	Text string
	// Inner is the table that holds a materialized view's rows, if it has its own.
	Inner string
	// Unseen, if set, says why it cannot be told what reading the relation reads.
	Unseen string
	// TriggersUnseen means that no account may list its triggers.
	TriggersUnseen bool
	// Others are different definitions that other nodes have under the same name.
	Others []Relation
}

// View is the engine of a view.
const View = "View"

// A Program is a routine, a trigger or an event, or a SQL function of ClickHouse.
type Program struct {
	// Name is that of the table, for a trigger.
	Name
	Kind string
	// Text is empty if no account may read it.
	Text string
}

// The kinds of program that are not called by name.
const (
	Trigger = "TRIGGER"
	Event   = "EVENT"
)

// A Column is one of a relation's.
type Column struct {
	Name, Type, Collation string
	// Expression computes it from other columns.
	Expression string
	// Virtual means that it is computed when read, and Hidden that * leaves it out.
	Virtual, Hidden bool
	// Indexed means that an index starts with it.
	Indexed bool
}

// A Schema is Definitions, with the columns that have been asked for so far.
type Schema struct {
	Definitions
	columns sync.Map
}

// Columns returns those of a relation, if they have been read.
func (s *Schema) Columns(name Name) ([]Column, bool) {
	columns, known := s.columns.Load(name)
	if !known {
		return nil, false
	}
	return columns.([]Column), true
}

// SetColumns records those of some relations.
func (s *Schema) SetColumns(columns map[Name][]Column) {
	for name, list := range columns {
		s.columns.LoadOrStore(name, list)
	}
}

// AllColumns returns all that SetColumns has recorded.
func (s *Schema) AllColumns() map[Name][]Column {
	return maps.Collect(func(yield func(Name, []Column) bool) {
		s.columns.Range(func(name, list any) bool { return yield(name.(Name), list.([]Column)) })
	})
}

// Fold returns the one spelling of all that the server takes for the same table.
func (d *Definitions) Fold(name Name) Name {
	if d.FoldsNames {
		return Name{strings.ToLower(name.Database), strings.ToLower(name.Table)}
	}
	return name
}

// Loosely drops letter case and accents, as MySQL does when it looks for a routine.
func Loosely(name string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Mn, r):
			return -1
		case r == 'ß':
			return 's'
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFD.String(name))
}
