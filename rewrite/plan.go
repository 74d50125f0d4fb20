// Package rewrite decides what to do with a statement. It does no I/O and never
// sees a secret: a plan names the credential, and the proxy fills it in.
package rewrite

import (
	"fmt"

	"sluice/credentials"
	"sluice/sqltext"
)

// A Kind is what a plan asks of the proxy.
type Kind uint8

// The kinds of plan.
const (
	Forward  Kind = iota // send the statement, with its edits and injections
	Refuse               // answer with Refusal
	Ask                  // find out Need, and plan again
	ReadMore             // plan again with more of the text
	Act                  // carry out Action
)

// A Plan covers the first statement of a text.
type Plan struct {
	Kind    Kind
	Refusal *Refusal
	Need    Need
	Action  Action

	// Statement is the SQL to which the edits and injections apply.
	Statement string
	// Rest is what follows it: the rest of a MySQL batch, or the data of an INSERT.
	Rest       string
	Edits      []sqltext.Edit
	Injections []Injection
	// Reaches names the collections whose keys the statement uses through stored definitions.
	Reaches  []string
	Effects  Effects
	Policing Policing
	External ExternalUse

	// unwrapped means that Statement is not the client's own text, but a policed one or the argument of sluice('...').
	unwrapped bool
}

// Effects are the things that a statement may do that the proxy must follow.
type Effects uint8

// The effects.
const (
	ChangesSession     Effects = 1 << iota // facts about the session are stale after it
	ChangesDefinitions                     // so is the Snapshot
	Detaches                               // it takes the tables in Reaches out of sight
	HasRows                                // Rest is VALUES data, which must pass CheckRows
)

// Has reports whether e includes effect.
func (e Effects) Has(effect Effects) bool { return e&effect != 0 }

// An Injection is the place in a statement where a credential goes.
type Injection struct {
	Pos, End int
	Use      credentials.Use
	Access   credentials.Access
	// Stored means that the backend keeps the statement's text, so the keys must last.
	Stored bool
	// Options are arguments that go into the collection with the keys.
	Options []credentials.Setting

	// before and after are the punctuation that its place lacks.
	before, after string
}

// Unchanged reports whether the client's own bytes can be forwarded.
func (p *Plan) Unchanged() bool {
	return len(p.Edits) == 0 && len(p.Injections) == 0 && !p.unwrapped && p.Policing.Defines == nil
}

// Works reports whether Sluice has work of its own to do before anything can be sent.
func (p *Plan) Works() bool { return p.Kind == Act || len(p.External.Reads) > 0 }

// Answer turns the plan of an action that has been carried out into that of the SELECT that gives its result.
func (p *Plan) Answer(sql string) {
	*p = Plan{Statement: sql, Rest: p.Rest, Policing: p.Policing, External: p.External, unwrapped: true}
}

// SQL returns the statement to send, with fills[i] in the place of Injections[i].
func (p *Plan) SQL(fills []string) string {
	var edits []sqltext.Edit
	for i, in := range p.Injections {
		edits = append(edits, sqltext.Edit{Pos: in.Pos, End: in.End, Text: in.before + fills[i] + in.after})
	}
	return sqltext.Splice(p.Statement, append(edits, p.Edits...))
}

// A Cause is a class of refusal. Each protocol has its own code for it.
type Cause uint8

// The causes.
const (
	Denied Cause = iota
	Invalid
	Unsupported
	TooLarge
	NotOwner
	NoSuchSession
	BadLogin
	Unavailable
	Busy
	IDInUse
	Cancelled
	NoSuchTable
	TableExists
	BadData
)

// A Refusal says why Sluice will not run something, and what would help.
type Refusal struct {
	Cause   Cause
	Message string
}

// Refusef returns a Refusal.
func Refusef(cause Cause, format string, args ...any) *Refusal {
	return &Refusal{cause, fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Message }

// settle turns the error that ended an analysis into a plan.
func settle(p Plan, err error) Plan {
	switch err := err.(type) { //nolint:errorlint // these are never wrapped
	case nil:
		return p
	case Need:
		return Plan{Kind: Ask, Need: err}
	case *Refusal:
		return Plan{Kind: Refuse, Refusal: err}
	default:
		return Plan{Kind: Refuse, Refusal: &Refusal{Denied, err.Error()}}
	}
}

// Statement plans the first statement of a request.
func Statement(r *Request) (p Plan) {
	defer func() {
		if tooComplex(recover()) {
			p = settle(Plan{}, errTooComplex)
		}
	}()
	if r.Mode.Dialect == sqltext.ClickHouse {
		return planClickHouse(r)
	}
	return planMySQL(r)
}
