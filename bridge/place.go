package bridge

import (
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/sqltext"
)

// A place is what the nodes so far tell of the next one.
type place struct {
	// ungrouped means inside a SELECT with no GROUP BY, whose aggregates may see no row.
	ungrouped bool
	// typing means that only the type of an expression is wanted.
	typing bool
	// selecting means inside a SELECT, and lambda inside one of ClickHouse's lambdas, whose operators stay its own.
	selecting, lambda bool
	// filtering means in a condition that picks rows, and negated under a NOT, which may stand outside the run.
	filtering, negated, negatedOutside bool
	// between means that the next AND is a BETWEEN's, and assigning that the next = is an UPDATE's.
	between, assigning, updating bool
	// These are where, in the output, the current operand of AND starts, that of a comparison, and that of +.
	predicate, sum, product int
	// term is where the last of those starts in the input.
	term int
}

// enter starts a run inside the current one.
func (p *place) enter() {
	p.predicate, p.sum, p.product, p.term = 0, 0, 0, 0
	p.between, p.assigning, p.updating, p.negatedOutside = false, false, false, p.negated
}

// pass moves past node i, after which the output has that length.
func (p *place) pass(l nodes, i, written int) {
	n, before, next := l[i], l.at(i-1), l.at(i+1)
	switch {
	case n.kind != sqltext.Symbol && (n.kind != sqltext.Word || !l.keyword(i, n.text)):
		return
	case n.is("+", "-"):
		p.product, p.term = written, i+1
		return
	case n.is(">") && before.is("-"):
		p.lambda = true
	case n.is("=") && p.assigning:
		p.assigning = false
	case n.is("=", "<", ">", "BETWEEN", "LIKE"), n.is("AND") && p.between:
		p.sum, p.product, p.term, p.between = written, written, i+1, n.is("BETWEEN")
		return
	case n.is("NOT") && !before.is("IS") && !next.is(operators...):
		p.negated = true
	case n.is("AND", "OR", "XOR", "?"), n.is("&") && next.is("&"), n.is(":") && !before.is(":") && !next.is(":"):
		p.negated = p.negatedOutside
	case n.is("WHERE", "PREWHERE", "ON", "HAVING", "WHEN"):
		p.filtering, p.negated, p.negatedOutside, p.updating = true, false, false, false
	case n.is("SELECT", "DISTINCT", "ALL", "THEN", "ELSE", "BY", "SET", "WITH", "QUALIFY", ","):
		p.selecting, p.updating = p.selecting || n.is("SELECT"), p.updating || n.is("SET")
		p.filtering, p.negated, p.negatedOutside, p.assigning = false, false, false, p.updating
	default:
		return
	}
	p.predicate, p.sum, p.product, p.term = written, written, written, i+1
}

// foldCases makes one node of each CASE, so that it is an operand like any other. The END is the last of its inner nodes.
func foldCases(l nodes) nodes {
	var open []int
	out := l[:0]
	for i, n := range l {
		if n.kind == group {
			n.inner = foldCases(n.inner)
		}
		before := out.at(len(out) - 1)
		switch out = append(out, n); {
		case n.is("CASE") && !before.is(".", "@", "AS") && !l.at(i+1).is("."):
			if open = append(open, len(out)-1); len(open) > maxCases {
				fail(gomysql.ER_TOO_HIGH_LEVEL_OF_NESTING_FOR_SELECT, "the statement has CASE more than %d deep", maxCases)
			}
		case n.is("END") && len(open) > 0 && before.endsOperand(): // a column may be named end
			start := open[len(open)-1]
			out[start].kind, out[start].inner, out[start].end = group, slices.Clone(out[start+1:]), n.end
			out, open = out[:start+1], open[:len(open)-1]
		}
	}
	return out
}

const maxCases = 200

func (n node) isCase() bool { return n.kind == group && closers[n.text] == "" }

func (n node) endsOperand() bool {
	return n.kind != sqltext.End && n.kind != sqltext.Symbol && !n.is(operators...) && !n.is("CASE", "WHEN", "THEN", "ELSE", "BY")
}

// operandEnd returns where the operand that starts at i ends, for an operator that binds as tightly as any.
func (l nodes) operandEnd(i int) int {
	for l.at(i).is("-", "+", "!", "~", "@", "BINARY") {
		i++
	}
	for i++; i < len(l); i++ {
		switch n := l[i]; {
		case l.match(i, ":", ":"):
			i += 2
		case n.is(".", "OVER"), n.is("FILTER") && l.at(i+1).isParens(), n.is("RESPECT", "IGNORE") && l.at(i+1).is("NULLS"):
			i++
		case n.kind == group && !n.isCase(), n.kind == sqltext.Number && n.text[0] == '.':
		default:
			return i
		}
	}
	return len(l)
}
