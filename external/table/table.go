// Package table defines external tables and their layout. It does no I/O.
package table

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/external/format"
	"sluice/external/rows"
	"sluice/sqltext"
)

// A Table is an external table. It never holds a key, and never changes.
// The catalog stores it as JSON, so the names of its fields are fixed.
type Table struct {
	Database string `json:"database"`
	Name     string `json:"name"`
	Creator  string `json:"creator"`
	Comment  string `json:"comment,omitempty"`
	// Comments are those of the columns, by name.
	Comments map[string]string `json:"comments,omitempty"`
	// Columns end with the partition columns, of which there are Partitions.
	Columns    []rows.Column `json:"columns"`
	Partitions int           `json:"partitions,omitempty"`
	// Declared, if set, holds each column's type as ClickHouse spells it. The column's own is made from that.
	Declared []string `json:"declared,omitempty"`
	// Properties are those that SHOW CREATE TABLE prints, in order.
	Properties Properties `json:"properties,omitempty"`

	// Place is a folder, one object, or a prefix that ends in *. Without a final
	// slash it is an object if its name has a data file's extension.
	Place  credentials.Place `json:"place,omitzero"`
	Format format.Format     `json:"format,omitzero"`
	// MaxCompute is set, in place of those two, for a table that is read by Tunnel.
	MaxCompute *MaxCompute `json:"maxcompute,omitempty"`

	// Backend is the one that has it, and Encoded the text that it was decoded from.
	Backend, Encoded string `json:"-"`
}

func (t *Table) String() string { return t.Database + "." + t.Name }

// Stored returns the columns that are in the files.
func (t *Table) Stored() []rows.Column { return t.Columns[:len(t.Columns)-t.Partitions] }

// Has reports whether the table has a column of that name, in any letter case.
func (t *Table) Has(column string) bool {
	return slices.ContainsFunc(t.Columns, func(c rows.Column) bool { return strings.EqualFold(c.Name, column) })
}

// Keys returns the partition columns.
func (t *Table) Keys() []rows.Column { return t.Columns[len(t.Columns)-t.Partitions:] }

// ClickHouseType returns the type that a column has on ClickHouse.
func (t *Table) ClickHouseType(column int) string {
	if t.Declared != nil {
		return t.Declared[column]
	}
	return t.Columns[column].ClickHouse()
}

// Structure returns ClickHouse's definition of some of the columns, or with nil of all. Each ends with more.
func (t *Table) Structure(pick []int, more string) string {
	var definitions []string
	for i, c := range t.Columns {
		if pick == nil || slices.Contains(pick, i) {
			definitions = append(definitions, sqltext.ClickHouse.QuoteName(c.Name)+" "+t.ClickHouseType(i)+more)
		}
	}
	return strings.Join(definitions, ", ")
}

// Engine is the name of its engine.
func (t *Table) Engine() string {
	if t.MaxCompute != nil {
		return "ODPS"
	}
	return "OSS"
}

// A Shape is what a table's place stands for.
type Shape uint8

// The shapes.
const (
	Folder Shape = iota
	Object
	Prefix
)

var dataExtensions = []string{".csv", ".tsv", ".txt", ".dat", ".tbl", ".psv", ".parquet", ".gz", ".zst"}

// Shape returns that of the table's place.
func (t *Table) Shape() Shape {
	_, key, _ := strings.Cut(t.Place.Path, "/")
	switch {
	case strings.HasSuffix(key, "*"):
		return Prefix
	case t.Partitions == 0 && slices.Contains(dataExtensions, strings.ToLower(path.Ext(key))):
		return Object
	}
	return Folder
}

// Root returns the prefix of all the table's objects.
func (t *Table) Root() credentials.Place {
	root := t.Place
	if root.Path = strings.TrimSuffix(root.Path, "*"); t.Shape() == Folder && !strings.HasSuffix(root.Path, "/") {
		root.Path += "/"
	}
	return root
}

// A Set is the external tables of a backend at one moment. A nil Set is empty.
type Set struct {
	tables []*Table
	// byWord lists them by the first word of their names, in lower case.
	byWord map[string][]*Table
	// outlines has a bit for the first letter and the length of each such word, which rules most others out.
	outlines outlines
}

type outlines [32]uint64

func (o *outlines) add(word string)      { o[word[0]%32] |= 1 << min(len(word), maxWord) }
func (o *outlines) has(word string) bool { return o[word[0]%32]&(1<<min(len(word), maxWord)) != 0 }

// NewSet returns the set of some tables, which is nil if there are none.
func NewSet(tables []*Table) *Set {
	if len(tables) == 0 {
		return nil
	}
	s := &Set{byWord: map[string][]*Table{}, tables: slices.SortedFunc(slices.Values(tables), func(a, b *Table) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	})}
	for _, t := range s.tables {
		word := firstWord(t.Name)
		if s.byWord[word] = append(s.byWord[word], t); word != "" {
			s.outlines.add(word)
		}
	}
	return s
}

// All returns the tables in order of name.
func (s *Set) All() []*Table {
	if s == nil {
		return nil
	}
	return s.tables
}

// Like returns the tables, of any database, whose name is the given one in some letter case.
func (s *Set) Like(name string) []*Table {
	if s == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.byWord[firstWord(name)]), func(t *Table) bool { return !strings.EqualFold(t.Name, name) })
}

// Find returns a table, or nil.
func (s *Set) Find(database, name string) *Table {
	for _, t := range s.Like(name) {
		if t.Database == database && t.Name == name {
			return t
		}
	}
	return nil
}

// MayAppearIn reports whether a text may name one of the tables, or holds one of
// the other words, which are in lower case. It needs no lexer and allocates nothing.
func (s *Set) MayAppearIn(text string, others ...string) bool {
	if s == nil || s.byWord[""] != nil {
		return s != nil
	}
	var lower [maxWord]byte
	known := s.outlines
	for _, word := range others {
		known.add(word)
	}
	for word := range words(text) {
		if !known.has(word) {
			continue
		}
		n := copy(lower[:], word)
		for i, c := range lower[:n] {
			if 'A' <= c && c <= 'Z' {
				lower[i] |= 0x20
			}
		}
		if s.byWord[string(lower[:n])] != nil || slices.Contains(others, string(lower[:n])) {
			return true
		}
	}
	return false
}

// maxWord is how much of a word counts.
const maxWord = 32

func firstWord(name string) string {
	for word := range words(name) {
		return strings.ToLower(word[:min(len(word), maxWord)])
	}
	return ""
}

// words yields the runs of ASCII letters, digits and underscores, without the digits that
// they start with: a name may follow the version number of a MySQL comment.
func words(text string) iter.Seq[string] {
	isLetter := func(c byte) bool { return c|0x20-'a' < 26 || c == '_' }
	return func(yield func(string) bool) {
		for i := 0; i < len(text); i++ {
			start := i
			for i < len(text) && (isLetter(text[i]) || i > start && text[i]-'0' < 10) {
				i++
			}
			if i > start && !yield(text[start:i]) {
				return
			}
		}
	}
}
