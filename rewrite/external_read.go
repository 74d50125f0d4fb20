package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/external/table"
	"sluice/sqltext"
)

// A Read is a place where a statement reads an external table.
type Read struct {
	Pos, End int
	// Alias is the name that the rest of the statement knows it by, and Unnamed means that it must be given that name.
	Alias   string
	Unnamed bool
	Table   *table.Table
	Use     credentials.Use
	// Pick lists the columns that the statement may need.
	Pick []int
	// Conditions are those on partition columns alone. Once partitions have been picked by them, Settled applies.
	Conditions []string
	Settled    []sqltext.Edit
	// Staged means that every row must have been read before the statement starts, and Filtered that none may show in an error.
	Staged, Filtered bool
}

// Fill returns the edit that puts SQL in the table's place.
func (r *Read) Fill(sql string) sqltext.Edit {
	if r.Unnamed {
		sql += " AS " + r.Alias
	}
	return sqltext.Edit{Pos: r.Pos, End: r.End, Text: sql}
}

func (r *Read) describe() string {
	names := make([]string, len(r.Pick))
	for i, n := range r.Pick {
		names[i] = r.Table.Columns[n].Name
	}
	text := fmt.Sprintf("reads: %s (%s)", r.Table, strings.Join(names, ", "))
	if r.Conditions != nil {
		text += ", in partitions where " + strings.Join(r.Conditions, " AND ")
	}
	return text + "\n" + describeUse(r.Use, credentials.Read)
}

// Notes returns the lines that Describe adds for them.
func (u *ExternalUse) Notes() (notes []string) {
	for _, read := range u.Reads {
		notes = append(notes, read.describe())
	}
	return notes
}

// withExternal finds the external tables in a statement that is otherwise ready to be sent.
func withExternal(r *Request, p Plan) Plan {
	for _, collection := range p.Reaches {
		if err := r.shield(r.Snapshot.uses[collection]); err != nil {
			return settle(p, err)
		}
	}
	if r.External.Set == nil || r.External.probing || r.Partial && r.Mode.Dialect != sqltext.ClickHouse || r.Parameters == nil && !r.External.MayAppearIn(p.Statement, "tables", "columns") {
		return p
	}
	s, err := newPhrase(r, p.Statement)
	if _, unknown := err.(Need); unknown { //nolint:errorlint // it is never wrapped
		return settle(p, err)
	} else if err != nil { // the backend will say that it has no such table
		return p
	}
	written := p.Statement
	if s, err = s.unshared(); err != nil {
		return settle(p, err)
	}
	p.Statement = s.tokens.text
	if err = s.findReads(&p); err == nil && len(p.External.Reads) > 0 {
		if p.External.Text = strings.TrimSpace(Mask(written, r.Mode.Dialect)); r.policed != "" { // that text has the policies in it
			p.External.Text = "a statement under access policies that reads " + strings.Join(p.External.Tables, ", ")
		}
		if r.Mode.Dialect != sqltext.ClickHouse {
			p, err = s.plainCopy(p)
		}
	}
	return settle(p, err)
}

func (p *phrase) findReads(plan *Plan) error {
	for _, ref := range p.references() {
		if ref.common != nil {
			continue
		}
		t, err := p.r.externalTable(ref.tableWords)
		if err != nil {
			return err
		} else if t == nil {
			if err := p.extendSystemTable(plan, ref); err != nil {
				return err
			}
			continue
		}
		if err := p.checkReadable(ref, t); err != nil {
			return err
		}
		read := Read{Pos: p.at(ref.from).Pos, End: p.at(ref.to - 1).End(), Alias: ref.alias, Unnamed: ref.unnamed, Table: t, Pick: p.needed(ref, t)}
		if read.Use, err = p.r.openTable(t, credentials.Read); err != nil {
			return err
		}
		read.Filtered = p.r.filters(t.Database, t.Name)
		// ClickHouse would keep the rows that came before a bad one.
		read.Staged = read.Filtered || p.at(0).IsAny("INSERT", "CREATE", "REPLACE")
		p.prune(ref, &read)
		if ref.whole { // TABLE t
			plan.Edits = append(plan.Edits, p.replace(span{ref.from - 1, ref.from}, "SELECT * FROM"))
		}
		plan.Edits = append(plan.Edits, p.unqualify(ref)...)
		plan.External.Reads = append(plan.External.Reads, read)
		plan.External.note(t, read.Use)
	}
	return nil
}

