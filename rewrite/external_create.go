package rewrite

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"sluice/credentials"
	"sluice/external/table"
	"sluice/sqltext"
)

const (
	maxNameLength = 64
	maxColumns    = 1000 // InnoDB's limit, for the temporary table
)

// A CreateTable adds an external table to the catalog.
type CreateTable struct {
	Table *table.Table
	// Use is that of the place of a table in a store.
	Use      credentials.Use
	IfAbsent bool
	Warnings []string
}

// Describe implements Action.
func (c *CreateTable) Describe() string { return "define: " + c.Table.Definition(sqltext.ClickHouse) }

// A definition is a CREATE as far as it has been read. Table has its name, and the properties as written.
type definition struct {
	CreateTable
	columns []declaredColumn
	// engine is in upper case, and arguments are those in brackets after it.
	engine    string
	arguments []span
	// partitioned is how many of the columns came in PARTITIONED BY.
	partitioned int
}

// A declaredColumn is a column with its type as written.
type declaredColumn struct{ name, declared, comment string }

func (p *phrase) create() (Plan, error) {
	p.i = 1
	hive := p.accept("EXTERNAL")
	if !p.accept("TABLE") {
		return Plan{}, Refusef(Unsupported, "only tables can be EXTERNAL; they go in an ordinary database")
	}
	d := &definition{CreateTable: CreateTable{IfAbsent: p.accept("IF", "NOT", "EXISTS"), Table: &table.Table{Creator: p.r.User.Name}}}
	w, err := p.table()
	if !hive && !p.definesExternal() {
		return p.createOrdinary(w, d.IfAbsent)
	} else if err != nil {
		return Plan{}, err
	}
	if p.accept("ON", "CLUSTER") { // every node is reached through the gateway
		p.i++
	}
	for _, step := range []func(*definition) error{func(d *definition) error { return p.nameTable(d.Table, w) }, p.declare, p.clauses, p.define} {
		if err := step(d); err != nil {
			return Plan{}, err
		}
	}
	plan := act(&d.CreateTable)
	plan.External.Tables = []string{d.Table.String()}
	return plan, nil
}

// definesExternal tells from a CREATE TABLE's engine whether it is Sluice's.
func (p *phrase) definesExternal() bool {
	engine := p.find(p.i, "ENGINE") + 1
	if p.at(engine).Is("=") {
		engine++
	}
	switch name := strings.ToUpper(p.value(engine)); name {
	case "OSS", "ODPS": // ClickHouse has an OSS(...) of its own
		return !p.at(engine + 1).Is("(")
	case "MAXCOMPUTE", "MAXCOMPUTERAW":
		return !p.r.InlineKeys
	}
	return p.at(p.find(p.i, "TABLE_PROPERTIES") + 1).Is("=")
}

// createOrdinary keeps the backend from making a table that an external one would hide.
func (p *phrase) createOrdinary(w tableWords, ifAbsent bool) (Plan, error) {
	switch t, err := p.r.externalTable(w); {
	case t == nil || err != nil:
		return Plan{}, cmp.Or(err, errNotOurs)
	case ifAbsent:
		return act(&Nothing{}), nil
	default:
		return Plan{}, Refusef(TableExists, "the external table %s exists", t)
	}
}

func (p *phrase) nameTable(t *table.Table, w tableWords) (err error) {
	if t.Database, err = p.r.databaseOf(w); err != nil {
		return err
	}
	folds, err := p.r.foldsNames()
	switch t.Name = w.name; {
	case err != nil:
		return err
	case t.Database == "":
		return Refusef(Invalid, "no database is selected")
	case folds:
		t.Database, t.Name = strings.ToLower(t.Database), strings.ToLower(t.Name)
	}
	return cmp.Or(checkName(t.Database), checkName(t.Name))
}

var wideCharacter = regexp.MustCompile(`[\x{10000}-\x{10FFFF}]`)

func checkName(name string) error {
	if name == "" || !utf8.ValidString(name) || utf8.RuneCountInString(name) > maxNameLength || wideCharacter.MatchString(name) {
		return Refusef(Invalid, "the name %.80q is not UTF-8 of 1 to %d characters, each of at most three bytes", name, maxNameLength)
	}
	return nil
}

