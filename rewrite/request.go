package rewrite

import (
	"time"

	"sluice/config"
	"sluice/credentials"
	"sluice/sqltext"
)

// A Request is a client's text, with all that gives it meaning.
type Request struct {
	Text string
	// Partial means that the client is still sending it.
	Partial bool
	// Batch means that semicolons separate MySQL statements.
	Batch bool
	// Settings and Parameters came beside a ClickHouse statement.
	Settings, Parameters []Pair

	User *config.User
	// Account is the name of the backend account that runs the statement.
	Account string
	Mode    sqltext.Mode
	// Native means ClickHouse's native protocol.
	Native     bool
	InlineKeys bool
	Grants     credentials.Grants
	// Snapshot is nil if no stored definition holds a key of Sluice's.
	Snapshot *Snapshot
	Facts    Facts
	Policies PolicyView
	External ExternalView
	// Prepared means that the text is that of a MySQL prepared statement, and may hold question marks.
	Prepared bool
	// Wary means that nothing may be assumed of what those are bound to.
	Wary bool

	// depth counts the strings that Text was taken out of.
	depth int
	// policed is a text that already has the policies in it.
	policed string
}

// A Pair is a setting or a parameter. A name may come more than once.
type Pair struct{ Name, Value string }

// Facts are the answers to earlier plans' needs.
type Facts map[Need][][]string

// A Need is a question that a plan cannot be made without. Its answer is rows of text.
type Need struct {
	Fact Fact
	// Of is the variable or session that it is about.
	Of string
}

func (n Need) Error() string { return "a fact is missing" }

// A Fact is a kind of question.
type Fact uint8

// The facts.
const (
	// SessionMode is answered in Request.Mode.
	SessionMode Fact = iota
	// Variable is the value of a MySQL user variable.
	Variable
	// AccountGrants is the output of SHOW GRANTS.
	AccountGrants
	// SessionOwner is the user of a MySQL connection id, if Sluice has such a session.
	SessionOwner
	// OwnQueries are the ids of the user's running ClickHouse queries.
	OwnQueries
	// Formats are the names of the formats that ClickHouse has.
	Formats
	// CurrentDatabase is the database of unqualified names.
	CurrentDatabase
	// CredentialState is made by StateOf.
	CredentialState
	// ExternalFact is one that external tables need. Of says which.
	ExternalFact
	// PolicyFact is one that policies need. Of says which.
	PolicyFact
)

// column returns the first column of a fact, or the Need for it.
func (r *Request) column(fact Fact, of string) ([]string, error) {
	rows, known := r.Facts[Need{fact, of}]
	if !known {
		return nil, Need{fact, of}
	}
	values := make([]string, len(rows))
	for i, row := range rows {
		values[i] = row[0]
	}
	return values, nil
}

// fact returns a fact that has one value. With none it is empty.
func (r *Request) fact(fact Fact, of string) (string, error) {
	values, err := r.column(fact, of)
	if len(values) == 0 {
		return "", err
	}
	return values[0], nil
}

// StateOf describes the outcome of fetching a credential's secret, as the fact CredentialState.
func StateOf(secret credentials.Secret, err error) [][]string {
	moment := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.UTC().Format(time.RFC3339)
	}
	state := "ok"
	if err != nil {
		state = err.Error()
	}
	return [][]string{{secret.Version}, {moment(secret.Expires)}, {moment(secret.Refreshed)}, {state}}
}
