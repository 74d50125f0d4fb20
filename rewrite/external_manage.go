package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/external/table"
	"sluice/sqltext"
)

// Nothing is a statement that succeeds and has no effect.
type Nothing struct{}

// Describe implements Action.
func (*Nothing) Describe() string { return "answer: nothing to do" }

// A DropTables removes definitions, and no object.
type DropTables struct {
	Tables []*table.Table
	// First, if set, is the DROP DATABASE that takes them with it.
	First *Plan
}

// Describe implements Action.
func (d *DropTables) Describe() string {
	names := make([]string, len(d.Tables))
	for i, t := range d.Tables {
		names[i] = t.String()
	}
	return "drop: the definition of " + strings.Join(names, ", ")
}

// ShowJobs lists transfers.
type ShowJobs struct {
	Limit int
}

// Describe implements Action.
func (*ShowJobs) Describe() string { return "answer: the running and recent transfers" }

// ShowPartitions lists those of a table.
type ShowPartitions struct {
	Table *table.Table
	Use   credentials.Use
}

// Describe implements Action.
func (s *ShowPartitions) Describe() string {
	return "answer: the partitions of " + s.Table.String() + "\n" + describeUse(s.Use, credentials.Read)
}

// manage plans the statements that list, describe, lock or drop.
func (p *phrase) manage() (Plan, error) {
	switch {
	case p.accept("MSCK", "REPAIR", "TABLE"): // partitions are found by listing
		_, err := p.existing()
		if p.acceptAny("ADD", "DROP", "SYNC") {
			p.accept("PARTITIONS")
		}
		return act(&Nothing{}), cmp.Or(err, p.end())
	case p.accept("MSCK"):
		return Plan{}, p.expected("REPAIR TABLE")
	case p.accept("SHOW", "JOBS"):
		show, err := &ShowJobs{Limit: 100}, error(nil)
		if p.accept("LIMIT") {
			show.Limit, err = p.number("the limit")
		}
		return act(show), cmp.Or(err, p.end())
	case p.accept("SHOW", "PARTITIONS"):
		return p.showPartitions()
	case p.accept("DROP", "TABLE"), p.accept("DROP", "EXTERNAL", "TABLE"):
		return p.dropTables()
	case p.accept("DROP") && p.acceptAny("DATABASE", "SCHEMA"):
		return p.dropDatabase()
	case p.accept("LOCK") && p.acceptAny("TABLES", "TABLE"):
		return p.lockTables()
	}
	p.i = 0
	sql, err := p.showing()
	if err != nil {
		return Plan{}, err
	}
	return p.r.within(sql + p.format)
}

func (p *phrase) showPartitions() (Plan, error) {
	p.accept("FROM")
	t, err := p.existing()
	if err = cmp.Or(err, p.end()); err != nil {
		return Plan{}, err
	}
	switch {
	case p.r.filters(t.Database, t.Name):
		return Plan{}, Refusef(Denied, "user %s may not list the partitions of %s, which has an access policy; use SELECT DISTINCT", p.r.User.Name, t)
	case t.Partitions == 0:
		return Plan{}, Refusef(Invalid, "%s has no partition columns", t)
	}
	use, err := p.r.openTable(t, credentials.Read)
	plan := act(&ShowPartitions{t, use})
	plan.External.note(t, use)
	return plan, err
}

var errDropApart = Refusef(Unsupported, "drop the external tables by themselves")

