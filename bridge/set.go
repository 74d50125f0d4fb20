package bridge

import (
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/sqltext"
)

// An assignment is one item of a SET.
type assignment struct {
	reference
	// value is known, unless query has to find it. For one of ClickHouse's settings, query is its text.
	value sqltext.Literal
	query string
	// reset means DEFAULT.
	reset bool
}

// nextTransaction is the variable, which no client can name, that SET TRANSACTION READ ONLY sets without a scope.
const nextTransaction = "next transaction"

func (t *translator) set(l nodes) {
	t.action = "SET"
	for _, item := range l.split() {
		scope := item.at(0)
		if scope.is("GLOBAL", "PERSIST", "PERSIST_ONLY", "SESSION", "LOCAL", "OPTION") && !item.at(1).is("=") {
			item = item[1:]
		}
		r := referenceAt(item, 0)
		if r.global || scope.is("GLOBAL", "PERSIST", "PERSIST_ONLY") {
			fail(gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, "global variables cannot be set through this route; use SET SESSION")
		}
		if item.at(0).is("TRANSACTION") {
			item = item[1:]
		}
		switch last := item.at(len(item) - 1); {
		case item.match(0, "ISOLATION", "LEVEL"):
			t.assign("transaction_isolation", strings.ToUpper(strings.Join(strings.Fields(item[2:].String()), "-")))
		case item.match(0, "READ", "ONLY"), item.match(0, "READ", "WRITE"):
			name := "transaction_read_only"
			if l[0].is("TRANSACTION") {
				name = nextTransaction
			}
			t.assign(name, strconv.FormatBool(last.is("ONLY")))
		case item.at(0).is("NAMES") && len(item) > 1:
			t.setCharset(item[1])
			if item.at(2).is("COLLATE") && !last.is("DEFAULT") {
				t.assign("collation_connection", last.text)
			}
		case item.at(0).is("CHARSET") && len(item) == 2, item.match(1, "SET") && len(item) == 3:
			t.setCharset(last)
		default:
			t.setVariable(r, item)
		}
	}
}

func (t *translator) assign(name, value string) {
	t.assignments = append(t.assignments, assignment{reference: reference{name: name}, value: sqltext.Literal{Kind: sqltext.TextLiteral, Text: value}})
}

func (t *translator) setCharset(n node) {
	name := strings.ToLower(n.text)
	if n.is("DEFAULT") {
		name = "utf8mb4"
	}
	for _, variable := range []string{"client", "connection", "results"} {
		t.assign("character_set_"+variable, name)
	}
	t.assign("collation_connection", strings.TrimPrefix(name+"_bin", "binary_"))
}

func (t *translator) setVariable(r reference, item nodes) {
	if r.length == 0 && item.at(0).isName() {
		r = reference{name: item[0].text, length: 1}
	}
	if item.at(r.length).is(":") {
		r.length++
	}
	if r.name == "" || !item.at(r.length).is("=") || len(item) == r.length+1 {
		fail(gomysql.ER_PARSE_ERROR, "You have an error in your SQL syntax near '%.40s': SET takes name = value", item)
	}
	a, value := assignment{reference: r}, item[r.length+1:]
	_, _, known := lookUp(r.name)
	plain := len(value) == 1 && (value[0].isString() || value[0].isName() && !r.user)
	switch {
	case len(value) == 1 && value[0].is("DEFAULT"):
		a.reset = true
	case !known && !r.user && plain && value[0].isName() && !value[0].is("TRUE", "FALSE", "NULL"):
		a.query = quote(value[0].text)
	case !known && !r.user:
		a.query = t.rewrite(value).String()
	case len(value) == 1 && value[0].is("NULL"):
	case plain:
		a.value = sqltext.Literal{Kind: sqltext.TextLiteral, Text: value[0].text}
	case len(value) == 1 && isCount(value[0].text):
		a.value = sqltext.Literal{Kind: sqltext.IntegerLiteral, Text: value[0].text}
	default:
		t.browse(value)
		a.query = "SELECT " + t.rewrite(wrapUnions(value)).String()
	}
	t.assignments = append(t.assignments, a)
}
