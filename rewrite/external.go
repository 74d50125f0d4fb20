package rewrite

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/external/table"
	"sluice/sqltext"
)

// An ExternalView is what a request's session knows of external data.
type ExternalView struct {
	*table.Set
	// Everywhere are the tables of all backends.
	Everywhere []*table.Table
	// Keys is nil unless the session has keys of its own.
	Keys *KeysView
	// probing keeps a statement that is planned only for its verdict from being taken for one of Sluice's.
	probing bool
}

// A KeysView is what a plan may know of a session's own keys.
type KeysView struct {
	// Missing names the half of the pair that is not set.
	Missing  string
	Endpoint string
}

// ExternalUse says what a statement does with external tables and object storage.
type ExternalUse struct {
	// Reads must be filled in before the statement is sent.
	Reads []Read
	// Tables, Locations and Credentials are all that it or its Action uses, for the audit log.
	Tables, Locations, Credentials []string
	// Text is the statement for the history of jobs, and Format the clause that its answer is to end with.
	Text, Format string
}

func (u *ExternalUse) note(t *table.Table, use credentials.Use) {
	add := func(list *[]string, item string) {
		if !slices.Contains(*list, item) {
			*list = append(*list, item)
		}
	}
	if t != nil {
		add(&u.Tables, t.String())
	}
	if add(&u.Locations, use.Location); use.Form != credentials.OwnObjects {
		add(&u.Credentials, use.Credential)
	}
}

// The questions of an ExternalFact.
const (
	// FoldsNames is lower_case_table_names.
	FoldsNames = "folds names"
	// FilteredOn, with a backend, a database and a table after it and zero bytes between those, has a row if the user is.
	FilteredOn = "filtered on "
	// KeysRefusedOn, with a credential, a database and a name for each table after it and zero bytes between those,
	// is the database and the name of each that the session's keys cannot read.
	KeysRefusedOn = "keys refused on "
	// ColumnsOf, with the name of a system table after it, is the name, the type and the kind of default of each of its columns.
	ColumnsOf = "columns of "
)

// errNotOurs says that a statement is the backend's after all.
var errNotOurs = errors.New("not one of Sluice's statements")

// planExternalStatement plans the statements about external tables, loads and session keys.
func planExternalStatement(r *Request, text string, verb sqltext.Token, lexer sqltext.Lexer) (Plan, bool) {
	second := lexer.Next()
	var parse func(*phrase) (Plan, error)
	switch {
	case r.External.probing:
	case verb.Is("SELECT"):
		if second.Is("S3EXPORT") && lexer.Accept("(") {
			parse = (*phrase).export
		} else if second.IsAny("AWS_SET_CONFIG", "AWS_GET_CONFIG") && lexer.Accept("(") {
			parse = (*phrase).keyFunctions
		}
	case verb.IsAny("INSERT", "REPLACE"):
		if second.Is("OVERWRITE") || r.External.MayAppearIn(text[:min(len(text), lexer.Peek().Pos+headReach)]) || r.External.Set != nil && r.Parameters != nil {
			parse = (*phrase).write
		}
	case verb.Is("COPY"):
		parse = (*phrase).load
	case verb.Is("ALTER") && second.Is("SESSION"):
		parse = (*phrase).alterSession
	case verb.Is("CREATE") && second.IsAny("TABLE", "EXTERNAL"):
		parse = (*phrase).create
	case verb.Is("MSCK"), verb.Is("SHOW") && second.IsAny("JOBS", "PARTITIONS"), verb.Is("DROP") && second.Is("EXTERNAL"),
		r.External.Set != nil && verb.IsAny("SHOW", "DESCRIBE", "DESC", "EXPLAIN", "EXISTS", "DROP", "LOCK"):
		parse = (*phrase).manage
	}
	backends := func() (Plan, bool) {
		if err := checkStrayKeys(r, verb, text); err != nil {
			return settle(Plan{}, err), true
		}
		return Plan{}, false
	}
	if parse == nil {
		return backends()
	}
	if verb.IsAny("INSERT", "REPLACE") && !r.writesExternal(text) {
		return Plan{}, false
	} else if r.Partial && r.Mode.Dialect != sqltext.ClickHouse {
		return Plan{Kind: ReadMore}, true
	}
	p, err := newPhrase(r, text)
	var plan Plan
	if err == nil {
		plan, err = parse(p)
	} else if _, refused := errors.AsType[*Refusal](err); refused && verb.IsAny("CREATE", "SHOW", "EXPLAIN", "DROP") && !strings.Contains(strings.ToUpper(text), "TABLE_PROPERTIES") {
		err = errNotOurs
	}
	if errors.Is(err, errNotOurs) {
		return backends()
	} else if err == nil && plan.Kind == Act {
		switch plan.External.Format = p.format; plan.Action.(type) {
		case *WriteTable, *Load:
			plan.External.Text = strings.TrimSpace(Mask(text, r.Mode.Dialect))
		}
	}
	return settle(plan, err), true
}

