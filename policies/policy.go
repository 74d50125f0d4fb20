// Package policies holds access policies, and what is known of the tables,
// views and programs that may reach a protected table. It does no I/O.
package policies

import "time"

// A Name is that of a table, a view or a routine.
type Name struct{ Database, Table string }

func (n Name) String() string {
	if n.Database == "" {
		return n.Table
	}
	return n.Database + "." + n.Table
}

// A Policy hides rows of a table or, if Column is set, masks a column.
type Policy struct {
	Name
	Column string
	// Expression is SQL that reads the same in every session.
	Expression string
	// Subject is what Expression calls the table: its name when the policy was set.
	Subject Name
	// Uses are the table's columns that Expression names. Were one to go,
	// its name could be taken for something of the reader's.
	Uses []string
	// Twins held the same rows when it was set. They stay covered even if what told of that is dropped, or out of reach.
	Twins            []Name
	Trusted, Enabled bool
}

// A Claim closes a name on every gateway while a user makes it lead to a protected table.
type Claim struct {
	Name
	Expires time.Time
}

// A Set is the policies of a backend at one moment. It never changes.
type Set struct {
	Revision int64
	Policies []Policy
	Claims   []Claim
}

// Protects reports whether any policy is enabled.
func (s *Set) Protects() bool {
	for i := range s.Policies {
		if s.Policies[i].Enabled {
			return true
		}
	}
	return false
}