func (p *phrase) dropTables() (Plan, error) {
	ifExists, drop, others := p.accept("IF", "EXISTS"), &DropTables{}, ""
	for more := true; more; more = p.accept(",") {
		w, _ := p.table()
		switch t, err := p.r.externalTable(w); {
		case err != nil:
			return Plan{}, err
		case t != nil:
			drop.Tables = append(drop.Tables, t)
		case w.name != "":
			others += ", " + p.source(w.span)
		}
	}
	clustered := p.accept("ON", "CLUSTER")
	if clustered {
		p.i++
	}
	p.acceptAny("SYNC", "RESTRICT", "CASCADE", "PURGE")
	explicit := p.at(1).Is("EXTERNAL")
	switch {
	case drop.Tables == nil && !explicit:
		return Plan{}, errNotOurs
	case others != "" && explicit && !ifExists:
		return Plan{}, Refusef(NoSuchTable, "there is no external table %s", others[2:])
	case others != "" && !explicit && clustered:
		return Plan{}, errDropApart
	case others != "" && !explicit:
		prefix := "DROP TABLE "
		if ifExists {
			prefix += "IF EXISTS "
		}
		first, err := p.r.within(p.withoutReport(prefix + others[2:]))
		if drop.First = &first; err != nil {
			return Plan{}, err
		}
	}
	return p.dropping(drop, p.end())
}

func (p *phrase) dropDatabase() (Plan, error) {
	p.accept("IF", "EXISTS")
	name, _, _ := p.nameAt(p.i)
	tables, err := p.r.tablesIn(name)
	if tables == nil || err != nil {
		return Plan{}, cmp.Or(err, errNotOurs)
	}
	inner := *p.r
	inner.External.probing = true
	text := p.tokens.text
	if p.mode.Dialect == sqltext.ClickHouse { // without its own FORMAT
		text = p.source(span{0, len(p.list)})
	}
	first, err := inner.within(p.withoutReport(text))
	return p.dropping(&DropTables{Tables: tables, First: &first}, err)
}

// withoutReport keeps a DROP on a cluster from answering with a row for each node, which Sluice could not read. A node's failure is still an error.
func (p *phrase) withoutReport(drop string) string {
	if p.mode.Dialect != sqltext.ClickHouse || p.has("FORMAT") {
		return drop
	}
	return drop + " FORMAT Null"
}

// dropping checks that the user may drop each table.
func (p *phrase) dropping(drop *DropTables, err error) (Plan, error) {
	plan, d, inner := act(drop), p.r.Mode.Dialect, *p.r
	inner.External.probing = true
	for _, t := range drop.Tables {
		if !p.r.owns(t) {
			return Plan{}, Refusef(Denied, "user %s may not drop the external table %s: that is for %s, who made it, or an admin", p.r.User.Name, t, t.Creator)
		}
		_, protected := inner.within("DROP TABLE " + d.QuoteName(t.Database) + "." + d.QuoteName(t.Name))
		plan.External.Tables, err = append(plan.External.Tables, t.String()), cmp.Or(err, protected)
	}
	if drop.First != nil && drop.First.Kind != Forward {
		err = cmp.Or(err, error(errDropApart))
	}
	return plan, err
}

// tablesIn returns a database's external tables.
func (r *Request) tablesIn(database string) (tables []*table.Table, err error) {
	for _, t := range r.External.All() {
		same := t.Database == database
		if !same && strings.EqualFold(t.Database, database) {
			if same, err = r.foldsNames(); err != nil {
				return nil, err
			}
		}
		if same {
			tables = append(tables, t)
		}
	}
	return tables, nil
}

// lockTables leaves the external tables out of a LOCK TABLES, as mysqldump sends it. Each read of one is a snapshot anyway.
func (p *phrase) lockTables() (Plan, error) {
	var kept []string
	items := p.split(span{p.i, len(p.list)})
	for _, item := range items {
		w, _ := p.tableAt(item.from)
		if t, err := p.r.externalTable(w); err != nil {
			return Plan{}, err
		} else if t == nil {
			kept = append(kept, p.sourceWithoutComments(item))
		}
	}
	switch {
	case len(kept) == len(items) || p.r.Mode.Dialect == sqltext.ClickHouse:
		return Plan{}, errNotOurs
	case kept == nil:
		return p.r.within("UNLOCK TABLES")
	}
	return p.r.within("LOCK TABLES " + strings.Join(kept, ", "))
}

// sourceWithoutComments is for a span that may end inside a comment that the server runs.
func (p *phrase) sourceWithoutComments(s span) string {
	var words []string
	for each := range slices.Values(p.list[s.from:s.to]) {
		words = append(words, each.Text)
	}
	return strings.Join(words, " ")
}
