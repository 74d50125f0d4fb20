package bridge

func aliasesIn(l nodes) map[string]bool {
	aliases := map[string]bool{}
	l.walk(func(run nodes, i int) {
		if before := run.at(i - 1); (run[i].isName() || run[i].isString()) && (before.is("AS", "END") || before.kind == group) && !isUnit(run[i]) {
			aliases[run[i].text] = true
		}
	})
	return aliases
}

// isBare reports whether node i can be a column's name without a table's.
func (l nodes) isBare(i int) bool {
	return l[i].isName() && !l.at(i-1).is(".", "AS", ":") && !l.at(i+1).is(".") && !l.at(i+1).isParens()
}

// reads returns the names of the columns that an expression plainly reads.
func (l nodes) reads() map[string]bool {
	names := map[string]bool{}
	var visit func(l nodes)
	visit = func(l nodes) {
		for i, n := range l {
			if i == 0 && n.is("SELECT", "WITH") || l.match(i+1, "-", ">") {
				return
			} else if l.isBare(i) && (!isUnit(n) || !l.at(i-1).endsOperand() && !l.at(i+1).is("FROM", ",") || l.at(i-1).is("WHERE", "ON")) {
				names[n.text] = true
			}
			visit(n.inner)
		}
	}
	visit(l)
	return names
}
