package rewrite

import "sluice/external/table"

// An ExternalView is what a request's session knows of external tables.
type ExternalView struct {
	*table.Set
}

// ExternalUse says what a statement does with external tables and object storage.
type ExternalUse struct {
	// Reads must be filled in before the statement is sent.
	Reads []Read
	// Tables, Locations and Credentials are all that it or its Action uses, for the audit log.
	Tables, Locations, Credentials []string
}

// A Read is a place where a statement reads an external table.
type Read struct{}

func planExternalStatement(*Request, string) (Plan, bool) { return Plan{}, false }

// withExternal finds the external tables in a statement that is otherwise ready to be sent.
func withExternal(_ *Request, p Plan) Plan { return p }
