package rewrite

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// A policer makes the plan of one statement under a user's rules. What ends its work early, a
// refusal or a missing fact, is raised by stop.
type policer struct {
	*PolicyRules
	r       *Request
	session *PolicySession
	// top is the statement, and texts has the views that it reads too.
	top   *queryText
	texts []*queryText
	// slots gives the slot of each constant by its offset. It is nil unless the plan may be kept.
	slots map[int]int

	policing Policing
	reached  map[string]bool
	// exact means that the plan holds for these constants only, and fleeting that it holds just this once.
	exact, fleeting bool
	// barrier means that the user's expressions must be kept from hidden rows.
	barrier bool
	// lambda means that a ClickHouse statement has one, and fullText that a MySQL one has AGAINST.
	lambda, fullText bool
	// outerJoins means that a MySQL statement has one.
	outerJoins bool
	// within are the views and policies that are being put in place, outermost first.
	within     []policies.Name
	expansions int
	// inner is what ClickHouse calls a protected table inside its wrapper.
	inner string
}

type stopped struct{ error }

func stop(err error) {
	if err != nil {
		panic(stopped{err})
	}
}

func (u *PolicyRules) newPolicer(r *Request, text string) *policer {
	p := &policer{PolicyRules: u, r: r, session: r.Policies.Session, reached: map[string]bool{}}
	p.top = newQueryText(tokenizeThinly(text, r.Mode), "", u.nesting)
	p.texts = []*queryText{p.top}
	return p
}

// attempt runs work, and returns what stopped it.
func (p *policer) attempt(work func()) error {
	return caught[stopped](work).error
}

// caught runs work, and returns the T with which it panicked, if it did.
func caught[T stopped | unreadable](work func()) (cause T) {
	defer func() {
		if raised := recover(); raised != nil {
			var is bool
			if cause, is = raised.(T); !is {
				panic(raised)
			}
		}
	}()
	work()
	return cause
}

// analyse is apply for a statement of a new shape.
func (u *PolicyRules) analyse(r *Request, text string, shape *statementShape, policing *Policing) (string, error) {
	text = strings.Clone(text) // the client's buffer is only lent, and names from it are kept
	p := u.newPolicer(r, text)
	if shape != nil {
		p.slots = map[int]int{}
		for i, slot := range shape.slots {
			p.slots[slot.pos] = i
		}
	}
	if err := p.attempt(p.statement); err != nil {
		return "", err
	}
	if len(p.reached) > 0 {
		p.policing.Tables, p.policing.Version = slices.Sorted(maps.Keys(p.reached)), u.Set.Revision
	}
	// Edits can go by the text between tokens, where the rows are.
	keeps := shape != nil && !p.fleeting && p.policing.Defines == nil && (!shape.hasRows || len(p.top.edits) == 0)
	if keeps {
		p.policing.Shape = stamps.Add(1)
	}
	*policing = p.policing
	marked := ""
	if len(p.top.edits) > 0 {
		for i := 0; shape != nil && i < len(shape.slots); i++ {
			p.top.edits = append(p.top.edits, sqltext.Edit{Pos: shape.slots[i].pos, End: shape.slots[i].end, Text: slotMarker(i)})
		}
		marked = p.top.edited()
	}
	if shape == nil {
		return marked, nil
	}
	plan := newShapePlan(p.policing, marked)
	if p.exact {
		plan.only = text
	}
	if keeps {
		u.keep(shape, plan)
	}
	return plan.fill(text, shape.slots), nil
}

// edited returns the text with its edits. Those that add to a place come before the one that replaces it.
func (q *queryText) edited() string {
	slices.SortStableFunc(q.edits, func(a, b sqltext.Edit) int { return cmp.Or(a.Pos-b.Pos, min(a.End-a.Pos, 1)-min(b.End-b.Pos, 1)) })
	return sqltext.Splice(q.text, q.edits)
}

