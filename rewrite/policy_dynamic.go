package rewrite

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/sqltext"
)

// A dynamicStatement is one that SQL's PREPARE has named. Sluice keeps it even while there are no policies, since one may come.
type dynamicStatement struct {
	text, database string
	// sent is the text that the backend was given for it. Only if Sluice itself has seen that succeed is stamp set, to that
	// of the rules: after a PREPARE with a syntax error, the backend still has the name's earlier statement.
	sent  string
	stamp uint64
}

// maxPrepared bounds the bytes of those that a session has. One that is not kept must be prepared again under a policy.
const maxPrepared = 4 << 20

func (s *PolicySession) notePrepared(name string, d *dynamicStatement) {
	delete(s.prepared, name)
	size := 0
	for _, each := range s.prepared {
		size += len(each.text) + len(each.sent)
	}
	if d != nil && size+len(d.text) <= maxPrepared {
		if s.prepared == nil {
			s.prepared = map[string]*dynamicStatement{}
		}
		s.prepared[name] = d
	}
}

func (v PolicyView) stamp() uint64 { return v.Session.Stamp(v.Rules) }

func (v PolicyView) filtered() bool { return v.Rules.Filtered() }

// planDynamic plans the text that PREPARE or EXECUTE IMMEDIATE will run, and returns the text to run in its place.
func planDynamic(r Request, text string, wary bool, p *Plan) (string, error) {
	r.Prepared, r.Wary = true, wary
	switch inner := planWithin(&r, text); {
	case inner.Kind == Ask:
		return "", inner.Need
	case inner.Kind == Refuse:
		return "", inner.Refusal
	case inner.Works() || len(inner.Edits) > 0 || inner.Statement != text && !inner.Policing.rewritten:
		return "", Refusef(Unsupported, "Sluice answers this statement itself, so it cannot be dynamic SQL; run it directly")
	case inner.Policing.Defines != nil && len(inner.Policing.Defines.Claims)+len(inner.Policing.Defines.Copies) > 0:
		return "", Refusef(Unsupported, "this changes what leads to a protected table, so it cannot be dynamic SQL; run it directly")
	default:
		p.Policing = inner.Policing
		p.Policing.Shape = 0 // it is that of the inner text
		return inner.Statement, nil
	}
}

// quoteDynamic returns a text as PREPARE takes it.
func quoteDynamic(r *Request, text string) (string, error) {
	switch {
	case r.Mode.Session == nil:
		return "", Need{Fact: SessionMode}
	case !r.Mode.Session.Unicode() && !isASCII(text):
		return "", Refusef(Unsupported, "in this character set, dynamic SQL on a protected table must be in ASCII; use utf8mb4")
	}
	return r.Mode.QuotePlainly(text), nil
}

// MySQL takes names that differ in accents for the same.
var (
	isPlainName = regexp.MustCompile(`^[!-~]+$`).MatchString
	errOddName  = Refusef(Denied, "under access policies, a prepared statement's name must be in ASCII, without spaces")
)

// checkDynamic holds the text that PREPARE or EXECUTE IMMEDIATE will run to the same rules.
func checkDynamic(r *Request, t *tokens, verb, source int, p *Plan) (err error) {
	alone := func(i int) bool { return t.at(i).Kind == sqltext.End || t.at(i).IsAny(";", "USING") }
	stored, text, at := t.at(0).IsAny("CREATE", "ALTER"), t.value(source), span{source, source + 1}
	switch {
	case t.at(verb).Is("PREPARE") && r.Policies.filtered() && !isPlainName(t.value(verb+1)):
		return errOddName
	case stored && r.Policies.Rules != nil:
		return checkStored(r, t, source) // the program is closed to filtered users as a whole
	case t.at(source).Kind == sqltext.String && alone(source+1):
	case verb == 0 && t.at(source).Is("@") && alone(source+2):
		at.to++
		if text, err = r.fact(Variable, t.value(source+1)); err != nil {
			return err
		}
	case stored, r.User.IsAdmin() && !r.Policies.filtered():
		if t.at(0).Is("PREPARE") {
			p.Policing.notes = &sessionNotes{name: strings.ToLower(strings.Clone(t.value(1)))}
		}
		return nil // what a stored program builds later is for the backend's grants to limit
	default:
		return Refusef(Unsupported, "Sluice cannot see the text that this would run; SET @text first, then PREPARE from @text by itself")
	}
	sent, err := planDynamic(*r, text, verb > 0 || !t.at(0).Is("PREPARE"), p)
	// A variable's bytes need not be those that Sluice was shown, so a filtered user's text is written out.
	if err == nil && (sent != text || r.Policies.filtered() && at.size() > 1) {
		var quoted string
		quoted, err = quoteDynamic(r, sent)
		p.Edits = append(p.Edits, t.replace(at, " "+quoted))
	}
	if err != nil || verb > 0 || !t.at(0).Is("PREPARE") {
		return err
	}
	database, err := r.fact(CurrentDatabase, "")
	notes := sessionNotes{name: strings.ToLower(strings.Clone(t.value(1))), prepares: &dynamicStatement{strings.Clone(text), database, strings.Clone(sent), 0}}
	p.Policing.notes, p.Policing.Defines, p.Policing.Marks = &notes, nil, nil
	return err
}

