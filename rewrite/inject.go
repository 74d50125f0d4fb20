package rewrite

import (
	"strings"

	"sluice/credentials"
	"sluice/sqltext"
)

// A role is what a name from the S3 family is used as.
type role uint8

const (
	asFunction role = iota
	asEngine
	asBackup
)

// inject finds each place that takes keys and has none.
func (a *analysis) inject() error {
	for i := 0; i < len(a.list); i++ {
		if !a.at(i).IsName() {
			continue
		}
		var err error
		switch s := signatures[strings.ToLower(a.value(i))]; {
		case a.isEngine(i) && strings.EqualFold(a.value(i), "Kafka"):
			err = a.injectKafka(i)
		case a.isEngine(i) && maxComputeEngines[strings.ToLower(a.value(i))] != "":
			err = a.injectMaxCompute(i)
		case !s.store:
		case a.at(0).Is("CREATE") && a.at(i-1).IsAny("FUNCTION", "EXISTS") && a.find(0, "FUNCTION") < i && a.at(i+1).IsAny("AS", "ON"):
			err = Refusef(Denied, "a function named %s would be handed the keys that are meant for the built-in one; choose another name", a.value(i))
		case a.isEngine(i) && s.engine != "" && (a.isCall(i) || a.defines("DATABASE")):
			err = a.injectStore(i, s, asEngine)
		case !a.isCall(i) || a.isTableName(i):
		case a.value(i) == "S3" && (a.at(0).IsAny("BACKUP", "RESTORE") || a.defines("DATABASE")):
			err = a.injectStore(i, s, asBackup)
		case a.value(i) == s.function:
			err = a.injectStore(i, s, asFunction)
		}
		if err != nil {
			return err
		}
	}
	if len(a.plan.Injections) > 0 && a.isParallel() {
		return errParallel
	}
	return nil
}

var errParallel = Refusef(Unsupported, "statements that use Sluice's keys cannot be joined by PARALLEL WITH; send them one at a time")

func (t *tokens) isParallel() bool { return t.holds("PARALLEL", "WITH") }

// isEngine reports whether token i names the engine of a table or database.
func (t *tokens) isEngine(i int) bool {
	if t.at(i - 1).Is("=") {
		i--
	}
	return t.at(i-1).Is("ENGINE") && t.parent(i) < 0 && (t.at(0).IsAny("CREATE", "ATTACH", "REPLACE") || t.isParallel())
}

// defines reports whether the statement creates that kind of thing.
func (t *tokens) defines(kind string) bool {
	i := 1
	for t.at(i).IsAny("OR", "REPLACE", "TEMPORARY") {
		i++
	}
	return t.at(0).IsAny("CREATE", "ATTACH", "REPLACE") && t.at(i).Is(kind)
}

func (t *tokens) isTemporary() bool {
	return t.defines("TABLE") && t.find(0, "TEMPORARY") < t.find(0, "TABLE")
}

// isTableName reports whether the name at i, though a bracket follows it, is a table's, with its columns.
func (t *tokens) isTableName(i int) bool {
	return t.at(i-1).IsAny("INTO", "VIEW", "DICTIONARY", "INDEX", "PROJECTION") && !t.at(i-2).Is(".") ||
		t.match(i-2, "NOT", "EXISTS") || t.at(i-1).Is("TO") && t.defines("MATERIALIZED") ||
		t.at(i-1).Is("TABLE") && t.at(i-2).IsAny("CREATE", "ATTACH", "REPLACE", "TEMPORARY", "INTO") ||
		t.at(t.after(i+1)).Is("AS") && t.at(t.after(i+1)+1).Is("(") // WITH s3 (a, b) AS (...)
}

// access returns the direction in which the statement uses what token i names.
func (a *analysis) access(i int) credentials.Access {
	if a.writes == nil {
		a.markWrites()
	}
	if i >= 0 && a.writes[i] {
		return credentials.Write
	}
	return credentials.Read
}

