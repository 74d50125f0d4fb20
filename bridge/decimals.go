package bridge

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"sluice/sqltext"
)

// MySQL shows a quotient with four more digits than its dividend has, and computes with some more than it shows.
const (
	quotientDigits = 4
	guardDigits    = 5
)

// quotient rewrites a division. ClickHouse keeps the scale of a decimal dividend, so that is widened first. Types are not known
// here, but "/ 1" makes a float of an integer, and a float stays one. Only a bare column is written more than once.
func (t *translator) quotient(l nodes, i int, out *nodes) int {
	dividend, divisor := l[min(t.term, i):i], l[i+1:l.operandEnd(i+1)]
	if len(divisor) == 0 || divisor[len(divisor)-1].kind == sqltext.Symbol {
		return 0
	}
	number, _ := strconv.ParseFloat(divisor[0].text, 64)
	constant := len(divisor) == 1 && divisor[0].kind == sqltext.Number && number != 0
	if constant && (!isCount(divisor[0].text) || l.at(i-1).kind == sqltext.Number && !l.at(i-2).is("*", "/", "%", "DIV", "MOD", ".") && isCount(l[i-1].text)) {
		return 0 // it is a float, or the ratio of a SAMPLE
	}
	guard := guardFor(dividend)
	if guard > 0 && dividend.isProduct() && t.product < len(*out) {
		value := t.takeBack(out, t.product)
		*out = append(*out, sql(t.narrow(dividend, nodes{sql(value)})))
	}
	text := t.narrow(divisor, divisor)
	if !constant && t.effect != writes { // MySQL does not let a write divide by zero either
		text = "nullIf(" + text + ", 0)"
	}
	*out = append(*out, sql(fmt.Sprintf("/ 1 * toDecimal256(1, %d) / %s", quotientDigits+guard, text)))
	return 1 + len(divisor)
}

// narrow returns an operand of a division, as a float if it has so many digits that the quotient's could overflow, which ClickHouse does not report.
func (t *translator) narrow(x, value nodes) string {
	if len(x) == 1 && !x[0].isName() && x[0].kind != group || x[0].isNull() || x[0].is("COUNT") && len(x) == 2 {
		return t.fill("$v", holes{"v": value})
	}
	return t.byType("SLUICE_NARROW", x, value)
}

// byType applies a rule that asks for the type of a value, whose source is x. Unless that is a plain column, the value becomes
// a lambda's parameter: it is then written once, and its type is a constant, which that of an aggregate is not.
func (t *translator) byType(rule string, x, value nodes) string {
	template := "arrayMap(sluice_value -> ${as " + rule + "(x, sluice_value)}, [$v])[1]"
	if isColumn(x) && !t.aliases[x[len(x)-1].text] {
		template = "${as " + rule + "(x, v)}"
	}
	return t.fill(template, holes{"x": x, "v": value})
}

// isProduct reports whether a run is operands with * between them.
func (l nodes) isProduct() bool {
	for i := 0; i < len(l) && l[i].endsOperand(); i++ {
		if i = l.operandEnd(i); !l.at(i).is("*") {
			return i == len(l)
		}
	}
	return false
}

// guardFor returns the digits that a division adds beyond MySQL's. A dividend that holds a quotient has them already.
func guardFor(dividend nodes) int {
	if dividend.hasDivision() {
		return 0
	}
	return guardDigits
}

// hasDivision looks from the end, so that each division of a long chain costs little.
func (l nodes) hasDivision() bool {
	for _, n := range slices.Backward(l) {
		if n.is("/") || nodes(n.inner).hasDivision() {
			return true
		}
	}
	return false
}

var fraction = regexp.MustCompile(`^\d{0,30}\.(\d{1,18})$`)

// exactly returns arithmetic in decimals where MySQL's is, and ClickHouse's is in floats. A float operand still makes a float of it.
func exactly(l nodes) (out nodes, changed bool) {
	for i, n := range l {
		switch m := fraction.FindStringSubmatch(n.text); {
		case n.kind == sqltext.Number && m != nil && !l.at(i-1).endsOperand():
			n, changed = sql(fmt.Sprintf("toDecimal256('%s', %d)", n.text, len(m[1]))), true
		case n.is("/"):
			out, changed = append(out, node{kind: sqltext.Symbol, text: "*", gap: " "}, sql("toDecimal256(1, 0)")), true
		case n.isParens() && !n.isQuery() && (i == 0 || l[i-1].kind == sqltext.Symbol):
			inner, differs := exactly(n.inner)
			n.inner, changed = inner, changed || differs
		}
		out = append(out, n)
	}
	return out, changed
}

// rounded returns ROUND's result. Both servers round a decimal's half away from zero, and a float's to even.
// Adding 0 * x gives the result the type that x has, so that it still suits the other branches of a CASE.
func (t *translator) rounded(x, digits nodes) string {
	exact, changed := exactly(x)
	if !changed || t.lambda {
		return t.fill("round($x, $n)", holes{"x": x, "n": digits})
	}
	return t.fill("round(round($e, $n) + 0 * $x, $n)", holes{"e": exact, "x": x, "n": digits})
}
