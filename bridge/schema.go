package bridge

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sluice/sqltext"
)

//go:embed schema.txt
var schemaFile string

// A view is a table of information_schema.
type view struct {
	template string
	columns  []string
}

var views = sync.OnceValue(func() map[string]view {
	all := map[string]view{}
	for _, entry := range entries(schemaFile) {
		v := view{template: entry[1]}
		if names, empty := strings.CutPrefix(v.template, "EMPTY "); empty {
			items := strings.Fields(names)
			for i, name := range items {
				items[i] = "'' AS " + name
				if number, is := strings.CutSuffix(name, "=0"); is {
					items[i] = "0 AS " + number
				}
			}
			v.template = "SELECT " + strings.Join(items, ", ") + " WHERE 0"
		}
		v.columns = aliases(v.template)
		for name := range strings.FieldsSeq(entry[0]) {
			all[name] = v
		}
	}
	return all
})

// aliases returns the names after each AS in the outermost SELECT of ClickHouse SQL.
func aliases(query string) (names []string) {
	lexer, depth := sqltext.NewLexer(query, sqltext.Mode{}), 0
	for t := lexer.Next(); t.Kind != sqltext.End && (depth > 0 || !t.Is("FROM")); t = lexer.Next() {
		switch {
		case t.Is("("):
			depth++
		case t.Is(")"):
			depth--
		case depth == 0 && t.Is("SELECT"):
			names = nil
		case depth == 0 && t.Is("AS"):
			names = append(names, lexer.Value(lexer.Next()))
		}
	}
	return names
}

// viewAt returns the view whose name starts at i, and the length of that name.
func (t *translator) viewAt(l nodes, i int) (name string, length int) {
	isSchema := func(name string) bool {
		return strings.EqualFold(name, "information_schema") || strings.EqualFold(name, "performance_schema")
	}
	switch {
	case !l[i].isName() || l.at(i-1).is("."):
	case l.at(i + 1).is("."):
		if isSchema(l[i].text) {
			name, length = l.at(i+2).text, 3
		}
	case l.at(i-1).is("FROM", "JOIN") && isSchema(t.Database):
		name, length = l[i].text, 1
	}
	if name = strings.ToUpper(name); views()[name].template == "" {
		return "", 0
	}
	return name, length
}

// view puts a view's query in the place of its name.
func (t *translator) view(l nodes, i int, out *nodes) int {
	if !t.browsing {
		return 0
	}
	name, length := t.viewAt(l, i)
	next := l.at(i + length)
	switch {
	case length == 0:
	case next.is("."): // it qualifies a column
		*out = append(*out, sql(quoteName(name)))
	case next.isName() && !next.is(afterTable...):
		*out = append(*out, sql(t.fact(name)))
	default:
		*out = append(*out, sql(t.fact(name)+" AS "+quoteName(name)))
	}
	return length
}

var afterTable = []string{"WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "UNION", "EXCEPT", "INTERSECT", "SETTINGS", "FORMAT", "WINDOW",
	"JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL", "ON", "USING"}

// browse prepares a statement that reads information_schema, whose names MySQL takes in any letter case.
func (t *translator) browse(l nodes) {
	var names []string
	l.walk(func(run nodes, i int) {
		if name, length := t.viewAt(run, i); length > 0 && !slices.Contains(names, name) {
			names = append(append(names, name), views()[name].columns...)
		}
	})
	if t.browsing = names != nil; !t.browsing {
		return
	}
	t.schemaNames = names
	respell(l, names)
	l.walk(func(run nodes, i int) {
		if run[i].is("UNSIGNED") { // no number here needs it, and ClickHouse cannot mix a UInt64 with an Int64
			run[i].text = "SIGNED"
		}
	})
}

// These columns hold words in one letter case, and MySQL compares them in any.
var (
	upperValued = regexp.MustCompile(`(?i)^(IS_\w+|TABLE_TYPE|COLUMN_KEY|CONSTRAINT_(TYPE|NAME)|INDEX_NAME|Key_name|Key|Null)$`)
	lowerValued = regexp.MustCompile(`(?i)^(DATA_TYPE|COLUMN_TYPE|VARIABLE_NAME|CHARACTER_SET_NAME|COLLATION_NAME|Charset)$`)
)

// respell gives each of the names its own letter case wherever l has it in another, and the strings compared with it that of its values.
func respell(l nodes, names []string) {
	spellings := map[string]string{}
	for _, name := range names {
		spellings[strings.ToUpper(name)] = name
	}
	l.walk(func(run nodes, i int) {
		if !run[i].isName() || run.at(i+1).isParens() || run[i].is("NULL", "DEFAULT") {
			return
		}
		name, known := spellings[strings.ToUpper(run[i].text)]
		if !known {
			return
		}
		run[i].text = name
		convert := strings.ToUpper
		if lowerValued.MatchString(name) {
			convert = strings.ToLower
		} else if !upperValued.MatchString(name) {
			return
		}
		end := i + 1
		for run.at(end).is("=", "<", ">", "!", "NOT", "LIKE", "IN") {
			end++
		}
		if end > i+1 && end < len(run) {
			run[end : end+1].walk(func(values nodes, n int) {
				if values[n].isString() {
					values[n].text = convert(values[n].text)
				}
			})
		}
	})
}

// nameAssigned serves the ODBC driver, which writes CASE ... THEN @type := 4 ... END AS DATA_TYPE
// to use the value again in the same row. The variable becomes the alias of the item that assigns it.
func nameAssigned(items []nodes) {
	aliasOf := map[string]string{}
	for _, item := range items {
		item.walk(func(run nodes, i int) {
			switch r := referenceAt(run, i); {
			case !r.user || run.at(i-1).is("@"):
			case run.match(i+2, ":", "=") && hasAlias(item):
				aliasOf[r.name] = item[len(item)-1].text
				copy(run[i:], nodes{sql(""), sql(""), sql(""), sql("")})
			case aliasOf[r.name] != "":
				run[i], run[i+1] = sql(""), sql(quoteName(aliasOf[r.name]))
			}
		})
	}
}
