package bridge

import (
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/mysql"
)

// answer follows a rule of statements.txt.
func (t *translator) answer(template string, h holes) {
	action, argument, _ := strings.Cut(template, " ")
	switch action {
	case "SELECT", "WITH", "SHOW":
		t.show(template, h)
	case "DIAGNOSTIC":
		t.diagnostic = true
		t.show(argument, h)
	case "REFUSE":
		unsupported("%s", argument)
	default:
		t.action, t.argument, t.effect = action, argument, reads
	}
}

// show answers with a query, and applies the statement's LIKE or WHERE to its result.
func (t *translator) show(template string, h holes) {
	t.SQL = t.fill(template, h)
	database := t.placeholder([]string{"db"}, h)
	if table := h["table"]; table != nil {
		t.Exists = t.fill("SELECT engine FROM system.tables WHERE database IN (${db}, '') AND name = ${name table}", h)
		t.Missing = mysql.NewError(gomysql.ER_NO_SUCH_TABLE, "Table '"+database[1:len(database)-1]+"."+table[0].text+"' doesn't exist")
	} else if h["db"] != nil {
		t.Exists = "SELECT 1 FROM system.databases WHERE name = " + database
		t.Missing = mysql.NewError(gomysql.ER_BAD_DB_ERROR, "Unknown database "+database)
	}
	t.Query = !strings.HasPrefix(t.SQL, "SHOW")
	columns := aliases(t.SQL)
	switch like, where := h["like"], h["rest"]; {
	case like != nil:
		operator := " ILIKE "
		if strings.HasPrefix(columns[0], "Tables_in_") || columns[0] == "Database" || columns[0] == "Name" {
			operator = " LIKE "
		}
		t.SQL = "SELECT * FROM (" + t.SQL + ") WHERE " + quoteName(columns[0]) + operator + quote(like[0].text)
	case len(where) > 0:
		t.browsing = true
		respell(where, columns)
		t.SQL = "SELECT * FROM (" + t.SQL + ") WHERE " + t.operand(where)
	}
}
