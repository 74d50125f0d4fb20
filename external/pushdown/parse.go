package pushdown

import (
	"fmt"
	"math"
	"strings"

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
	var body string
	switch t.Kind {
	case rows.Bool:
		body = cast("if($a = '1' OR $a = '0', $a = '1', "+truth("1 true t yes y on 1.0", "0 false f no n off 0.0", "trimBoth($a)")+")", "Nullable(Bool)")
	case rows.Int:
		wide := fmt.Sprintf(`if(match($a, %s), toInt128OrNull(extract($a, '-?[0-9]+')), NULL)`, literal(`^ *[+-]?[0-9]{1,30}(\.0*)? *$`))
		if t.Bits == 8 {
			wide = apply("coalesce", wide, truth("true", "false", "$a"))
		}
		quick := fmt.Sprintf("to%sOrNull($a)", t.ClickHouse())
		if t.Bits == 24 {
			quick = inRange(quick, t)
		}
		body = fmt.Sprintf("if($a IS NULL OR toString(%s) = $a, %[1]s, %s)", quick, s.bind(inRange("$a", t), wide))
	case rows.Decimal:
		sign := "[+-]?"
		if t.Unsigned {
			sign = `\+?`
		}
		pattern := fmt.Sprintf(`^ *%s(0*[0-9]{0,%d})(\.[0-9]{0,%d}0*)? *$`, sign, t.Length-t.Scale, t.Scale)
		body = fmt.Sprintf("CAST(if(match($a, %s) AND trimBoth($a, ' +-.') != '', trimBoth($a), NULL), %s)", literal(pattern), literal(nullable(t.ClickHouse())))
	case rows.Float:
		value := fmt.Sprintf("toFloat%dOrNull(trimBoth($a))", t.Bits)
		fits := fmt.Sprintf("if(isFinite(%s), match($a, %s) AND (%[1]s != 0 OR NOT match($a, '^[^eE]*[1-9]')), match($a, %[3]s))",
			value, literal(`^ *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})? *$`), literal(`^ *(?i:nan|[+-]?inf(inity)?) *$`))
		if t.Unsigned {
			fits += " AND NOT " + value + " < 0"
		}
		body = apply("if", fits, value, "NULL")
	case rows.Date, rows.DateTime, rows.Timestamp:
		return s.bind(withinLimits("$a", t), s.parseTime(text, t))
	default:
		return text
	}
	return s.bind(body, text)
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

// exactTime reads the canonical spelling alone, in a zone. Writing the value out again shows up February 30, a clamped year or a skipped hour.
func (s *scope) exactTime(text string, t rows.Type, zone string) string {
	value := readTime("$a", t.Scale, zone)
	if t.Kind == rows.Date {
		value = "toDate32OrNull($a)"
	}
	return s.bind(cast(fmt.Sprintf("if(toString(%s) = $a, %[1]s, NULL)", value), nullable(workingType(t))), text)
}

func (s *scope) parseTime(text string, t rows.Type) string {
	zone := utc
	if t.Kind == rows.Timestamp {
		zone = s.zone
	}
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
	other := s.exactTime(canonical, t, zone)
	if t.Kind != rows.Date {
		moved := fmt.Sprintf("subtractMinutes(%s, (toInt32OrZero($a[9]) * 60 + toInt32OrZero($a[10])) * if(startsWith($a[8], '-'), -1, 1))", s.exactTime(canonical, t, utc))
		if t.Kind == rows.DateTime && s.zone != utc {
			moved = s.exactTime(apply("toString", moved, s.zone), t, utc)
		}
		other = apply("if", "$a[8] = ''", other, moved)
	}
	dashed := fmt.Sprintf(`replaceRegexpOne(assumeNotNull($a), '^([0-9]{4})([0-9]{2})([0-9]{2})$', %s)`, literal(`\1-\2-\3`))
	other = s.bind(other, apply("extractGroups", dashed, literal(pattern)))
	if t.Kind == rows.Timestamp { // as S3EXPORT writes it
		other = apply("coalesce", s.exactTime("if(endsWith($a, '+00:00'), left($a, -6), NULL)", t, utc), other)
	}
	return s.bind(fmt.Sprintf("if($a IS NULL OR %s IS NOT NULL, %[1]s, %s)", s.exactTime("$a", t, zone), other), text)
}