// declare moves past a list of columns.
func (p *phrase) declare(d *definition) error {
	parts, err := p.bracket("the columns")
	if len(d.columns)+len(parts) > maxColumns {
		return Refusef(TooLarge, "an external table has at most %d columns", maxColumns)
	}
	for _, part := range parts {
		c := declaredColumn{name: p.value(part.from)}
		if p.at(part.to-2).Is("COMMENT") && part.size() > 3 {
			c.comment, part.to = p.value(part.to-1), part.to-2
		}
		switch {
		case p.at(part.from).IsAny("PRIMARY", "UNIQUE", "INDEX", "CONSTRAINT") && part.size() > 2:
			return Refusef(Unsupported, "an external table has no keys, indexes or constraints")
		case !p.at(part.from).IsName() || part.size() < 2:
			return Refusef(Invalid, "column %d needs a name and a type", len(d.columns)+1)
		case slices.ContainsFunc(d.columns, func(other declaredColumn) bool { return strings.EqualFold(other.name, c.name) }):
			return Refusef(Invalid, "the column %s is declared twice", c.name)
		}
		c.declared = p.source(span{part.from + 1, part.to})
		d.columns, err = append(d.columns, c), cmp.Or(err, checkName(c.name))
	}
	return err
}

// clauses reads what follows the columns. Hive's clauses become properties.
func (p *phrase) clauses(d *definition) (err error) {
	t := d.Table
	set := func(name string, read func(what string) (string, error)) {
		var value string
		if value, err = read("the " + name); err == nil {
			t.Properties, err = t.Properties.With(name, value)
		}
	}
	word := func(string) (string, error) {
		p.i++
		return strings.ToLower(p.value(p.i - 1)), nil
	}
	for err == nil && !p.ended() {
		switch {
		case p.accept("ENGINE"):
			p.accept("=")
			d.engine, p.i = strings.ToUpper(p.value(p.i)), p.i+1
			if p.next().Is("(") {
				d.arguments, err = p.bracket("the arguments")
			}
		case p.accept("TABLE_PROPERTIES"):
			err = p.properties(t)
		case p.accept("COMMENT"):
			p.accept("=")
			t.Comment, err = p.text("the comment")
		case p.accept("SETTINGS", "maxcompute_read_format", "="): // ApsaraDB's choice of a wire format, which changes no row
			_, err = p.text("the format")
		case p.accept("PARTITIONED", "BY"):
			before := len(d.columns)
			err = p.declare(d)
			d.partitioned += len(d.columns) - before
		case p.accept("ROW", "FORMAT", "DELIMITED"):
		case p.accept("FIELDS", "TERMINATED", "BY"):
			set("delimiter", p.mark)
		case p.accept("ESCAPED", "BY"):
			set("ossescape", p.mark)
		case p.accept("NULL", "DEFINED", "AS"):
			set("null_value", p.mark)
		case p.match(p.i, "LINES", "TERMINATED", "BY") && p.value(p.i+3) == "\n":
			p.i += 4
		case p.accept("STORED", "AS"):
			set("format", word)
		case p.accept("LOCATION"):
			set("url", p.text)
		case p.accept("TBLPROPERTIES", "("):
			for more := true; more && err == nil; more = p.accept(",") {
				var name string
				if name, err = p.text("a property's name"); err == nil && !p.accept("=") {
					err = p.expected("=")
				} else if err == nil {
					set(strings.ReplaceAll(strings.ToLower(name), ".", "_"), p.mark)
				}
			}
			if err == nil && !p.accept(")") {
				err = p.expected(")")
			}
		default:
			err = p.expected("ENGINE, TABLE_PROPERTIES, PARTITIONED BY, ROW FORMAT DELIMITED, STORED AS, LOCATION, TBLPROPERTIES or COMMENT")
		}
	}
	return invalid(err)
}

func (p *phrase) properties(t *table.Table) error {
	p.accept("=")
	text, err := p.text("TABLE_PROPERTIES")
	if err != nil {
		return err
	}
	more, err := table.ParseProperties(text)
	for i := 0; i < len(more) && err == nil; i++ {
		t.Properties, err = t.Properties.With(more[i].Name, more[i].Value)
	}
	return err
}

// invalid turns an error of no particular cause into the refusal of bad input.
func invalid(err error) error {
	switch err.(type) { //nolint:errorlint // these are never wrapped
	case nil, Need, *Refusal:
		return err
	}
	return Refusef(Invalid, "%s", err)
}
