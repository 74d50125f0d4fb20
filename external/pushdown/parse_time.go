package pushdown

import (
	"fmt"
	"math"

	"sluice/external/rows"
)

// withinLimits returns a value of a time's working type, or NULL.
func withinLimits(value string, t rows.Type) string {
	first, last := t.Limits()
	least, greatest := rows.Time([]byte(first)).Unix(), rows.Time([]byte(last)).Unix()
	if t.Kind == rows.Date {
		const day = 24 * 60 * 60
		return fmt.Sprintf("if(toInt32(%s) BETWEEN %d AND %d, %[1]s, NULL)", value, least/day, greatest/day)
	}
	ticks := int64(math.Pow10(t.Scale))
	return fmt.Sprintf("if(reinterpretAsInt64(%s) BETWEEN %d AND %d, %[1]s, NULL)", value, least*ticks, (greatest+1)*ticks-1)
}

// readTime parses text in a zone. With a scale of 0, ClickHouse would move whatever is before 1970 to its start.
func readTime(text string, scale int, zone string) string {
	if scale == 0 {
		return fmt.Sprintf("toDateTime64(%s, 0, %s)", readTime(text, 1, zone), zone)
	}
	return fmt.Sprintf("toDateTime64OrNull(%s, %d, %s)", text, scale, zone)
}

// exactTime is a body that reads the canonical spelling alone, in a zone. Writing the value out again shows up February 30, a clamped year or a skipped hour.
func exactTime(t rows.Type, zone string) string {
	value := readTime("$a", t.Scale, zone)
	if t.Kind == rows.Date {
		value = "toDate32OrNull($a)"
	}
	return apply("_CAST", fmt.Sprintf("if(toString(%s) = $a, %[1]s, NULL)", value), literal(nullable(workingType(t))))
}

// otherTime is a body that reads the other spellings of a time.
func (s *scope) otherTime(t rows.Type, zone string) string {
	// The groups are the year, month, day, hour, minute, second, fraction, and an offset with its hours and minutes.
	clock, fraction := `([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:\.([0-9]{0,%d})0*)?)?`, ""
	if t.Scale > 0 {
		fraction = fmt.Sprintf(", '.', rightPad($a[7], %d, '0')", t.Scale)
	}
	canonical := "concat($a[1], '-', leftPad($a[2], 2, '0'), '-', leftPad($a[3], 2, '0')"
	if t.Kind == rows.Date {
		clock, canonical = `(00?):(00)(?::(00)(?:\.(0{0,%d})0*)?)?`, canonical+")"
	} else {
		canonical += ", ' ', leftPad($a[4], 2, '0'), ':', leftPad($a[5], 2, '0'), ':', leftPad($a[6], 2, '0')" + fraction + ")"
	}
	pattern := `^ *([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?:[T ]` + fmt.Sprintf(clock, t.Scale) + ` ?(Z|UTC|[+-]([01][0-9])(?::?([0-5][0-9]))?)?)? *$`
	body := s.bind(exactTime(t, utc), canonical)
	if t.Kind != rows.Date {
		body = fmt.Sprintf("subtractMinutes(%s, (toInt32OrZero($a[9]) * 60 + toInt32OrZero($a[10])) * if(startsWith($a[8], '-'), -1, 1))", body)
	}
	switch {
	case zone != utc:
		body = apply("if", "$a[8] = ''", s.once(exactTime(t, zone), canonical), s.once(body, "$a"))
	case t.Kind == rows.DateTime && s.zone != utc:
		body = s.once(exactTime(t, utc), s.bind(fmt.Sprintf("if($b, toString($a), toString($a, %s))", s.zone), body, "$a[8] = ''"))
	}
	dashed := fmt.Sprintf(`replaceRegexpOne(assumeNotNull($a), '^([0-9]{4})([0-9]{2})([0-9]{2})$', %s)`, literal(`\1-\2-\3`))
	return s.once(body, apply("extractGroups", dashed, literal(pattern)))
}
