package bridge

import (
	"strings"

	"sluice/sqltext"
)

// read returns a statement's nodes, and then as text the rows of an INSERT or the comments that end it.
func (t *translator) read(r *reader) (l nodes, tail string) {
	header := false
	for {
		n := r.next()
		if n.kind == sqltext.End || n.is(";") {
			t.finish(r, n)
			return l, strings.TrimRight(n.gap, " \t\r\n")
		}
		l = append(l, n)
		switch i := len(l) - 1; {
		case i == 0:
			header = n.is("INSERT")
		case !header || l.at(i-1).is(".", "INTO", "TABLE"):
		case n.is("SELECT", "WITH"):
			header = false
		case n.is("VALUES", "VALUE"):
			l[i].text = "VALUES"
			if l.at(i - 1).is("FORMAT") {
				l = append(l[:i-1], l[i])
			}
			return l, t.rows(r)
		case l.keyword(i-1, "FORMAT") && !l.at(i-2).is("INTO", "TABLE") && n.kind == sqltext.Word:
			return l, r.charset.Decode(r.text[r.done:])
		}
	}
}

// finish takes the text after a statement's last node, unless it holds no other statement.
func (t *translator) finish(r *reader, last node) {
	for ahead := r.lexer; last.is(";"); {
		switch next := ahead.Next(); {
		case next.Kind == sqltext.End:
			return
		case !next.Is(";") && r.lexer.InRunningComment():
			r.failAt(last.pos, "a statement cannot end inside a comment")
		case !next.Is(";"):
			t.Rest = r.text[last.end:]
			return
		}
	}
}

// rows translates VALUES data one row at a time, so that its length costs little memory.
func (t *translator) rows(r *reader) string {
	var out strings.Builder
	for {
		r.count = 0
		switch n := r.next(); {
		case n.kind == sqltext.End || n.is(";"):
			t.finish(r, n)
			return out.String()
		case n.isParens():
			n.gap, n.inner = " ", t.rewrite(foldCases(n.inner))
			t.Values++
			nodes{n}.write(&out)
		case n.is(","):
			out.WriteByte(',')
		case n.is("ON", "AS"):
			unsupported("ClickHouse has no unique keys, and so no ON DUPLICATE KEY UPDATE")
		default:
			r.failAt(n.pos, "a row in brackets was expected")
		}
	}
}