// checkReadable refuses any use of an external table but reading it now.
func (p *phrase) checkReadable(ref reference, t *table.Table) error {
	verb := strings.ToUpper(p.at(0).Text)
	switch {
	case ref.changed && p.at(0).IsAny("UPDATE", "DELETE", "WITH"):
		return Refusef(Unsupported, "%s is an external table, whose rows cannot be updated or deleted; write what is to remain with INSERT OVERWRITE", t)
	case ref.changed && p.at(0).Is("TRUNCATE"):
		return Refusef(Unsupported, "%s is an external table, which TRUNCATE does not empty; INSERT OVERWRITE with no rows does", t)
	case ref.changed:
		return Refusef(Unsupported, "%s is an external table, which this %s cannot take: it can be read, written by INSERT ... SELECT, and dropped", t, verb)
	case p.at(0).IsAny("CREATE", "REPLACE") && p.defines("TABLE") && p.parentQuery(ref), p.at(0).Is("REPLACE") && !p.defines("TABLE"),
		p.at(0).IsAny("SELECT", "WITH", "(", "FROM", "TABLE", "VALUES", "INSERT", "EXPLAIN", "DESCRIBE", "DESC"),
		p.at(0).IsAny("UPDATE", "DELETE", "SET", "DO") && p.r.Mode.Dialect != sqltext.ClickHouse:
		return nil
	}
	return Refusef(Unsupported, "%s is an external table, which only Sluice can read: the backend could not use it in what this %s stores or runs later", t, verb)
}

// parentQuery reports whether a reference is in the query that fills a new table, which runs here and now.
func (p *phrase) parentQuery(ref reference) bool {
	return p.r.Mode.Dialect != sqltext.ClickHouse || ref.from > p.query() && !p.at(p.find(0, "CLUSTER")-1).Is("ON")
}

// needed returns the columns whose names the statement holds, or all if it may take some without naming them.
func (p *phrase) needed(ref reference, t *table.Table) (pick []int) {
	names, all := map[string]bool{}, ref.whole || ref.operand
	for i, token := range p.list {
		star := token.Is("*") && (p.at(i-1).IsAny(".", ",", "SELECT", "DISTINCT", "ALL", "(") || p.at(i+1).IsAny(",", "FROM", "EXCEPT", "APPLY", "REPLACE")) && !p.match(i-2, "COUNT", "(")
		listed := token.Is("(") && i > ref.to && i <= ref.to+2 // FROM t AS a (x, y)
		if all = all || star || listed || token.IsAny("NATURAL", "COLUMNS", "{") && !p.isParameter(i) || p.isParameter(i) && p.at(i+3).Is("Identifier"); token.IsName() {
			names[strings.ToLower(p.value(i))] = true
		}
	}
	for i, c := range t.Columns {
		first, _, _ := strings.Cut(strings.ToLower(c.Name), ".") // a Nested column is written as two names
		if all || names[strings.ToLower(c.Name)] || names[first] || p.r.Settings != nil && slices.ContainsFunc(p.r.Settings, func(s Pair) bool { return isSQLSetting(s.Name) }) {
			pick = append(pick, i)
		}
	}
	if pick == nil { // rows are still to be counted
		return []int{len(t.Columns) - 1}
	}
	return pick
}

// unqualify drops the database from database.table.column, since the table's stand-in has none.
func (p *phrase) unqualify(ref reference) (edits []sqltext.Edit) {
	database, _ := p.r.databaseOf(ref.tableWords)
	for i := range p.list {
		if ref.unnamed && p.at(i+1).Is(".") && p.at(i+3).Is(".") && strings.EqualFold(p.value(i), database) && strings.EqualFold(p.value(i+2), ref.name) {
			edits = append(edits, p.replace(span{i, i + 2}, ""))
		}
	}
	return edits
}