// checkStored holds dynamic SQL in a stored program to all rules but the policies.
func checkStored(r *Request, t *tokens, source int) error {
	free := *r
	free.Policies.Rules = nil
	return checkDynamic(&free, t, source, source, &Plan{})
}

// checkExecute has a statement prepared again if the policies now make another text of it.
func checkExecute(r *Request, t *tokens, verb int, p *Plan) error {
	name := strings.ToLower(t.value(verb + 1))
	var d *dynamicStatement
	if r.Policies.Session != nil {
		d = r.Policies.Session.prepared[name]
	}
	switch {
	case t.at(0).IsAny("CREATE", "ALTER", "GRANT", "REVOKE"), r.Policies.Rules == nil && (d == nil || d.sent == d.text):
		return nil
	case r.Policies.filtered() && !isPlainName(name):
		return errOddName
	case verb > 0 || d == nil:
		if r.Policies.filtered() {
			return Refusef(Denied, "access policies filter user %s, and Sluice has not seen the text of %s; PREPARE it, and EXECUTE it by itself", r.User.Name, t.value(verb+1))
		}
		return nil
	}
	database, err := r.fact(CurrentDatabase, "")
	if err != nil {
		return err
	}
	// Its names mean what they did when it was prepared.
	then, session, home := *r, *r.Policies.Session, cmp.Or(d.database, database)
	session.Database, session.KnowsDatabase, session.shape = home, true, statementShape{}
	then.Policies.Session = &session
	sent, err := planDynamic(then, d.text, false, p)
	if marks := p.Policing.Marks; err == nil && marks != nil {
		var fit bool
		if fit, err = argumentsFit(r, t, marks); err == nil && !fit {
			sent, err = planDynamic(then, d.text, true, p)
		}
		p.Policing.Marks = nil
	}
	if err != nil || sent == d.sent && (d.stamp == r.Policies.stamp() || !r.Policies.filtered()) {
		return err
	}
	quoted, err := quoteDynamic(r, sent)
	if err == nil && database != home && (database == "" || !r.Mode.Session.Unicode() && !isASCII(database+home)) { // the session could not go there and back
		return Refusef(Unsupported, "access policies need %s prepared anew, in the database %s; USE that, or PREPARE it again", name, home)
	} else if err == nil {
		_, err = r.column(PolicyFact, policyNeed(AskToPrepare, home, "PREPARE "+r.Mode.Dialect.QuoteName(name)+" FROM "+quoted).Of)
	}
	notes := sessionNotes{name: strings.Clone(name), prepares: &dynamicStatement{d.text, home, sent, r.Policies.stamp()}}
	if p.Policing.notes != nil {
		notes.temporary = p.Policing.notes.temporary
	}
	p.Policing.notes = &notes
	return err
}

var readsAsNumber = regexp.MustCompile(`^[-+]?[\d.]+([eE][-+]?\d+)?$`).MatchString

// argumentsFit reports whether the variables after EXECUTE's USING hold what a plan has assumed.
func argumentsFit(r *Request, t *tokens, marks []Mark) (bool, error) {
	var variables []string
	for _, arg := range t.split(span{3, t.find(0, ";")}) {
		if arg.size() != 2 || !t.at(arg.from).Is("@") {
			return false, nil
		}
		variables = append(variables, "@"+r.Mode.Dialect.QuoteName(t.value(arg.from+1)))
	}
	list, err := r.fact(PolicyFact, policyNeed(AskValue, "JSON_ARRAY("+strings.Join(variables, ", ")+")").Of)
	var values []json.RawMessage
	fit := json.Unmarshal([]byte(list), &values) == nil && len(values) == len(marks)
	for i := 0; fit && i < len(values); i++ {
		var text string
		if json.Unmarshal(values[i], &text) != nil {
			fit = marks[i].Takes(gomysql.MYSQL_TYPE_DOUBLE, nil)
		} else if string(values[i]) != "null" {
			fit = marks[i].Takes(gomysql.MYSQL_TYPE_STRING, []byte(text))
			if r.Mode.Dialect == sqltext.MariaDB && readsAsNumber(text) { // which quotes a variable of any type
				fit = fit && marks[i].Takes(gomysql.MYSQL_TYPE_DOUBLE, nil)
			}
		}
	}
	return fit, err
}
