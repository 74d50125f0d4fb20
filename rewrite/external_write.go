package rewrite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/external/rows"
	"sluice/external/table"
	"sluice/sqltext"
)

// A WriteTable writes the rows of a query to an external table.
type WriteTable struct {
	Table *table.Table
	Use   credentials.Use
	// Static holds the values of the first partition columns, as they were written.
	Static              rows.Row
	Overwrite, IfAbsent bool
	FileName            string
	Query               Plan
	// Filtered means that a policy may have hidden rows from the query.
	Filtered bool
	// Export is set for S3EXPORT, whose Table is made for the occasion.
	Export *ExportName

	described string
}

// Describe implements Action.
func (w *WriteTable) Describe() string {
	verb, object := "append to", w.Table.String()
	if w.Overwrite {
		verb = "overwrite"
	}
	if w.Export != nil {
		verb, object = "export to", w.Table.Place.String()
	} else if len(w.Static) > 0 || w.FileName != "" {
		object += " at " + w.Table.Folder(w.Static) + w.FileName
	}
	if w.IfAbsent {
		object += ", if that is empty"
	}
	return fmt.Sprintf("transfer: %s %s\n%s\n%s", verb, object, describeUse(w.Use, credentials.Write), w.described)
}

func describeUse(use credentials.Use, access credentials.Access) string {
	if use.Form == credentials.OwnObjects {
		use.Credential = "the session's"
	}
	return fmt.Sprintf("keys: %s, to %s %s", use.Credential, access, use.Location)
}

// writesExternal looks only at the head of an INSERT or a REPLACE, since its data may be long.
func (r *Request) writesExternal(text string) bool {
	p, lexer := &phrase{tokens: newTokens(text, r.Mode), r: r}, sqltext.NewLexer(text, r.Mode)
	for more := true; more && len(p.list) < 16; {
		more = p.add(lexer.Next())
	}
	overwrite := p.writeVerb()
	w, _ := p.tableAt(p.i)
	t, unknown := r.externalTable(w)
	return overwrite || t != nil || unknown != nil
}

// writeVerb moves up to the table's name, and reports whether the statement overwrites.
func (p *phrase) writeVerb() bool {
	p.i = 1
	// MySQL needs no INTO before a table that is named overwrite.
	overwrite := p.at(0).Is("INSERT") && (p.at(2).IsName() || p.at(2).Is("{")) && !p.at(2).IsAny("SELECT", "VALUES", "VALUE", "SET", "WITH", "PARTITION") && p.accept("OVERWRITE")
	p.accept("INTO")
	p.accept("TABLE")
	return overwrite
}

func (p *phrase) write() (Plan, error) {
	w := &WriteTable{Overwrite: p.writeVerb()}
	name, err := p.table()
	if err != nil {
		return Plan{}, err
	}
	switch w.Table, err = p.r.externalTable(name); {
	case err != nil:
		return Plan{}, err
	case w.Table == nil && w.Overwrite:
		return Plan{}, Refusef(NoSuchTable, "INSERT OVERWRITE is for external tables, and there is none named %s", p.source(name.span))
	case w.Table == nil:
		return Plan{}, errNotOurs
	case w.Table.MaxCompute != nil:
		return Plan{}, Refusef(Unsupported, "%s is on MaxCompute, and can only be read", w.Table)
	case w.Table.Shape() == table.Prefix:
		return Plan{}, Refusef(Unsupported, "the location of %s ends in *, so it can only be read; define a table on a folder", w.Table)
	}
	for _, step := range []func(*WriteTable) error{p.writeClauses, p.hints, p.checkFileName, p.checkNeighbours} {
		if err := step(w); err != nil {
			return Plan{}, err
		}
	}
	if w.Use, err = p.r.openTable(w.Table, credentials.Write); err != nil {
		return Plan{}, err
	}
	guarded, err := p.r.probe(w.Table.Database, w.Table.Name)
	if err == nil {
		err = p.checkBlindOverwrite(w)
	}
	if err == nil {
		err = p.writeQuery(w, p.rest())
	}
	plan := act(w, guarded, w.Query)
	plan.External.note(w.Table, w.Use)
	return plan, err
}

// checkBlindOverwrite keeps a user who is trusted to add rows from replacing those that are hidden from them.
func (p *phrase) checkBlindOverwrite(w *WriteTable) error {
	if p.r.filters(w.Table.Database, w.Table.Name) && (w.Overwrite || w.IfAbsent) {
		return Refusef(Denied, "user %s may only append to %s: an access policy hides some of what it holds", p.r.User.Name, w.Table)
	}
	return nil
}

// writeQuery plans the query whose rows are written.
func (p *phrase) writeQuery(w *WriteTable, text string) (err error) {
	if p.stray || p.open >= 0 || p.has(";") || p.at(len(p.list)-1).Kind == sqltext.Unclosed {
		return Refusef(Invalid, "the SELECT has a bracket, a quote or a semicolon out of place")
	}
	for i := range p.list {
		if name := p.value(i); strings.Contains(name, "_overflow_mode") && p.at(i+1).Is("=") && p.value(i+2) != "throw" && p.r.Mode.Dialect == sqltext.ClickHouse {
			return Refusef(Unsupported, "the setting %.64s would let the SELECT stop early, and part of its rows pass for all of them", name)
		}
	}
	if w.Query, err = p.r.within(text); err == nil && w.Query.Kind != Forward {
		err = Refusef(Invalid, "the rows must come from an ordinary SELECT")
	}
	if err == nil {
		w.Filtered, w.described = w.Query.Policing.Filtered, w.Query.Describe(p.r)
	}
	return err
}

