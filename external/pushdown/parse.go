package pushdown

import (
	"fmt"
	"strings"

	"sluice/external/format"
	"sluice/external/rows"
)

// workingType is what holds a checked value until its last cast. Times are in UTC, whatever the session's zone.
func workingType(t rows.Type) string {
	if t.Kind == rows.Timestamp {
		t.Kind = rows.DateTime
	}
	return t.ClickHouse()
}

// parse returns SQL that reads text as Fit does, and gives NULL for what does not fit and for some rare spellings.
// It never fails. The canonical spelling is tried first, and short-circuit evaluation spares it the rest.
func (s *scope) parse(text string, t rows.Type) string {
	// quick must come first in its test, or it would be lazy too.
	either := func(good, quick, other string) string {
		return s.bind(fmt.Sprintf("if((%s) OR $a IS NULL, %s, %s)", good, quick, s.once(other, "$a")), text)
	}
	switch t.Kind {
	case rows.Bool:
		other := truth("1 true t yes y on 1.0", "0 false f no n off 0.0", "trimBoth($a)")
		return cast(either("$a = '1' OR $a = '0'", "$a = '1'", other), "Nullable(Bool)")
	case rows.Int:
		wide := fmt.Sprintf(`if(match($a, %s), toInt128OrNull(extract($a, '-?[0-9]+')), NULL)`, literal(`^ *[+-]?[0-9]{1,30}(\.0*)? *$`))
		if t.Bits == 8 {
			wide = apply("coalesce", wide, truth("true", "false", "$a"))
		}
		quick := fmt.Sprintf("to%sOrNull($a)", t.ClickHouse())
		if t.Bits == 24 {
			quick = inRange(quick, t)
		}
		return either("toString("+quick+") = $a", quick, s.bind(inRange("$a", t), wide))
	case rows.Decimal:
		minus := "-?"
		if t.Unsigned {
			minus = ""
		}
		whole, name := t.Length-t.Scale, nullable(t.ClickHouse())
		usual := fmt.Sprintf(`^%s[0-9]{1,%d}(\.[0-9]{0,%d})?$`, minus, whole, t.Scale)
		if whole == 0 {
			usual = fmt.Sprintf(`^%s0\.[0-9]{0,%d}$`, minus, t.Scale)
		}
		rare := fmt.Sprintf(`^ *(\+|%s)0*[0-9]{0,%d}(\.[0-9]{0,%d}0*)? *$`, minus, whole, t.Scale)
		other := fmt.Sprintf("if(match($a, %s) AND match($a, '[0-9]'), trimBoth($a), NULL)", literal(rare))
		return cast(either(apply("match", "$a", literal(usual)), "$a", other), name)
	case rows.Float:
		quick, value := fmt.Sprintf("toFloat%dOrNull($a)", t.Bits), fmt.Sprintf("toFloat%dOrNull(trimBoth($a))", t.Bits)
		good := fmt.Sprintf("isFinite(%s) AND (%[1]s != 0 OR $a = '0')", quick)
		fits := fmt.Sprintf("if(isFinite(%s), match($a, %s) AND (%[1]s != 0 OR NOT match($a, '^[^eE]*[1-9]')), match($a, %[3]s))",
			value, literal(`^ *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})? *$`), literal(`^ *(?i:nan|[+-]?inf(inity)?) *$`))
		if t.Unsigned {
			good, fits = good+" AND "+quick+" >= 0", fits+" AND NOT "+value+" < 0"
		}
		return either(good, quick, apply("if", fits, value, "NULL"))
	}
	zone := utc
	if t.Kind == rows.Timestamp {
		zone = s.zone
	}
	quick := s.bind(exactTime(t, zone), "$a")
	if t.Kind == rows.Timestamp { // S3EXPORT adds an offset
		offset := literal(format.UTCOffset)
		if stripped := fmt.Sprintf("left($a, -%d)", len(format.UTCOffset)); zone == utc {
			quick = s.bind(exactTime(t, utc), fmt.Sprintf("if(endsWith($a, %s), %s, $a)", offset, stripped))
		} else {
			quick = fmt.Sprintf("if(endsWith($a, %s), %s, %s)", offset, s.once(exactTime(t, utc), stripped), s.once(exactTime(t, zone), "$a"))
		}
	}
	return s.bind(withinLimits("$a", t), either(quick+" IS NOT NULL", quick, s.otherTime(t, zone)))
}

func truth(yes, no, text string) string {
	words := func(all string) string { return "['" + strings.ReplaceAll(all, " ", "', '") + "']" }
	return fmt.Sprintf("multiIf(has(%s, lower(%s)), 1, has(%s, lower(%[2]s)), 0, NULL)", words(yes), text, words(no))
}

// inRange returns an integer as a value of t, or NULL.
func inRange(value string, t rows.Type) string {
	least, greatest := t.IntLimits()
	return fmt.Sprintf("if(%s BETWEEN %d AND %d, to%s(%[1]s), NULL)", value, least, greatest, t.ClickHouse())
}
