package rewrite

import (
	"slices"
	"strings"

	"sluice/config"
	"sluice/policies"
	"sluice/sqltext"
)

// A PolicyView is what a request's session knows of the access policies.
type PolicyView struct {
	// Rules is nil while no policy is enabled on the backend.
	Rules   *PolicyRules
	Session *PolicySession
}

// A PolicySession is the part of a session's state that policies depend on.
type PolicySession struct {
	Login *config.User
	Users map[string]*config.User
	// Database is the current one, if KnowsDatabase.
	Database      string
	KnowsDatabase bool
	// temporary lists the names that temporary tables may have taken, each between two bytes of 1.
	temporary string
	prepared  map[string]*dynamicStatement
	shape     statementShape
}

// Policing says how the policies bore on a statement. Plans share its slices.
type Policing struct {
	// Tables are the protected tables that it reaches, as database.table and in order.
	Tables  []string
	Version int64
	// Shape, unless zero, is the same only for statements that differ in nothing but constants and comments.
	Shape uint64
	// Filtered means that the user does not see all of one of them.
	Filtered bool
	// Marks says what each ? must be bound to for the plan to be safe. Nil takes anything.
	Marks []Mark
	// Defines is set if it changes definitions on the backend.
	Defines *Defining
	// rewritten means that the text has changed.
	rewritten bool
	// notes is what the session must remember of it.
	notes *sessionNotes
}

// Defining is what must be in the catalog before a statement changes definitions.
type Defining struct {
	// Claims are the view that a filtered user makes lead to a protected table, and then the views that read it.
	Claims []policies.Name
	// Copies pairs each protected table that is renamed with its new name.
	Copies [][2]policies.Name
}

type sessionNotes struct {
	temporary []string
	name      string
	// prepares is what PREPARE gives that name. With none, the name is given up.
	prepares *dynamicStatement
}

// Note takes in what a plan that is to be carried out does to the session.
func (s *PolicySession) Note(p *Policing) {
	const maxTemporary = 1 << 10
	if p.notes == nil {
		return
	}
	for _, name := range p.notes.temporary {
		if len(s.temporary)+len(name) > maxTemporary {
			name = anyName
		}
		if !s.hasTemporary(name) {
			s.temporary += "\x01" + policies.Loosely(name) + "\x01"
		}
	}
	if p.notes.name != "" {
		s.notePrepared(p.notes.name, p.notes.prepares)
	}
}

func (s *PolicySession) hasTemporary(name string) bool {
	return s.temporary != "" && strings.Contains(s.temporary, "\x01"+policies.Loosely(name)+"\x01")
}

func (s *PolicySession) mayBeTemporary(name string) bool {
	return s.hasTemporary(anyName) || s.hasTemporary(name)
}

// Stamp changes whenever the session's statements may need other plans.
func (s *PolicySession) Stamp(rules *PolicyRules) uint64 {
	if rules == nil {
		return 0
	}
	return rules.stamp<<16 | uint64(len(s.temporary))
}

// Reset forgets what a reset of the connection ends.
func (s *PolicySession) Reset() { s.temporary, s.prepared = "", nil }

// The questions that policies put as the fact PolicyFact. What they are about follows, after zero bytes.
const (
	// AskDefinitions has the backend's definitions read again.
	AskDefinitions = "definitions"
	// AskColumns has those of a database's table added to the schema.
	AskColumns = "columns"
	// AskValue is answered with that of an expression in a MySQL session.
	AskValue = "value"
	// AskToPrepare has the session run a PREPARE in a database.
	AskToPrepare = "prepare"
)

func policyNeed(question ...string) Need { return Need{PolicyFact, strings.Join(question, "\x00")} }

