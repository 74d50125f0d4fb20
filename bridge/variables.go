package bridge

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/bridge/result"
	"sluice/sqltext"
)

//go:embed variables.txt
var variablesFile string

// A systemVariable is a line of variables.txt.
type systemVariable struct{ kind, initial string }

var systemVariables = sync.OnceValue(func() map[string]systemVariable {
	all := map[string]systemVariable{}
	for _, entry := range entries(variablesFile) {
		kind, initial, _ := strings.Cut(entry[1], " ")
		all[entry[0]] = systemVariable{kind, initial}
	}
	return all
})

// lookUp returns a system variable under its main name.
func lookUp(name string) (string, systemVariable, bool) {
	name = strings.ToLower(name)
	v, known := systemVariables()[name]
	if v.kind == "alias" {
		return lookUp(v.initial)
	}
	return name, v, known
}

func (v systemVariable) isSwitch() bool { return v.initial == "ON" || v.initial == "OFF" }

func isCount(text string) bool {
	_, err := strconv.ParseUint(text, 10, 64)
	return err == nil
}

// value returns a system variable as SHOW VARIABLES has it.
func (s *Session) value(name string, global bool) string {
	name, v, _ := lookUp(name)
	if value, set := s.variables[name]; set && !global {
		return value
	}
	switch name {
	case "warning_count":
		return strconv.Itoa(len(s.warnings))
	case "error_count":
		return strconv.Itoa(len(slices.DeleteFunc(slices.Clone(s.warnings), func(w warning) bool { return w.level != "Error" })))
	case "version":
		return Version
	case "max_allowed_packet":
		return strconv.Itoa(s.maxPacket)
	case "system_time_zone":
		return s.systemZone
	}
	return v.initial
}

// A reference is the name of a variable.
type reference struct {
	name         string
	user, global bool
	// length is its number of nodes.
	length int
}

// referenceAt reads @name, @@name or @@scope.name.
func referenceAt(l nodes, i int) (r reference) {
	switch {
	case l.match(i, "@", "@") && l.at(i+2).is("GLOBAL", "SESSION", "LOCAL", "PERSIST", "PERSIST_ONLY") && l.at(i+3).is(".") && l.at(i+4).isName():
		return reference{name: l[i+4].text, global: !l[i+2].is("SESSION", "LOCAL"), length: 5}
	case l.match(i, "@", "@") && l.at(i+2).isName():
		return reference{name: l[i+2].text, length: 3}
	case l.match(i, "@") && (l.at(i+1).isName() || l.at(i+1).isString()):
		return reference{name: strings.ToLower(l[i+1].text), user: true, length: 2}
	}
	return r
}

// variable puts a variable's value in its place.
func (t *translator) variable(l nodes, i int, out *nodes) int {
	r := referenceAt(l, i)
	if r.length == 0 {
		return 0
	}
	if l.match(i+r.length, ":", "=") {
		unsupported("on ClickHouse a query cannot assign to @%s; use SET, or a window function", r.name)
	}
	name, v, known := lookUp(r.name)
	value := sql("getSetting(" + quote(r.name) + ")")
	switch text := t.value(name, r.global); {
	case r.user:
		value = literal(t.userVariables[r.name])
	case !known:
	case v.isSwitch() && text == "ON":
		value = sql("toInt64(1)")
	case v.isSwitch() && text == "OFF":
		value = sql("toInt64(0)")
	case isCount(v.initial):
		value = sql("toUInt64(" + quote(text) + ")")
	case name == "character_set_results" && text == "":
		value = sql("NULL")
	default:
		value = node{kind: sqltext.String, text: text, gap: " "}
	}
	t.diagnostic = t.diagnostic || name == "warning_count" || name == "error_count"
	t.spend(len(value.text))
	*out = append(*out, value)
	return r.length
}

// fact returns what a template asks of the session, or the query of a view.
func (t *translator) fact(name string) string {
	var rows []string
	switch name {
	case "version":
		return quote(Version)
	case "id":
		return fmt.Sprint(t.id)
	case "row_count":
		return fmt.Sprint(t.rowCount)
	case "user":
		return quote(t.User + "@%")
	case "grantee":
		return quote("'" + t.User + "'@'%'")
	case "grants_for":
		return quoteName("Grants for " + t.User + "@%")
	case "types":
		return result.TypeSQL()
	case "variables", "defaults":
		for _, variable := range slices.Sorted(maps.Keys(systemVariables())) {
			rows = append(rows, "("+quote(variable)+", "+quote(t.value(variable, name == "defaults"))+")")
		}
	case "warnings":
		rows = []string{"('', 0, '')"} // values() cannot be empty
		for _, w := range t.warnings {
			rows = append(rows, fmt.Sprintf("(%s, %d, %s)", quote(w.level), w.code, quote(w.message)))
		}
	default:
		t.spend(len(views()[name].template))
		return "(" + t.fill(views()[name].template, nil) + ")"
	}
	return strings.Join(rows, ", ")
}

// sessionPlaceholder fills the placeholders of statements.txt whose hole may be absent.
func (t *translator) sessionPlaceholder(name string, hole nodes) (_ string, known bool) {
	switch given := hole.at(0).text; name {
	case "db":
		return quote(cmp.Or(given, t.Database)), true
	case "tables_in":
		return quoteName("Tables_in_" + cmp.Or(given, t.Database)), true
	case "limit":
		return "LIMIT " + cmp.Or(hole.String(), "1000"), true
	case "account":
		if given != "" && given != t.User && !hole[0].is("CURRENT_USER") {
			fail(gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, "user %s can see only their own grants", t.User)
		}
		return quote(sqltext.MySQL.QuoteName(t.User) + "@`%`"), true
	}
	return "", false
}
