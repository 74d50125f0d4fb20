package bridge

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/sqltext"
)

var dateText = regexp.MustCompile(`^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T](\d\d?):(\d\d?)(?::(\d\d?)(\.\d{1,6})?)?)?$`)

// spellDate returns a string that holds a date as a value of that type.
func spellDate(text string) (sql string, hasTime, ok bool) {
	m := dateText.FindStringSubmatch(text)
	if m == nil {
		return "", false, false
	}
	value := sqltext.Literal{Kind: sqltext.DateLiteral, Text: fmt.Sprintf("%s-%02s-%02s", m[1], m[2], m[3])}
	if m[4] != "" {
		value = sqltext.Literal{Kind: sqltext.DateTimeLiteral, Text: fmt.Sprintf("%s %02s:%02s:%02s%s", value.Text, m[4], m[5], m[6], m[7])}
	}
	return sqltext.ClickHouse.Spell(value), m[4] != "", true
}

// date returns an argument that MySQL would read as a date even if it is a string.
func (t *translator) date(l nodes) string {
	for len(l) == 1 && l[0].isParens() && !nodes(l[0].inner).at(0).is("SELECT", "WITH") {
		l = l[0].inner
	}
	scale := "6"
	switch call := len(l) == 2 && l[1].isParens(); {
	case len(l) == 1 && l[0].isString():
		if text, _, ok := spellDate(l[0].text); ok {
			return text
		}
	case call && l[0].is("DATE_FORMAT") && !strings.Contains(nodes(l[1].inner).at(len(l[1].inner)-1).text, "%f"):
		scale = "0"
	case !call || !l[0].is("DATE_FORMAT", "CONCAT", "CONCAT_WS", "SUBSTRING", "SUBSTR", "LEFT"):
		return t.local(l)
	}
	return "parseDateTime64BestEffortOrNull(" + t.operand(l) + ", " + scale + ")"
}

// movable returns a date that an interval is to move. ClickHouse's Date and DateTime stop or wrap
// around at 1970, so one that moves by days or more gets the wider type.
func (t *translator) movable(date, interval nodes) string {
	unit := strings.TrimPrefix(strings.ToLower(interval.at(len(interval)-1).text), "sql_tsi_")
	if slices.Index(units, unit) < slices.Index(units, "day") {
		return t.date(date)
	}
	return t.wide(date)
}

// wide returns a date in the wider type. It leaves one that may hold an aggregate whose type Sluice cannot spell.
func (t *translator) wide(date nodes) string {
	typed := true
	date.walk(func(run nodes, i int) {
		if n := run[i]; n.isName() && run.at(i+1).isParens() {
			typed = typed && (functions()[strings.ToUpper(n.text)] != nil || n.is("MIN", "MAX", "IF", "IFNULL", "COALESCE", "INTERVAL", "today"))
		} else if n.isName() {
			typed = typed && !t.aliases[n.text]
		}
	})
	if !typed {
		return t.date(date)
	}
	return t.fill("${as SLUICE_WIDE(d)}", holes{"d": date})
}

// local returns an operand that, if it is a moment, is in the session's time zone. ClickHouse shows and
// compares a stored column in that zone, but its functions keep to the server's until the type is made anew.
func (t *translator) local(l nodes) string {
	if t.ZoneOf(t.Statement) == t.systemZone || len(l) == 1 && !l[0].isName() && !l[0].isParens() {
		return t.operand(l)
	}
	return t.fill("CAST($x, ${type x})", holes{"x": l})
}

