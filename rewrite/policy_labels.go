package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/sqltext"
)

// fixItems keeps the columns of a block's result, and their labels, as they were.
func (p *policer) fixItems(b *queryBlock) {
	q := b.text
	for _, item := range b.items {
		parts, next := q.chain(item.from)
		switch {
		case q.at(item.from).Is("*") || q.match(next, ".", "*"):
			p.fixStar(b, item, parts)
		case q.clickHouse(), q.trusted:
		case next == item.to: // a merged subquery gives its own spelling of the name
			name, label := parts[len(parts)-1], p.ownSpelling(b, parts)
			if ref := p.findColumn(b, parts); label != name || ref.source != nil && ref.source.rule != nil && !ref.source.inline && ref.Name != name {
				q.putAfter(item.to-1, " AS "+q.mode.Dialect.QuoteName(label))
			}
		case q.labelOf(item) == "":
			p.keepLabel(b, item)
		}
	}
}

// versionMarks are those of a comment that runs, in the space between two tokens.
var versionMarks = regexp.MustCompile(`/\*M?!\d*|^(\s*)\*/`)

// keepLabel names an item after its text, as MySQL would have, if that text has changed.
func (p *policer) keepLabel(b *queryBlock, item span) {
	const longestLabel, longestName = 255, 64
	q := b.text
	pos, end := q.at(item.from).Pos, q.at(item.to-1).End()
	if !slices.ContainsFunc(q.edits, func(e sqltext.Edit) bool { return pos <= e.Pos && e.Pos < end }) {
		return
	}
	label := q.at(item.from).Text
	for i := item.from + 1; i < item.to; i++ {
		label += versionMarks.ReplaceAllString(q.text[q.at(i-1).End():q.at(i).Pos], "$1") + q.at(i).Text
		if len(label) > longestLabel {
			break
		}
	}
	if bare := q.bare(item); q.labelOf(bare) != "" {
		label = q.labelOf(bare)
	}
	if len(label) > longestLabel {
		label = strings.ToValidUTF8(label[:longestLabel], "")
	}
	if (len(label) <= longestName || !b.nested) && !strings.Contains(label, "\x00") {
		q.putAfter(item.to-1, " AS "+q.mode.Dialect.QuoteName(p.inSessionCharset(label)))
		p.exact = p.exact || q == p.top && p.hasSlotIn(pos, end)
	}
}

func (p *policer) hasSlotIn(pos, end int) bool {
	for at := range p.slots {
		if pos <= at && at < end {
			return true
		}
	}
	return false
}

// fixStar keeps out of a star the columns that it would have left out, but that a wrapper must give.
func (p *policer) fixStar(b *queryBlock, item span, qualifier []string) {
	q := b.text
	for _, s := range b.sources {
		if s.rule == nil || s.inline || s.place == written || len(qualifier) > 0 && p.sourceCalled(b, qualifier) != s {
			continue
		}
		var shown, hidden []string
		for _, c := range p.neededColumns(s) {
			if name := q.mode.Dialect.QuoteName(c.Name); c.Hidden {
				hidden = append(hidden, name)
			} else {
				shown = append(shown, q.mode.Dialect.QuoteName(s.label())+"."+name)
			}
		}
		star := span{item.from, item.from + 1}
		for !q.at(star.to - 1).Is("*") {
			star.to++
		}
		switch {
		case hidden == nil:
		case len(qualifier) == 0 && len(b.sources) > 1:
			p.refuse(&reachCause{table: s.table}, "beside its column %s a join cannot have a bare *; write table.*", hidden[0])
		case q.clickHouse():
			q.putAfter(star.to-1, " EXCEPT ("+strings.Join(hidden, ", ")+")")
		default:
			q.put(star, " "+strings.Join(shown, ", "))
		}
	}
}

// endsInString reports whether an item may have a string for an alias. A kept plan must not depend on which.
func (q *queryText) endsInString(item span) bool {
	return item.size() > 1 && q.at(item.to-1).Kind == sqltext.String && q.mayDefineAlias(item.to-1)
}

// isStar reports whether an item of a select list is * or t.*.
func (q *queryText) isStar(item span) bool {
	_, next := q.chain(item.from)
	return q.at(item.to-1).Is("*") && (item.size() == 1 || next == item.to-2)
}

// labelOf returns the name of an item of a select list, if it has an alias or is a column.
func (q *queryText) labelOf(item span) string {
	last := item.to - 1
	if parts, next := q.chain(item.from); next == item.to {
		return parts[len(parts)-1]
	}
	before := q.at(last - 1)
	switch token := q.at(last); {
	case !token.IsName() && token.Kind != sqltext.String, item.size() < 2:
	case before.Is("AS"):
		return q.value(last)
	case !q.mayDefineAlias(last), q.word(last, "NULL", "TRUE", "FALSE", "UNKNOWN"):
	case token.Kind == sqltext.String && !before.Is(")"), token.Is("END") && len(q.cut(span{item.from, last}, "THEN")) == 1 && q.find(item.from, "CASE") < last:
	case token.Kind == sqltext.Word && timeUnit(token.Text) && q.find(item.from, "INTERVAL") < last && !timeUnit(before.Text):
	default:
		return q.value(last)
	}
	return ""
}

var timeUnit = regexp.MustCompile(`^(?i:(microsecond|second|minute|hour|day|week|month|quarter|year)(_[a-z]+)?)$`).MatchString
