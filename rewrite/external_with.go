package rewrite

import (
	"fmt"
	"slices"

	"sluice/sqltext"
)

// A withQuery is a query that a WITH has named. Both fields are tokens.
type withQuery struct{ name, body int }

func (p *phrase) withQueries() (all []*withQuery) {
	for i := range p.list {
		if !p.at(i-1).IsAny("WITH", "RECURSIVE", ",") || !p.at(i).IsName() {
			continue
		}
		body := i + 2
		if p.at(i + 1).Is("(") {
			body = p.after(i+1) + 1
		}
		if p.at(body).Is("MATERIALIZED") {
			body++
		}
		if p.at(body).Is("(") && p.at(body-1).IsAny("AS", "MATERIALIZED") && p.closer(body) < len(p.list) {
			all = append(all, &withQuery{i, body})
		}
	}
	return all
}

// withQueryOf returns the innermost one in whose scope a reference has its name, or nil.
func (p *phrase) withQueryOf(ref reference, all []*withQuery) *withQuery {
	for _, c := range slices.Backward(all) {
		if ref.database != "" || c.name > ref.from || p.value(c.name) != ref.name {
			continue
		}
		scope := p.parent(c.name)
		if (scope < 0 || p.closer(scope) > ref.from) && (p.closer(c.body) < ref.from || p.at(p.find(scope+1, "WITH")+1).Is("RECURSIVE")) {
			return c
		}
	}
	return nil
}

// maxCopies bounds the temporary tables that one statement's WITH queries can multiply into.
const maxCopies = 64

// unshared returns the statement with a copy of a WITH query for each use of it, if it reads an
// external table. MySQL cannot open a temporary table twice, not even by way of such a query.
func (p *phrase) unshared() (*phrase, error) {
	for copies := 0; p.r.Mode.Dialect == sqltext.MySQL && p.has("WITH"); copies++ {
		refs := p.references()
		second, err := p.secondUse(refs)
		if second == nil || err != nil {
			return p, err
		} else if copies == maxCopies {
			return nil, Refusef(TooLarge, "WITH queries that read external tables are used more than %d times; copy the rows into a table first", maxCopies)
		}
		c, name := second.common, fmt.Sprint("sluice_with_", copies)
		rename := func(ref reference) sqltext.Edit {
			return (&Read{Pos: p.at(ref.from).Pos, End: p.at(ref.from).End(), Alias: ref.alias, Unnamed: ref.unnamed && !ref.whole}).Fill(name)
		}
		start, end := p.at(c.name).End(), p.at(p.closer(c.body)).End()
		edits := []sqltext.Edit{{End: start, Text: name}, {Pos: end, End: len(p.tokens.text), Text: ", "}}
		for _, ref := range refs {
			if ref.common != nil && ref.common.name == c.name && p.holds(c, ref) {
				edits = append(edits, rename(ref))
			}
		}
		for i := c.body; i < p.closer(c.body); i++ {
			if p.at(i).Is("?") { // it is only being prepared, and must keep its number of parameters
				edits = append(edits, p.replace(span{i, i + 1}, "NULL"))
			}
		}
		// The copy goes first, where every name in it means what it does in the original.
		text := sqltext.Splice(p.tokens.text, []sqltext.Edit{insertion(p.at(c.name).Pos, sqltext.Splice(p.tokens.text, edits)), rename(*second)})
		if p, err = newPhrase(p.r, text); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *phrase) holds(c *withQuery, ref reference) bool {
	return c.body < ref.from && ref.from < p.closer(c.body)
}

// secondUse returns a reference to a WITH query that reads an external table, and has been used before.
func (p *phrase) secondUse(refs []reference) (*reference, error) {
	// reads holds the references that lead to an external table. Each comes after those by way of which it does.
	var reads []reference
	for _, ref := range refs {
		if ref.common == nil {
			if t, err := p.r.externalTable(ref.tableWords); err != nil {
				return nil, err
			} else if t != nil {
				reads = append(reads, ref)
			}
		} else if !p.holds(ref.common, ref) && slices.ContainsFunc(reads, func(read reference) bool { return p.holds(ref.common, read) }) {
			if slices.ContainsFunc(reads, func(read reference) bool { return read.common == ref.common }) {
				return &ref, nil
			}
			reads = append(reads, ref)
		}
	}
	return nil, nil
}