// dateLiteral gives a type to the strings that MySQL reads as dates by their place.
func (t *translator) dateLiteral(l nodes, i int, out *nodes) int {
	if l[i].is("DATE", "TIMESTAMP") && l.at(i+1).isString() && !l.at(i-1).is(".") {
		*out = append(*out, sql(t.date(l[i+1:i+2])))
		return 2
	}
	if !l[i].isString() {
		return 0
	}
	typed, hasTime, ok := spellDate(l[i].text)
	if !ok {
		return 0
	}
	if l.at(i+1).is("+", "-") && l.at(i+2).is("INTERVAL") {
		*out = append(*out, sql(typed))
		return 1
	}
	other := out.comparedOperand()
	if !hasTime || other == "" {
		return 0
	}
	// ClickHouse refuses to compare a Date with such a string, and cuts its fraction for a DateTime.
	// For any other type it stays a string. The cast is a constant, so indexes still serve.
	types := "Date(32)?"
	if _, fraction, _ := strings.Cut(l[i].text, "."); strings.Trim(fraction, "0") != "" {
		types = "Date(32|Time)?"
	}
	*out = append(*out, sql(t.fill("CAST($s, if(match(toTypeName($o), '^([A-Za-z]+[(])*"+types+"[)]*$'), 'DateTime64(6)', 'String'))", holes{"o": {sql(other)}, "s": {sql(quote(l[i].text))}})))
	return 1
}

// comparedOperand returns the column or call before the comparison that ends the run, if there is one.
func (l nodes) comparedOperand() string {
	end := len(l)
	for l.at(end-1).is("=", "<", ">", "!") {
		end--
	}
	if l.at(end-1).is("AND") && l.at(end-3).is("BETWEEN") {
		end -= 2
	}
	if l.at(end - 1).is("BETWEEN") {
		if end--; l.at(end - 1).is("NOT") {
			end--
		}
	}
	start := end - 1
	if end == len(l) || l.at(start).is("END") || !l.at(start).isName() && l.at(start).kind != verbatim {
		return ""
	}
	for l.at(start-1).is(".") && l.at(start-2).isName() {
		start -= 2
	}
	if !l.at(start-1).is("(", ",", "WHERE", "PREWHERE", "AND", "OR", "NOT", "ON", "HAVING", "WHEN", "SELECT") && start > 0 {
		return ""
	}
	return l[start:end].String()
}

// intervalFields are those of a compound interval, such as '1 02:30' DAY_MINUTE, and fieldSizes says how many of the next each holds.
var (
	intervalFields = []string{"YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"}
	fieldSizes     = []int64{12, 0, 24, 60, 60}
)

var (
	compoundUnit = regexp.MustCompile(`(?i)^(YEAR_MONTH|DAY_(HOUR|MINUTE|SECOND)|HOUR_(MINUTE|SECOND)|MINUTE_SECOND)$`)
	digits       = regexp.MustCompile(`\d{1,9}`)
)

func isCompoundUnit(n node) bool { return n.kind == sqltext.Word && compoundUnit.MatchString(n.text) }

// compoundInterval returns such an interval in its last unit. As on MySQL, it is the first fields that may be left out.
func compoundInterval(text, unit string) string {
	first, last, _ := strings.Cut(strings.ToUpper(unit), "_")
	end := slices.Index(intervalFields, last)
	numbers, total := digits.FindAllString(text, -1), int64(0)
	if len(numbers) == 0 || len(numbers) > end+1-slices.Index(intervalFields, first) {
		fail(gomysql.ER_TRUNCATED_WRONG_VALUE, "'%s' is no interval of %s", text, unit)
	}
	for i, number := range numbers {
		if i > 0 {
			total *= fieldSizes[end-len(numbers)+i]
		}
		n, _ := strconv.ParseInt(number, 10, 64)
		total += n
	}
	if strings.HasPrefix(strings.TrimSpace(text), "-") {
		total = -total
	}
	return fmt.Sprintf("INTERVAL %d %s", total, last)
}

var offsetText = regexp.MustCompile(`^([-+])(\d\d?):([0-5]\d)$`)

// zoneName returns ClickHouse's name for one of MySQL's time zones.
func zoneName(zone, system string) string {
	m := offsetText.FindStringSubmatch(zone)
	if strings.EqualFold(zone, "SYSTEM") {
		return system
	} else if m == nil {
		return zone
	}
	switch hours, _ := strconv.Atoi(m[2]); {
	case hours == 0 && m[3] == "00":
		return "UTC"
	case hours <= 12 && m[3] == "00": // every version has these, whose signs are the other way round
		return fmt.Sprintf("Etc/GMT%s%d", map[string]string{"+": "-", "-": "+"}[m[1]], hours)
	default:
		return fmt.Sprintf("Fixed/UTC%s%02d:%s:00", m[1], hours, m[3])
	}
}