// police holds the statement of p to the policies, and may give it another text.
// It reports true if that makes the plan final.
func police(r *Request, p *Plan) bool {
	rules, clickHouse := r.Policies.Rules, r.Mode.Dialect == sqltext.ClickHouse
	switch {
	case rules == nil, r.policed != "" && r.policed == r.Text:
		return false
	case clickHouse:
		if err := rules.checkSettings(r); err != nil {
			*p = settle(*p, err)
			return true
		}
	case r.Partial && rules.filtered:
		*p = Plan{Kind: ReadMore}
		return true
	case r.Partial:
		return false
	}
	text, err := rules.apply(r, p.Statement, &p.Policing)
	if err != nil {
		*p = settle(*p, err)
		return true
	}
	if p.Policing.Defines != nil && clickHouse {
		p.Effects |= ChangesDefinitions
	}
	if text != "" {
		p.Statement, r.policed, p.unwrapped, p.Policing.rewritten = text, text, true, true
	}
	if text == "" || !clickHouse {
		return false
	}
	// ClickHouse's later stages work on the tokens of the text that came in, so they start again.
	again := *r
	again.Text = text + p.Rest
	again.policed = again.Text
	next := Statement(&again)
	next.Policing, next.Effects, next.unwrapped = p.Policing, next.Effects|p.Effects&ChangesDefinitions, true
	*p = next
	return true
}

// filters reports whether a policy hides rows or values of a table from the user.
func (r *Request) filters(database, table string) bool {
	rules := r.Policies.Rules
	return rules != nil && rules.tables[rules.Schema.Fold(policies.Name{Database: database, Table: table})] != nil
}

// checkSettings refuses those of a request that would get past a policy.
func (u *PolicyRules) checkSettings(r *Request) error {
	for _, s := range r.Settings {
		if err := u.checkSetting(s.Name, s.Value); err != nil {
			return err
		}
	}
	return nil
}

func (u *PolicyRules) checkSetting(name, value string) error {
	why := ""
	switch value = strings.ToLower(strings.Trim(value, `'"`)); {
	case !u.filtered, slices.Contains([]string{"", "default", "{}"}, value):
	case isSQLSetting(name), name == "implicit_table_at_top_level":
		why = "it holds SQL that runs outside the policies"
	case strings.HasSuffix(name, "_format") && name != "default_format" && name != "output_format" && (value == "values" || strings.ContainsAny(value, "{(")):
		why = "data in the format Values can hold subqueries"
	case name == "send_logs_level" && !slices.Contains([]string{"none", "fatal", "error", "warning", "information"}, value):
		why = "such logs name the partitions and keys of hidden rows"
	case slices.Contains([]string{"parallel_replicas_count", "output_format_arrow_low_cardinality_as_dictionary"}, name) && value != "0" && value != "false":
		why = "it could show hidden values"
	case name == "use_query_cache" && value != "0" && value != "false":
		why = "that cache goes by a query's text, and is shared by all users of a backend account"
	case u.looksUp && (name == "apply_deleted_mask" || name == "apply_patch_parts") && value != "1" && value != "true":
		why = "a policy would look up rights that have been taken away"
	case u.looksUp && strings.Contains(name, "overflow_mode") && name != "result_overflow_mode" && value != "throw":
		why = "it could cut short what a policy looks up"
	}
	if why != "" {
		return Refusef(Denied, "access policies filter user %s, who cannot use the setting %s: %s", u.user.Name, name, why)
	}
	return nil
}

// guardingRows returns the snapshot by which VALUES data is checked, with the policies in it.
func (r *Request) guardingRows() *Snapshot {
	rules := r.Policies.Rules
	if rules == nil || !rules.filtered {
		return r.Snapshot
	}
	s := Snapshot{}
	if r.Snapshot != nil {
		s = *r.Snapshot
	}
	s.policies = rules.PolicyMap
	return &s
}

// leadsOn reports whether a SQL function of that name may read a protected table.
func (m *PolicyMap) leadsOn(function string) bool {
	return m != nil && m.causes[policyObject{policies.Name{Table: function}, byCalling}] != nil
}
