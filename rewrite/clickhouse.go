package rewrite

import (
	"slices"
	"strings"

	"sluice/sqltext"
)

// An analysis is the planning of one ClickHouse statement.
type analysis struct {
	*Request
	*tokens
	plan Plan
	// writes marks the tokens that stand where a statement names what it changes.
	writes []bool
	// setsParameters means that a SETTINGS clause gives a parameter a value.
	setsParameters bool
}

func planClickHouse(r *Request) Plan {
	a := &analysis{Request: r, tokens: newTokens(r.Text, r.Mode)}
	switch complete, err := a.readSQL(); {
	case err != nil:
		return settle(Plan{}, err)
	case !complete:
		return Plan{Kind: ReadMore}
	}
	if text, ok := carried(a.tokens); ok {
		return planWithin(r, text)
	}
	if planOwn(r, &a.plan) || police(r, &a.plan) {
		return a.plan
	}
	for _, step := range []func() error{a.checkSettings, a.checkNames, a.checkStatement, a.inject, a.checkReach, a.checkEcho} {
		if err := step(); err != nil {
			return settle(Plan{}, err)
		}
	}
	return withExternal(r, a.plan)
}

func (a *analysis) checkStatement() error {
	if a.at(0).Is("USE") || a.has("PARALLEL") {
		a.plan.Effects |= ChangesSession
	}
	if a.match(0, "SHOW", "CREDENTIALS") {
		edit, err := showCredentials(a.Request, a.tokens)
		a.plan.Edits = append(a.plan.Edits, edit)
		return err
	}
	for i := range a.list {
		if err := checkAccount(a.Request, a.tokens, i); err != nil {
			return err
		}
		if a.match(i, "KILL", "QUERY") && a.at(i+2).IsAny("WHERE", "ON") && !a.User.IsAdmin() {
			return a.limitKill(i)
		}
	}
	return nil
}

// limitKill narrows KILL QUERY to the user's own queries. The backend cannot
// tell them from those of others who share the account.
func (a *analysis) limitKill(kill int) error {
	where := a.find(kill, "WHERE")
	end := where + 2
	for end < len(a.list) && !a.keyword(end, "SYNC", "ASYNC", "TEST", "FORMAT", "SETTINGS", ";") {
		end = a.after(end)
	}
	if kill > 0 || a.has("PARALLEL") || a.stray || a.open >= 0 || end > len(a.list) || !a.endsOperand(end-1) {
		return Refusef(Denied, "user %s may use KILL QUERY only by itself, with one whole WHERE condition", a.User.Name)
	}
	ids, err := a.column(OwnQueries, "")
	for i, id := range ids {
		ids[i] = sqltext.ClickHouse.Quote(id)
	}
	a.plan.Edits = append(a.plan.Edits, insertion(a.at(where).End(), " ("),
		insertion(a.at(end-1).End(), ") AND query_id IN ("+strings.Join(append(ids, "''"), ", ")+")"))
	return err
}

// literal returns the value of a span that is one string, or one parameter that the request sets.
func (a *analysis) literal(s span) (string, bool) {
	if text, ok := a.stringAt(s); ok {
		return text, true
	}
	if a.isParameter(s.from) && a.after(s.from) == s.to && !a.at(s.from+3).Is("Identifier") {
		return a.parameter(s.from)
	}
	return "", false
}

// isParameter reports whether {name:Type} starts at i.
func (t *tokens) isParameter(i int) bool {
	return t.at(i).Is("{") && t.at(i+1).IsName() && t.at(i+2).Is(":")
}

// parameter returns the value of the parameter at i, unless something other than the request may set it.
func (a *analysis) parameter(i int) (string, bool) {
	var values []string
	for _, p := range a.Parameters {
		if p.Name == a.value(i+1) {
			values = append(values, p.Value)
		}
	}
	if values = slices.Compact(values); len(values) != 1 || a.setsParameters {
		return "", false
	}
	return sqltext.ParameterValue(values[0]), true
}
