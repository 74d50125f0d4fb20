package rewrite

import (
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
		if !(i == 0 && a.at(i).Is("SET") || a.keyword(i, "SETTINGS") || a.match(i-1, "WITH", "SET")) {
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

// settings returns each name = value of the list after token i.
func (t *tokens) settings(i int) []span {
	var list []span
	for t.at(i + 1).IsName() {
		s := span{i + 1, i + 2}
		for t.at(s.to).Is(".") {
			s.to += 2
		}
		if t.at(s.to).Is("=") {
			for s.to++; t.at(s.to).IsAny("-", "+") || t.isCall(s.to); {
				s.to++
			}
			s.to = t.after(s.to)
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
	case a.Native && strings.HasSuffix(name, "code_types_in_binary_format") && !is("0", "false"):
		return Refusef(Unsupported, "the setting %s cannot be used over the native protocol; it works over HTTP", name)
	}
	return nil
}

// collectionName matches the names of the named collections that Sluice keeps.
var collectionName = regexp.MustCompile(`sluice_(call|stored)_[0-9a-z]{8}`)

// checkNames refuses any mention of those collections, in strings too, since some strings are run as SQL.
func (a *analysis) checkNames() error {
	named := func(text string) bool { return strings.Contains(text, "sluice_") && collectionName.MatchString(text) }
	found := false
	for i := range a.list {
		found = found || named(a.value(i))
	}
	for _, pairs := range [][]Pair{a.Settings, a.Parameters} {
		for _, pair := range pairs {
			found = found || named(sqltext.ParameterValue(pair.Value))
		}
	}
	if found {
		return Refusef(Denied, "user %s may not name one of Sluice's named collections; write the location, and Sluice supplies the keys", a.User.Name)
	}
	return nil
}