// refuse stops with the reason why a filtered user cannot do something that reaches a cause.
func (p *policer) refuse(c *reachCause, format string, args ...any) {
	what := fmt.Sprintf(format, args...)
	if c.unseen != "" {
		stop(Refusef(Denied, "access policies filter user %s, and %s: %s", p.user.Name, what, c.unseen))
	}
	stop(Refusef(Denied, "an access policy filters %s for user %s, and %s", c.table, p.user.Name, what))
}

// deny stops a user who is filtered on any table.
func (p *policer) deny(format string, args ...any) {
	if p.filtered {
		stop(Refusef(Denied, "access policies filter user %s, and %s", p.user.Name, fmt.Sprintf(format, args...)))
	}
}

// reach records what an object leads to, and returns the first of that which is hidden from the user.
// It leaves out the policies of the object itself if own is false.
func (p *policer) reach(o policyObject, own bool) (hidden *reachCause) {
	for _, c := range p.causes[o] {
		switch {
		case c == makesTemporary:
			p.noteTemporary(anyName)
			continue
		case c.unseen == "":
			p.reached[c.table.String()] = true
			p.policing.Filtered = p.policing.Filtered || p.hides(c)
		}
		if hidden == nil && p.hides(c) && (own || c.unseen != "" || o.use == byCalling || !slices.Contains(p.twinsOf(o.Name), c.table)) {
			hidden = c
		}
	}
	return hidden
}

func (p *policer) noteTemporary(names ...string) {
	if p.policing.notes == nil {
		p.policing.notes = &sessionNotes{}
	}
	p.policing.notes.temporary = append(p.policing.notes.temporary, names...)
}

// databaseOf returns that of a text's unqualified names.
func (p *policer) databaseOf(q *queryText) string {
	switch {
	case q.database != "":
		return q.database
	case p.session.KnowsDatabase:
		return p.session.Database
	}
	database, err := p.r.fact(CurrentDatabase, "")
	stop(err)
	p.fleeting = true
	return database
}

// fullName returns the folded name of a table that a text names.
func (p *policer) fullName(q *queryText, name policies.Name) policies.Name {
	if name.Database == "" {
		name.Database = p.databaseOf(q)
	}
	return p.Schema.Fold(name)
}

// needMode stops until it is known how a MySQL session reads text.
func (p *policer) needMode() {
	if p.r.Mode.Dialect != sqltext.ClickHouse && p.r.Mode.Session == nil {
		stop(Need{Fact: SessionMode})
	}
}

// needFresh stops until the definitions are newer than the statement.
func (p *policer) needFresh() {
	if _, asked := p.r.Facts[policyNeed(AskDefinitions)]; !asked && p.filtered {
		stop(policyNeed(AskDefinitions))
	}
}

// maxSought is several times the functions that a server has.
const maxSought = 10000

// needSought is needFresh for a name that is most likely built in, and so is looked for only once.
func (p *policer) needSought(name string) {
	if _, sought := p.sought.Load(name); !sought && p.filtered {
		p.needFresh()
		if p.soughtCount.Add(1) <= maxSought {
			p.sought.Store(name, true)
		}
	}
}

// spell returns tokens of a text for use in another place. replace gives what stands for some of them.
func (p *policer) spell(q *queryText, s span, replace func(i int) (text string, next int)) string {
	var out strings.Builder
	for i := s.from; i < s.to; {
		if i > s.from && !q.touches(i-1) && q.lists[q.at(i-1).Pos] == "" {
			out.WriteByte(' ')
		}
		text, next := "", i
		if replace != nil {
			text, next = replace(i)
		}
		if next == i {
			text, next = cmp.Or(q.lists[q.at(i).Pos], q.at(i).Text), i+1
			if slot, is := p.slots[q.at(i).Pos]; is && q == p.top {
				text = slotMarker(slot)
			}
		}
		out.WriteString(text)
		i = next
	}
	return out.String()
}