// markWrites marks from a verb that changes something to the next SELECT or FROM.
// What happens inside brackets ends with them.
func (a *analysis) markWrites() {
	a.writes = make([]bool, len(a.list))
	writing := a.at(0).IsAny("TRUNCATE", "ALTER", "DELETE", "UPDATE", "OPTIMIZE")
	hasTarget := a.at(0).Is("BACKUP") || a.defines("MATERIALIZED") || a.defines("WINDOW")
	// What a new table stands on is written if a SELECT fills it. A temporary
	// table is out of Sluice's sight, so what may be done with it is settled now.
	query, ownEngine := len(a.list), a.find(0, "ENGINE") < len(a.list)
	if a.defines("TABLE") || hasTarget {
		query = a.query()
	}
	filled := query < len(a.list) || a.isTemporary()
	for i, token := range a.list {
		switch {
		case token.IsAny(")", "]", "}"):
			writing = a.writes[max(0, a.opener(i))]
		case a.match(i, "INSERT", "INTO"), hasTarget && a.keyword(i, "TO") && a.parent(i) < 0,
			filled && i < query && a.keyword(i, "ENGINE", "AS") && a.parent(i) < 0 && (ownEngine == token.Is("ENGINE")):
			writing = true
		case i == query:
			writing = false
		case a.keyword(i, "SELECT"), a.at(0).Is("BACKUP") && a.match(i, "base_backup", "="),
			a.keyword(i, "FROM") && !a.at(i-1).IsAny("DELETE", "TABLES") && !a.at(0).Is("TRUNCATE"):
			writing = false
		}
		a.writes[i] = writing
	}
}

// query returns where the SELECT of a CREATE starts, or the end of the statement.
func (t *tokens) query() int {
	i := t.find(0, "AS")
	for i < len(t.list) && !t.at(i+1).IsAny("SELECT", "WITH", "FROM", "(") {
		i = t.find(i+1, "AS")
	}
	return i
}

// injection describes how long keys at token i must last, and in which direction they work.
func (a *analysis) injection(i int, r role) (Injection, error) {
	in := Injection{Access: a.access(i)}
	switch {
	case a.defines("TABLE") && i > a.query():
		in.Stored = a.at(a.find(0, "CLUSTER") - 1).Is("ON") // its SELECT runs once, but on a cluster at no known time
	case a.defines("TABLE") && a.parent(i) >= 0 && r == asFunction && a.find(0, "AS") > i, a.defines("FUNCTION"), a.defines("DICTIONARY"),
		a.defines("ROW"), a.defines("POLICY"):
		return in, Refusef(Unsupported, "Sluice supplies no keys inside a column, function, dictionary or policy; define a view, and read that")
	case a.defines("TABLE"):
		in.Stored = !a.isTemporary()
	case a.at(0).IsAny("CREATE", "ATTACH", "ALTER", "DELETE", "UPDATE"):
		in.Stored = true
	}
	if in.Stored {
		a.plan.Effects |= ChangesDefinitions
	}
	return in, nil
}

// addInjection records an injection in the place of a span.
func (a *analysis) addInjection(in Injection, s span) {
	edit := a.replace(s, "")
	in.Pos, in.End = edit.Pos, edit.End
	a.plan.Injections = append(a.plan.Injections, in)
}

// isBlank reports whether a span stands for a key that was left out: an empty string or a '<placeholder>'.
func (a *analysis) isBlank(s span) bool {
	value, ok := a.literal(s)
	return ok && isLeftOut(value)
}

func isLeftOut(value string) bool {
	return value == "" || strings.HasPrefix(value, "<") && strings.HasSuffix(value, ">")
}

// word returns the value of a string, a parameter or a bare name.
func (a *analysis) word(s span) (string, bool) {
	if s.size() == 1 && a.at(s.from).IsName() {
		return a.value(s.from), true
	}
	return a.literal(s)
}

// isNamed reports whether an argument is name = value.
func (t *tokens) isNamed(s span) bool {
	return s.size() > 2 && (t.at(s.from).IsName() || t.at(s.from).Kind == sqltext.String) && t.at(s.from+1).Is("=")
}

func (s span) value() span { return span{s.from + 2, s.to} }

// dropArgument removes an argument that is not the first, with the comma before it.
func (a *analysis) dropArgument(s span) {
	a.plan.Edits = append(a.plan.Edits, a.replace(span{s.from - 1, s.to}, ""))
}

// nameArguments turns arguments by position into the named ones that follow a collection.
func (a *analysis) nameArguments(call int, args []span, names []string) error {
	if len(args) > len(names) {
		return Refusef(Invalid, "%s() has too many arguments", a.value(call))
	}
	for n, arg := range args {
		edit := a.replace(arg, "")
		if a.plan.Edits = append(a.plan.Edits, insertion(edit.Pos, names[n]+" = ")); arg.size() > 1 && !a.isParameter(arg.from) {
			a.plan.Edits = append(a.plan.Edits, insertion(edit.Pos, "("), insertion(edit.End, ")"))
		}
	}
	return nil
}
