package rewrite

import (
	"cmp"
	"regexp"
	"strings"

	"sluice/sqltext"
)

// checkSettings refuses the settings under which Sluice could no longer read what the client sends.
func (a *analysis) checkSettings() error {
	for _, s := range a.Settings {
		if err := a.checkSetting(s.Name, s.Value); err != nil {
			return err
		}
	}
	for i := range a.list {
		if starts := i == 0 && a.at(i).Is("SET") || a.keyword(i, "SETTINGS") || a.match(i-1, "WITH", "SET"); !starts {
			continue
		}
		for _, s := range a.settings(i) {
			name, value := a.value(s.from), "1" // a name alone turns a setting on
			if s.size() > 1 {
				value = a.value(s.from + 2)
			}
			a.setsParameters = a.setsParameters || strings.HasPrefix(name, "param_")
			if err := a.checkSetting(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

var afterSetting = []string{",", ")", ";", "SETTINGS", "COMMENT", "AS", "EMPTY", "POPULATE", "SELECT", "WITH", "FROM", "VALUES", "FORMAT",
	"INTO", "UNION", "EXCEPT", "INTERSECT", "PARALLEL", "TO", "ASYNC", "SYNC"}

// settings returns each name = value of the list after token i.
func (t *tokens) settings(i int) []span {
	var list []span
	for t.at(i + 1).IsName() {
		s := span{i + 1, i + 2}
		for t.at(s.to).Is(".") {
			s.to += 2
		}
		// A value runs to the next comma or clause, whatever it is made of.
		if t.at(s.to).Is("=") {
			for s.to = t.after(s.to + 1); s.to < len(t.list) && !t.at(s.to).IsAny(afterSetting...); {
				s.to = t.after(s.to)
			}
		}
		s.to = min(s.to, len(t.list))
		if list, i = append(list, s), s.to; !t.at(i).Is(",") {
			break
		}
	}
	return list
}

func (a *analysis) checkSetting(name, value string) error {
	is := func(choices ...string) bool {
		return sqltext.Token{Kind: sqltext.Word, Text: value}.IsAny(append(choices, "DEFAULT")...)
	}
	switch {
	case name == "dialect" && !is("clickhouse"):
		return Refusef(Unsupported, "the setting dialect must stay 'clickhouse': Sluice reads no other")
	case name == "implicit_table_at_top_level" && value != "" && !is() && len(a.Grants) > 0:
		return Refusef(Unsupported, "the setting %s would hide from Sluice which table a statement reads; write FROM", name)
	case a.Native && strings.HasSuffix(name, "code_types_in_binary_format") && !is("0", "false"):
		return Refusef(Unsupported, "the setting %s cannot be used over the native protocol; it works over HTTP", name)
	}
	return nil
}

// collectionName matches the names of the named collections and the temporary tables that Sluice keeps.
var collectionName = regexp.MustCompile(`sluice_(call|stored|tmp)_[0-9a-z]{8}`)

// checkNames refuses any mention of those collections, and any use of the S3 family that Sluice could give no keys.
func (a *analysis) checkNames() error {
	check := func(t *tokens, inString bool) error {
		for i := range t.list {
			if text := t.value(i); strings.Contains(text, "sluice_") && collectionName.MatchString(text) {
				return Refusef(Denied, "user %s may not name one of Sluice's named collections or temporary tables; write the location, and Sluice supplies the keys", a.User.Name)
			} else if inString && t.isCall(i) && signatures[strings.ToLower(text)].store {
				return Refusef(Unsupported, "%s() cannot be used in a string that runs as SQL; define a view, and read that", text)
			}
		}
		return nil
	}
	err := check(a.tokens, false)
	for _, p := range a.Parameters {
		err = cmp.Or(err, check(tokenize(sqltext.ClickHouse.Quote(sqltext.ParameterValue(p.Value)), a.Mode), false))
	}
	for _, inner := range a.hiddenSQL() {
		err = cmp.Or(err, check(inner, true))
	}
	return err
}

// hiddenSQL returns the strings of a request that ClickHouse may parse and run.
func (a *analysis) hiddenSQL() []*tokens {
	all := a.sqlInStrings(a.literal)
	for _, s := range a.Settings {
		if isSQLSetting(s.Name) {
			all = appendSQL(all, s.Value, 0)
		}
	}
	return all
}
