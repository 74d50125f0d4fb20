package bridge

import (
	"regexp"
	"strings"

	"sluice/bridge/result"
	"sluice/sqltext"
)

// A rule is an entry of a data file: a pattern, and the text to put in its place.
//
// In a pattern, [a|b] is optional and {a|b} a choice. A word in lower case is a
// hole: one letter takes an expression, "rest" and "tail" take all that is left,
// and any other takes one token.
type rule struct {
	pattern  nodes
	template string
}

// entries splits a data file. An entry starts at the margin, and its body
// follows => or stands on indented lines. Lines that start with # are comments.
func entries(file string) (list [][2]string) {
	for line := range strings.Lines(file) {
		switch text := strings.TrimSpace(line); {
		case text == "" || text[0] == '#':
		case line[0] == ' ':
			list[len(list)-1][1] = strings.TrimSpace(list[len(list)-1][1] + " " + text)
		default:
			head, body, _ := strings.Cut(text, " =>")
			list = append(list, [2]string{strings.TrimSpace(head), strings.TrimSpace(body)})
		}
	}
	return list
}

var innermostChoice = regexp.MustCompile(`[\[{][^\[\]{}]*[\]}]`)

func alternatives(pattern string) (all []string) {
	at := innermostChoice.FindStringIndex(pattern)
	if at == nil {
		return []string{pattern}
	}
	choices := strings.Split(pattern[at[0]+1:at[1]-1], "|")
	if pattern[at[0]] == '[' {
		choices = append(choices, "")
	}
	for _, choice := range choices {
		all = append(all, alternatives(pattern[:at[0]]+choice+pattern[at[1]:])...)
	}
	return all
}

// rules holds a file's rules by their first word, in the file's order.
type rules map[string][]rule

func loadRules(file string) rules {
	all := rules{}
	for _, entry := range entries(file) {
		seen := map[string]bool{}
		for _, text := range alternatives(entry[0]) {
			if !seen[text] {
				pattern := parse(text)
				seen[text], all[pattern[0].text] = true, append(all[pattern[0].text], rule{pattern, entry[1]})
			}
		}
	}
	return all
}

// parse reads text of the project's own.
func parse(text string) (l nodes) {
	r := newReader(text, sqltext.Mode{Dialect: sqltext.MySQL, Session: sqltext.NewSession("", "utf8mb4")}, result.Charset{})
	for n := r.next(); n.kind != sqltext.End; n = r.next() {
		l = append(l, n)
	}
	return l
}

// holes are what the holes of a pattern took.
type holes map[string]nodes

// find returns the template of the first rule that matches all of l.
func (r rules) find(l nodes) (template string, _ holes, found bool) {
	for _, rule := range r[strings.ToUpper(l.at(0).text)] {
		if h := (holes{}); h.take(rule.pattern, l) {
			return rule.template, h, true
		}
	}
	return "", nil, false
}

func (h holes) take(pattern, l nodes) bool {
	for i, want := range pattern {
		n, hole := 1, want.kind == sqltext.Word && want.text[0] >= 'a'
		switch {
		case hole && (want.text == "rest" || want.text == "tail"):
			n = len(l)
		case len(l) == 0:
			return false
		case hole && len(want.text) == 1:
			for n < len(l) && !l[n].is(",") && (!l[n].is(pattern.at(i+1).text) || l[n-1].is(".")) {
				n++
			}
		case hole:
			if !l[0].isName() && !l[0].isString() && l[0].kind != sqltext.Number {
				return false
			}
		case want.kind == group:
			if !l[0].isParens() || !h.take(want.inner, l[0].inner) {
				return false
			}
		case want.isString() && (!l[0].isString() || l[0].text != want.text):
			return false
		case !want.isString() && (l[0].kind != want.kind || !strings.EqualFold(l[0].text, want.text) || clickHouseTypes[l[0].text] && i > 0):
			return false
		}
		if hole {
			h[want.text] = l[:n:n]
		}
		l = l[n:]
	}
	return len(l) == 0
}

// clickHouseTypes differ from MySQL's only in letter case. Spelt so, they mean ClickHouse's.
var clickHouseTypes = map[string]bool{"Date": true, "DateTime": true, "Decimal": true, "Time": true}
