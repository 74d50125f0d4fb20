// Package table defines external tables. It does no I/O.
package table

import "sluice/external/rows"

// A Table is an external table. It never holds a key, and never changes.
type Table struct {
	Database, Name, Creator string
	// Columns end with the partition columns.
	Columns []rows.Column
}

// A Set is the external tables of a backend at one moment. A nil Set is empty.
type Set struct {
	byName map[string][]*Table
}

// Find returns a table, or nil.
func (s *Set) Find(database, name string) *Table {
	if s != nil {
		for _, t := range s.byName[name] {
			if t.Database == database {
				return t
			}
		}
	}
	return nil
}
