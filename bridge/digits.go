package bridge

import (
	"fmt"
	"strconv"
	"strings"

	"sluice/bridge/result"
)

// digitsOf tells how many of an expression's digits MySQL would show, if it is a decimal.
func digitsOf(l nodes) result.Digits {
	if len(l) == 2 && l[0].is("ROUND", "TRUNCATE", "FLOOR", "CEIL", "CEILING") && l[1].isParens() {
		arguments := append(nodes(l[1].inner).split(), nodes{{text: "0"}})
		if n, err := strconv.ParseUint(arguments[1].String(), 10, 6); err == nil {
			return result.Digits{Fixed: true, Count: int(n)}
		}
	}
	return result.Digits{Count: guardsIn(l)}
}

// guardsIn returns how many guard digits an expression is sure to have. Of alternatives, and of the terms of a sum, the least counts.
func guardsIn(alternatives ...nodes) int {
	least := -1
	for _, l := range alternatives {
		for start := 0; start < len(l); {
			end := l.operandEnd(start)
			guards, whole := guardsOf(l[start:end]), end == start+1 && (l[start].isWhole() || l[start].isNull())
			for ; l.at(end).is("*", "/"); whole = false {
				next := l.operandEnd(end + 1)
				if l[end].is("/") {
					guards += guardFor(l[start:end])
				} else {
					guards += guardsOf(l[end+1 : next])
				}
				end = next
			}
			if end < len(l) && !l[end].is("+", "-") {
				return 0
			} else if !whole && (least < 0 || guards < least) {
				least = guards
			}
			start = end + 1
		}
	}
	return max(least, 0)
}

// guardsOf is guardsIn for one operand.
func guardsOf(l nodes) int {
	for l.at(0).is("-", "+") {
		l = l[1:]
	}
	switch arguments := nodes(l.at(1).inner); {
	case len(l) == 1 && l[0].isParens():
		return guardsIn(l[0].inner)
	case l.at(0).is("SUM", "MIN", "MAX", "ABS"):
		return guardsIn(arguments)
	}
	return guardsIn(l.branches()...)
}

// scale returns SQL for the number of digits that MySQL would show of an expression, whose type is that of value.
func (t *translator) scale(expression, value nodes) string {
	digits := digitsOf(expression)
	scale := t.fill("toUInt8OrZero(extract(${type v}, ', ([0-9]+)'))", holes{"v": value})
	if digits.Fixed {
		return fmt.Sprintf("least(%s, %d)", scale, digits.Count)
	} else if digits.Count > 0 {
		return fmt.Sprintf("toUInt8(greatest(%s - %d, 0))", scale, digits.Count)
	}
	return scale
}

// texts returns the arguments of CONCAT, with all of the digits of those that can be decimals.
func (t *translator) texts(l nodes) string {
	var parts []string
	for _, x := range l.split() {
		numeric := isColumn(x) || x.find(1, "*", "/") < len(x) || x.at(0).is("SUM", "MIN", "MAX", "ROUND", "TRUNCATE", "ABS", "COALESCE", "IFNULL")
		if numeric && !t.browsing && !t.lambda && !x[0].isNull() {
			parts = append(parts, t.byType("SLUICE_TEXT", x, x))
		} else {
			parts = append(parts, t.fill("$x", holes{"x": x}))
		}
	}
	return strings.Join(parts, ", ")
}
