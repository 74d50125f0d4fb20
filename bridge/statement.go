package bridge

import (
	_ "embed"
	"strings"
	"sync"

	"sluice/protocol/mysql"
	"sluice/sqltext"
)

// A Statement is the first statement of a client's text, translated.
type Statement struct {
	// SQL is what to send. It is empty if Apply does all that there is to do.
	SQL string
	// Otherwise, if set, is the query with its aliases read by ClickHouse's rules, for when MySQL's make no sense of it.
	Otherwise string
	// Rest is the client's text after it.
	Rest string
	// Marks counts its question marks.
	Marks int
	// Settings are to be turned on for it, and Zone is the time zone that it names for itself.
	Settings []string
	Zone     string
	// Exists, if set, is a query to run first. If it gives no row, the answer is Missing.
	Exists  string
	Missing *mysql.Error
	// ByEngine holds what to send in the place of SQL, by the table engine that Exists gives.
	ByEngine map[string]string
	// Values is the number of rows that an INSERT lists. Count is a query of how many an
	// UPDATE or DELETE will change, which ClickHouse does not report.
	Values uint64
	Count  string
	// Query means that SQL is a SELECT that does nothing but give rows.
	Query bool
	// Rehearsal means that only its columns are wanted.
	Rehearsal bool
	// Limit is the most rows that the client is to get.
	Limit uint64

	effect effect
	// action is the session's own part, with argument as the rest of its line in statements.txt.
	action, argument string
	assignments      []assignment
	// diagnostic means that it leaves the warnings of the last statement in place.
	diagnostic bool
	labels     labels
}

// An effect is what a statement means to a transaction.
type effect uint8

const (
	reads effect = iota
	writes
	defines // on MySQL, that commits
)

var effects = map[string]effect{
	"INSERT": writes, "REPLACE": writes, "UPDATE": writes, "DELETE": writes, "COPY": writes,
	"CREATE": defines, "ALTER": defines, "DROP": defines, "TRUNCATE": defines, "RENAME": defines, "EXCHANGE": defines,
	"ATTACH": defines, "DETACH": defines, "UNDROP": defines, "OPTIMIZE": defines, "RESTORE": defines,
}

func effectOf(l nodes) effect {
	switch {
	case l.at(1).is("TEMPORARY", "SESSION") && (l.at(0).is("CREATE", "DROP", "ALTER") || l.at(2).is("TABLE")):
		return reads
	case l.match(0, "WITH") && l.at(l.find(0, "INTO")-1).is("INSERT"):
		return writes
	case l.match(0, "ALTER", "TABLE") && (l.at(3).is("UPDATE", "DELETE") || l.at(5).is("UPDATE", "DELETE")):
		return writes
	}
	return effects[strings.ToUpper(l.at(0).text)]
}

// Translate reads the first statement of text, and changes nothing. The values stand for its question marks.
func (s *Session) Translate(text string, values []sqltext.Literal) (_ *Statement, err error) {
	defer catch(&err)
	t := s.translate(text, values, false)
	if t.doubtful {
		if other := s.translate(text, values, true).SQL; other != t.SQL {
			t.Otherwise = other
		}
	}
	return t.Statement, nil
}

func (s *Session) translate(text string, values []sqltext.Literal, lenient bool) *translator {
	size := len(text)
	for _, value := range values {
		size += len(value.Text)
	}
	t := &translator{Session: s, Statement: &Statement{Limit: noLimit}, source: text, lenient: lenient, budget: min(8<<20+100*size, 256<<20)}
	r := newReader(text, s.mode, s.clientCharset)
	r.values = values
	l, data := t.read(r)
	if t.Marks = r.marks; len(l) == 0 {
		return t
	}
	t.effect = effectOf(l)
	t.guardRestore(l)
	if t.statement(foldCases(l)); t.SQL != "" {
		t.SQL += data
	}
	return t
}

//go:embed statements.txt
var statementsFile string

var statements = sync.OnceValue(func() rules { return loadRules(statementsFile) })

