package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"sluice/sqltext"
)

// Some strings are SQL: filters in settings, a dictionary's QUERY, and the arguments of these.
var sqlTakers = []string{"eval", "viewexplain", "format", "clickhouse"}

func isSQLSetting(name string) bool {
	return strings.HasPrefix(name, "additional_") || strings.HasSuffix(name, "_custom_key")
}

// sqlInStrings returns the tokens of each such string. literal reads one.
func (t *tokens) sqlInStrings(literal func(span) (string, bool)) []*tokens {
	var all []*tokens
	for i := 0; i < len(t.list); i++ {
		setting := t.at(i).IsName() && t.at(i+1).Is("=") && isSQLSetting(t.value(i))
		// Outside FROM, format() is the function that fills a pattern.
		call := t.isCall(i) && slices.Contains(sqlTakers, strings.ToLower(t.value(i))) && (!t.at(i).Is("format") || strings.EqualFold(t.value(i+2), "Values"))
		if !setting && !call {
			continue
		}
		end := t.after(i + 1)
		if setting {
			end = t.after(i + 2)
		}
		for ; i+1 < min(end, len(t.list)); i++ {
			if text, ok := literal(span{i + 1, t.after(i + 1)}); ok {
				all = appendSQL(all, text, 0)
			}
		}
	}
	return all
}

// appendSQL adds a text's tokens, and those of the strings in it.
func appendSQL(all []*tokens, text string, depth int) []*tokens {
	t := tokenize(text, sqltext.Mode{})
	if depth > maxCarriers || t.full() {
		panic(errTooComplex)
	}
	all = append(all, t)
	for i, token := range t.list {
		if token.Kind == sqltext.String {
			all = appendSQL(all, t.value(i), depth+1)
		}
	}
	return all
}

// hiddenMentions returns the tables that such strings may name. They are only read.
func hiddenMentions(all []*tokens) []mention {
	var found []mention
	for _, t := range all {
		for _, m := range t.mentions(t.plainName) {
			m.at, m.database = -1, cmp.Or(m.database, anyName)
			found = append(found, m)
		}
	}
	return found
}

func (t *tokens) stringAt(s span) (string, bool) {
	return t.value(s.from), s.size() == 1 && t.at(s.from).Kind == sqltext.String
}