// headReach is how far past its verb the name of an INSERT's table, or of a key, is looked for.
const headReach = 1024

// within plans a statement that is part of one of Sluice's, or stands in for it.
func (r *Request) within(text string) (Plan, error) {
	switch p := planWithin(r, text); p.Kind {
	case Ask:
		return p, p.Need
	case Refuse:
		return p, p.Refusal
	default:
		return p, nil
	}
}

// probe plans a write to a table as the backend would get it, so that every guard has its say.
func (r *Request) probe(database, name string) (Plan, error) {
	inner := *r
	inner.External.probing = true
	return inner.within("INSERT INTO " + r.Mode.Dialect.QuoteName(database) + "." + r.Mode.Dialect.QuoteName(name) + " SELECT 1")
}

// act returns the plan of an action that takes in other plans.
func act(action Action, parts ...Plan) Plan {
	p := Plan{Kind: Act, Action: action}
	for _, part := range parts {
		p.Policing.Tables, p.Policing.Version = append(p.Policing.Tables, part.Policing.Tables...), max(p.Policing.Version, part.Policing.Version)
		p.External.Tables = append(p.External.Tables, part.External.Tables...)
		p.External.Locations = append(p.External.Locations, part.External.Locations...)
		p.External.Credentials = append(p.External.Credentials, part.External.Credentials...)
		p.Reaches = append(p.Reaches, part.Reaches...)
		for _, in := range part.Injections {
			p.External.note(nil, in.Use)
		}
	}
	return p
}

// databaseOf returns the database that a table's name means.
func (r *Request) databaseOf(w tableWords) (string, error) {
	if w.database != "" {
		return w.database, nil
	}
	return r.fact(CurrentDatabase, "")
}

// foldsNames reports whether the backend ignores the case of tables' names.
func (r *Request) foldsNames() (bool, error) {
	if r.Mode.Dialect == sqltext.ClickHouse {
		return false, nil
	}
	setting, err := r.fact(ExternalFact, FoldsNames)
	return setting != "0", err
}

// externalTable returns the external table that a name means, or nil.
func (r *Request) externalTable(w tableWords) (*table.Table, error) {
	candidates := r.External.Like(w.name)
	if len(candidates) == 0 {
		return nil, nil
	}
	database, err := r.databaseOf(w)
	if exact := r.External.Find(database, w.name); exact != nil || err != nil {
		return exact, err
	}
	for _, t := range candidates {
		if strings.EqualFold(t.Database, database) {
			if folds, err := r.foldsNames(); folds || err != nil {
				return t, err
			}
		}
	}
	return nil, nil
}

// existing returns the external table that a statement of Sluice's needs.
func (p *phrase) existing() (*table.Table, error) {
	w, err := p.table()
	if err != nil {
		return nil, err
	}
	t, err := p.r.externalTable(w)
	if t == nil {
		err = cmp.Or(err, error(Refusef(NoSuchTable, "there is no external table %s", p.source(w.span))))
	}
	return t, err
}
