package bridge

import (
	"regexp"
	"strings"
)

// A specifier is one letter of a date's format.
type specifier struct {
	// write is SQL for the date $d, or empty where formatDateTime agrees with MySQL under every setting.
	write string
	// joda and pattern read it.
	joda, pattern string
}

const upToTwo = `\d{1,2}`

var specifiers = map[byte]specifier{
	'Y': {"", "yyyy", `\d{4}`},
	'y': {"", "yy", `\d\d`},
	'm': {"", "MM", upToTwo},
	'c': {"toString(toMonth($d))", "M", upToTwo},
	'b': {"", "MMM", `[A-Za-z]{3}`},
	'M': {"monthName($d)", "MMMM", `[A-Za-z]+`},
	'd': {"", "dd", upToTwo},
	'e': {"toString(toDayOfMonth($d))", "d", upToTwo},
	'D': {write: "concat(toString(toDayOfMonth($d)), transform(toDayOfMonth($d), [1, 21, 31, 2, 22, 3, 23], ['st', 'st', 'st', 'nd', 'nd', 'rd', 'rd'], 'th'))"},
	'j': {"", "DDD", `\d{1,3}`},
	'a': {"", "EEE", `[A-Za-z]{3}`},
	'W': {"", "EEEE", `[A-Za-z]+`},
	'w': {},
	'H': {"", "HH", upToTwo},
	'k': {"formatDateTimeInJodaSyntax($d, 'H')", "H", upToTwo},
	'h': {"formatDateTime($d, '%I')", "hh", upToTwo},
	'I': {"", "hh", upToTwo},
	'l': {"formatDateTimeInJodaSyntax($d, 'h')", "h", upToTwo},
	'i': {"", "mm", upToTwo},
	's': {"", "ss", upToTwo},
	'S': {"", "ss", upToTwo},
	'f': {"formatDateTimeInJodaSyntax(toDateTime64($d, 6), 'SSSSSS')", "SSSSSS", `\d{1,6}`},
	'p': {"", "a", `[AaPp][Mm]`},
	'U': {write: "leftPad(toString(toWeek($d, 0)), 2, '0')"},
	'u': {write: "leftPad(toString(toWeek($d, 1)), 2, '0')"},
	'V': {write: "leftPad(toString(toWeek($d, 2)), 2, '0')"},
	'v': {"formatDateTime($d, '%V')", "ww", upToTwo},
	'X': {write: "toString(intDiv(toYearWeek($d, 2), 100))"},
	'x': {"formatDateTime($d, '%G')", "xxxx", `\d{4}`},
}

var (
	formatPiece = regexp.MustCompile(`(?s)%.|[^%]+|%`)
	shorthands  = strings.NewReplacer("%%", "%%", "%T", "%H:%i:%S", "%r", "%I:%i:%S %p")
)

// eachPiece passes each specifier of a format, and the text between them.
func eachPiece(format string, onSpecifier func(piece string, s specifier), onText func(string)) {
	for _, piece := range formatPiece.FindAllString(shorthands.Replace(format), -1) {
		if piece[0] != '%' || len(piece) == 1 {
			onText(piece)
		} else if s, known := specifiers[piece[1]]; known {
			onSpecifier(piece, s)
		} else {
			onText(piece[1:])
		}
	}
}

func formatDate(date, format string) string {
	var parts []string
	var run strings.Builder
	endRun := func() {
		if run.Len() > 0 {
			parts = append(parts, "formatDateTime("+date+", "+quote(run.String())+")")
			run.Reset()
		}
	}
	eachPiece(format, func(piece string, s specifier) {
		if s.write == "" {
			run.WriteString(piece)
			return
		}
		endRun()
		parts = append(parts, strings.ReplaceAll(s.write, "$d", date))
	}, func(text string) { run.WriteString(strings.ReplaceAll(text, "%", "%%")) })
	switch endRun(); len(parts) {
	case 0:
		return "NULL"
	case 1:
		return parts[0]
	}
	return "concat(" + strings.Join(parts, ", ") + ")"
}

// parseDate is STR_TO_DATE, which ignores what follows the last piece of its format.
func parseDate(text, format string) string {
	const maxFormat = 1000
	if len(format) > maxFormat {
		unsupported("the format of STR_TO_DATE may have %d bytes", maxFormat)
	}
	joda, pattern, used := "", "^ *(", ""
	eachPiece(format, func(piece string, s specifier) {
		if joda, pattern, used = joda+s.joda, pattern+s.pattern, used+piece[1:]; s.joda == "" {
			unsupported("on ClickHouse, STR_TO_DATE cannot read %s", piece)
		}
	}, func(text string) {
		joda, pattern = joda+"'"+strings.ReplaceAll(text, "'", "''")+"'", pattern+regexp.QuoteMeta(text)
	})
	has := func(letters string) bool { return strings.ContainsAny(used, letters) }
	if !has("Yyx") {
		unsupported("on ClickHouse, the format of STR_TO_DATE needs a year")
	}
	text = "extract(toString(" + text + "), " + quote(pattern+")") + ")"
	if has("f") { // ClickHouse would read .5 as five microseconds
		if !strings.HasSuffix(format, ".%f") {
			unsupported("on ClickHouse, STR_TO_DATE reads %%f only after a point, at the end")
		}
		text = "extract(concat(" + text + ", '00000'), '^.*[.][0-9]{6}')"
	}
	parsed := "parseDateTime64InJodaSyntaxOrNull(" + text + ", " + quote(joda) + ")"
	if !has("HkhIlisSf") {
		return "toDate32(" + parsed + ")"
	}
	return parsed
}