func (p *phrase) startsQuery() bool {
	i := p.i
	for p.at(i).Is("(") {
		i++
	}
	changes := p.find(i, "DELETE", "UPDATE")
	return p.at(i).IsAny("SELECT", "WITH", "TABLE", "FROM") && (!p.at(i).Is("WITH") || changes == len(p.list) || p.at(changes-1).Is("FOR"))
}

// writeClauses moves from the table's name to the query.
func (p *phrase) writeClauses(w *WriteTable) (err error) {
	var listed []string
	for partitioned := false; err == nil && !p.startsQuery(); {
		switch {
		case !partitioned && p.accept("PARTITION"):
			partitioned, err = true, p.partition(w)
		case p.accept("IF", "NOT", "EXISTS"):
			if w.IfAbsent = true; len(w.Static) == 0 || len(w.Static) < w.Table.Partitions {
				err = Refusef(Invalid, "IF NOT EXISTS needs a PARTITION clause with a value for every partition column")
			}
		case w.FileName == "" && p.accept("OUTPUT_FILENAME"):
			p.accept("=")
			if w.FileName, err = p.text("the file's name"); err == nil && w.FileName == "" && !p.r.Prepared {
				err = Refusef(Invalid, "OUTPUT_FILENAME is empty")
			}
		case p.next().Is("("):
			listed, err = p.names()
		case p.next().IsAny("VALUES", "VALUE", "SET"), p.ended() && p.format != "":
			err = Refusef(Unsupported, "%s is an external table, which is written whole objects at a time: use INSERT ... SELECT, not %s", w.Table, cmp.Or(strings.ToUpper(p.next().Text), "FORMAT"))
		default:
			err = p.expected("PARTITION, OUTPUT_FILENAME or a SELECT")
		}
	}
	written := slices.Concat(w.Table.Stored(), w.Table.Keys()[len(w.Static):])
	if err == nil && listed != nil && !slices.EqualFunc(listed, written, func(name string, c rows.Column) bool { return strings.EqualFold(name, c.Name) }) {
		return Refusef(Unsupported, "%s is an external table, so all of its columns are written, in their order; leave the list of columns out", w.Table)
	}
	return err
}

func (p *phrase) partition(w *WriteTable) error {
	parts, err := p.bracket("the partition")
	keys, after := w.Table.Keys(), p.i
	named, values, static := make([]bool, len(keys)), make(rows.Row, len(keys)), make([]bool, len(keys))
	lastDynamic := -1
	for _, part := range parts {
		n := slices.IndexFunc(keys, func(c rows.Column) bool { return strings.EqualFold(c.Name, p.value(part.from)) })
		switch p.i = part.from + 1; {
		case n < 0:
			return Refusef(Invalid, "%s has no partition column %.64s", w.Table, p.value(part.from))
		case named[n]:
			return Refusef(Invalid, "the partition column %s is named twice", keys[n].Name)
		case p.accept("=", "NULL"):
			static[n] = true
		case p.accept("="):
			text, err := p.text("the value of " + keys[n].Name)
			if err != nil {
				return err
			}
			static[n], values[n] = true, append([]byte{}, text...)
		case n < lastDynamic:
			return Refusef(Invalid, "the dynamic partition columns take the SELECT's last columns in the table's order, in which %s comes before %s", keys[n].Name, keys[lastDynamic].Name)
		default:
			lastDynamic = n
		}
		if named[n] = true; p.i != part.to {
			return p.expected("a comma or a bracket after the constant")
		}
	}
	count := slices.Index(append(static, false), false)
	if later := slices.Index(static[count:], true); later >= 0 {
		return Refusef(Invalid, "the static partition columns must come first: %s has a value, and %s has none", keys[count+later].Name, keys[count].Name)
	}
	w.Static, p.i = values[:count], after
	return err
}

// checkNeighbours refuses an overwrite that would take another table's objects with it. A table
// on the same folder is the same data, unless it has partitions that this one does not know of.
func (p *phrase) checkNeighbours(w *WriteTable) error {
	if !w.Overwrite || w.FileName != "" || w.Table.Shape() != table.Folder {
		return nil
	}
	root := w.Table.Root()
	for _, other := range p.r.External.Everywhere {
		inside, below := strings.CutPrefix(other.Root().Path, root.Path)
		if other.MaxCompute == nil && other.Place.Endpoint == root.Endpoint && below && (inside != "" || other.Partitions > w.Table.Partitions) &&
			other.Root().Overlaps(root.Join(w.Table.Folder(w.Static))) {
			return Refusef(Denied, "%s cannot be overwritten: its folder holds the external table %s, at %s", w.Table, other, other.Place)
		}
	}
	return nil
}