func (t *translator) statement(l nodes) {
	markNames(l)
	t.aliases, t.quotients = aliasesIn(l), quotientsIn(l)
	if l.match(0, "SELECT", "sluice") && l.at(2).isParens() {
		// What it carries is ClickHouse SQL, which is how a client gets past the translation.
		lexer := sqltext.NewLexer(nodes(l[2].inner).at(0).text, sqltext.Mode{})
		t.SQL, t.effect = l.String(), effects[strings.ToUpper(lexer.Next().Text)]
		return
	}
	if template, h, found := statements().find(l); found && template != "SEND" {
		if t.answer(template, h); l.match(0, "SHOW", "CREATE", "TABLE") {
			t.Query, t.ByEngine = false, map[string]string{}
			for engine, kind := range map[string]string{"View": "VIEW", "OSS": "EXTERNAL TABLE", "ODPS": "EXTERNAL TABLE"} {
				template, _, _ = statements().find(parse("SHOW CREATE " + kind + " t"))
				t.ByEngine[engine] = t.fill(template, h)
			}
		}
		return
	}
	switch verb := l[0]; {
	case verb.is("SET") && !l.at(1).is("ROLE", "PASSWORD", "DEFAULT", "TIME"):
		t.set(l[1:])
	case verb.is("SELECT", "WITH") || verb.isParens():
		t.query(l)
	case verb.is("UPDATE", "DELETE"):
		t.change(l)
	case verb.is("INSERT", "REPLACE", "EXPLAIN", "KILL"):
		t.browse(l)
		t.SQL = l[:1].String() + " " + t.rewrite(wrapUnions(l[1:])).String()
	case verb.is("CREATE") && l.find(0, "POLICY") > 3:
		t.create(l)
	default: // Sluice's own statements too, whose expressions are ClickHouse's
		t.SQL = l.String()
	}
}

// markNames turns a quoted string into a name where nothing else could stand.
func markNames(l nodes) {
	l.walk(func(run nodes, i int) {
		before := run.at(i - 1)
		if run[i].kind == doubleQuoted && (before.is(".", "AS", "JOIN", "INTO", "TABLE", "USE") || run.at(i+1).is(".") || before.is("FROM") && run.at(0).is("SELECT", "WITH", "DELETE")) {
			run[i].kind = sqltext.Name
		}
	})
}

func (t *translator) query(l nodes) {
	t.Query = l.find(0, "FORMAT") != len(l)-2
	t.browse(l)
	t.label(l)
	if l.find(0, "LIMIT") == len(l) {
		t.Limit = t.selectLimit
	}
	if i := l.find(0, "INTO"); l.at(i+1).is("@", "OUTFILE", "DUMPFILE") {
		unsupported("SELECT ... INTO is not supported on ClickHouse; use SET @name = (SELECT ...), or an external table")
	}
	if l = wrapUnions(l); l.find(0, "INTO") == len(l) { // WITH ... INSERT is a write, which gets no second try
		l = t.unshadow(l, true)
	}
	t.SQL = t.rewrite(l).String()
}

// change translates UPDATE and DELETE.
func (t *translator) change(l nodes) {
	l = wrapUnions(l)
	where := l.find(0, "WHERE")
	if where == len(l) && l.find(0, "LIMIT", "ORDER", "SETTINGS") == len(l) {
		l = append(l, parse(" WHERE 1")...)
	}
	t.SQL = t.rewrite(l).String()
	from, end := l.find(0, "UPDATE", "FROM")+1, l.find(0, "SET", "WHERE")
	if where < len(l) && from < end && end-from <= 3 {
		t.Count = "SELECT count() FROM " + l[from:end].String() + " " + t.rewrite(l[where:]).String()
	}
}

// create translates the query of a CREATE, and drops the table options that only MySQL has.
func (t *translator) create(l nodes) {
	var out nodes
	for i := 0; i < len(l); i++ {
		if l[i].is("SELECT", "WITH") && len(out) > 2 || l[i].isParens() && l.at(i-1).is("AS") {
			out = append(out, t.rewrite(wrapUnions(l[i:]))...)
			break
		}
		if n := mysqlOption(l[i:]); n > 0 && len(out) > 3 {
			i += n - 1
		} else {
			out = append(out, l[i])
		}
	}
	t.SQL = out.String()
}

// mysqlOption returns the length of such an option at the start of l, or 0.
func mysqlOption(l nodes) int {
	switch {
	case l.match(0, "DEFAULT") && mysqlOption(l[1:min(len(l), 4)]) > 0:
		return 4
	case l.match(0, "ENGINE", "=") && (l.at(2).is("InnoDB", "MyISAM", "HEAP") || l.at(2).text == "MEMORY"), l.at(0).is("CHARSET", "COLLATE") && l.at(1).is("="):
		return 3
	}
	return 0
}
