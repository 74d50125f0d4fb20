package pushdown

import (
	"fmt"

	"sluice/external/rows"
)

// direct returns SQL that turns a value into the working type of another, or into NULL where it does
// not fit, if that needs no detour through text. sure says that every value fits.
func (s *scope) direct(value string, from, to rows.Type) (sql string, sure, ok bool) {
	plain := cast(value, nullable(workingType(to)))
	if from.Kind != to.Kind {
		return "", false, false
	}
	switch to.Kind {
	case rows.Bool:
		return plain, true, true
	case rows.Int:
		least, greatest := to.IntLimits()
		if fromLeast, fromGreatest := from.IntLimits(); fromLeast >= least && fromGreatest <= greatest {
			return plain, true, true
		}
		return s.bind(inRange("$a", to), value), false, true
	case rows.Float:
		return plain, true, from.Bits == to.Bits && !to.Unsigned
	case rows.Decimal:
		if from.Scale != to.Scale || to.Unsigned || to.Length >= maxPrecision {
			return "", false, false
		}
		// ClickHouse lets arithmetic outgrow a precision, so even the same type is checked.
		bound := cast(literal(fmt.Sprintf("1e%d", to.Length-to.Scale)), fmt.Sprintf("Decimal(%d, %d)", to.Length+1, to.Scale))
		body := fmt.Sprintf("if($a > -%s AND $a < %[1]s, accurateCastOrNull($a, %s), NULL)", bound, literal(to.ClickHouse()))
		return s.bind(body, value), false, true
	case rows.Date:
		return s.bind(withinLimits("$a", to), plain), false, true
	case rows.DateTime, rows.Timestamp:
		if from.Scale > to.Scale {
			plain = fmt.Sprintf("if(%s = %s, %[1]s, NULL)", plain, value)
		}
		return s.bind(withinLimits("$a", to), plain), false, true
	}
	return "", false, false
}

// maxPrecision is that of ClickHouse's widest decimal.
const maxPrecision = 76

// A check is a value on its way into a column.
type check struct {
	// text spells the value that came, and is NULL for NULL. isNull is a cheaper test of that.
	text, isNull string
	// value is of the working type, and NULL if it does not fit. It is empty for a column that takes text.
	value string
	// sure says that every value but NULL fits.
	sure bool
}

func (s *scope) fromText(text string, t rows.Type) check {
	c := check{text: text, isNull: apply("isNull", text)}
	if !t.Textual() {
		c.value = s.parse(text, t)
	}
	return c
}

// convert checks a value of any type. text spells it, for a change that has no direct way.
func (s *scope) convert(value, text string, from, to rows.Type) check {
	text = cast(text, "Nullable(String)")
	if direct, sure, ok := s.direct(value, from, to); ok {
		return check{text: text, isNull: apply("isNull", value), value: direct, sure: sure}
	}
	return s.fromText(text, to)
}

// finish returns SQL that gives a value its column's type, and fails if it does not fit. Rows for
// which counts is false never fail: ClickHouse may compute a column before it drops them.
func (s *scope) finish(v check, c rows.Column, counts, place string) string {
	// $a is the value, $b its text, $c whether that is NULL, $d counts, $e the place and $f the column's name.
	t, value := c.Type, v.value
	var faults []string
	cause := literal(" does not fit " + t.String())
	switch {
	case t.Kind == rows.Text:
		value, faults = v.text, []string{"NOT isValidUTF8($a)"}
		if t.Length > 0 {
			faults = append(faults, fmt.Sprintf("length($a) > %d AND lengthUTF8($a) > %[1]d", t.Length))
		}
		cause += ", if(isValidUTF8($a), '', ': it is not UTF-8')"
	case t.Kind == rows.Other:
		value, cause = v.text, "''"
	case t.Kind == rows.Binary:
		if value = v.text; t.Length > 0 {
			faults = append(faults, fmt.Sprintf("length($a) > %d", t.Length))
		}
	case !v.sure:
		faults = append(faults, "isNull($a) AND NOT $c")
		if first, last := t.Limits(); t.Kind == rows.Date || t.HasClock() {
			cause += ", " + literal(fmt.Sprintf(", which takes YYYY-MM-DD from %.10s to %.10s", first, last))
		}
	}
	if c.NotNull {
		faults = append(faults, "$c")
	}
	if len(faults) > 0 {
		what := apply("if", "$c", literal(rows.ErrNull.Error()), apply("concat", `'"', toValidUTF8(left($b, 60)), '"'`, cause))
		body := apply("if", s.failIf(anyOf(faults)+" AND $d", "$e", "'column '", "$f", "': '", what), "NULL", "$a")
		value = s.bind(body, value, v.text, v.isNull, counts, place, literal(c.Name))
	}
	return typed(value, c)
}
