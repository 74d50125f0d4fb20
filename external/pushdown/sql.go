// Package pushdown writes the ClickHouse SQL that reads and writes the files of package
// format, so that no row passes through Sluice. A statement moves the same rows as that
// package would, or fails.
//
// ClickHouse's own conversions wrap integers, cut decimals and clamp dates in silence.
// So values are read as text or as the file's own type, and are checked in SQL.
package pushdown

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A Call returns a whole s3() or s3Cluster() call that ends with the given named arguments.
type Call = func(arguments string) string

// quote encloses text so that the statement stays printable ASCII.
func quote(text string, mark byte) string {
	out := []byte{mark}
	for _, b := range []byte(text) {
		switch {
		case b == mark || b == '\\':
			out = append(out, '\\', b)
		case b < ' ' || b > '~':
			out = fmt.Appendf(out, `\x%02X`, b)
		default:
			out = append(out, b)
		}
	}
	return string(append(out, mark))
}

func literal(text string) string    { return quote(text, '\'') }
func identifier(name string) string { return quote(name, '`') }

func list(items ...string) string { return strings.Join(items, ", ") }

func apply(function string, arguments ...string) string {
	return function + "(" + list(arguments...) + ")"
}

func cast(value, typeName string) string { return apply("CAST", value, literal(typeName)) }

func nullable(typeName string) string { return "Nullable(" + typeName + ")" }

// anyOf joins conditions with OR.
func anyOf(conditions []string) string { return "(" + strings.Join(conditions, " OR ") + ")" }

// prefix starts the names in a statement, to keep them apart from the user's.
const prefix = "_sluice_"

func numbered(name string, i int) string { return prefix + name + strconv.Itoa(i) }

// A scope collects the named lambdas of a statement, so that each type's checks are written once.
type scope struct {
	definitions []string
	names       map[string]string
	// zone is SQL for the time zone in which instants meet wall clocks.
	zone string
}

func newScope(zone string) *scope { return &scope{names: map[string]string{}, zone: zone} }

const utc = "'UTC'"

var parameter = regexp.MustCompile(`\$([a-z])\b`)

// lambda returns the name of a lambda whose body calls its arguments $a, $b and so on. No text of the user's may be in the body.
func (s *scope) lambda(body string, arguments int) string {
	name, known := s.names[body]
	if known {
		return name
	}
	parameters := make([]string, arguments)
	for i := range parameters {
		parameters[i] = prefix + string(rune('a'+i))
	}
	name = numbered("f", len(s.definitions))
	s.names[body] = name
	s.definitions = append(s.definitions, fmt.Sprintf("(%s) -> %s AS %s", list(parameters...), parameter.ReplaceAllString(body, prefix+"$1"), name))
	return name
}

// bind applies a body to arguments. ClickHouse expands it in place, and shares what is then written twice.
func (s *scope) bind(body string, arguments ...string) string {
	return apply(s.lambda(body, len(arguments)), arguments...)
}

// once is bind for a branch that is evaluated lazily. There ClickHouse computes a
// shared part again for each use, which multiplies with every level.
func (s *scope) once(body, argument string) string {
	return fmt.Sprintf("arrayMap(%s, [%s])[1]", s.lambda(body, 1), argument)
}

// with returns the clause that must start the statement.
func (s *scope) with() string {
	if len(s.definitions) == 0 {
		return ""
	}
	return "WITH " + list(s.definitions...) + " "
}

// A message is put between these, for Explain to find.
const messageStart, messageEnd = "Sluice: ", " (end)"

// failIf returns a condition that is never true, and that fails the statement with a message for
// a row that is bad. throwIf takes only constant messages, but a failed parse quotes its text.
// The inner test is for sessions that evaluate both sides of AND.
func (s *scope) failIf(bad string, message ...string) string {
	body := fmt.Sprintf("ifNull($a, 0) AND toUInt8(if(ifNull($a, 0), concat(%s, ifNull($b, ''), %s), '0'))", literal(messageStart), literal(messageEnd))
	return s.bind("("+body+")", bad, apply("concat", message...))
}

var explanation = regexp.MustCompile(`(?s)^[^']*Cannot parse string '` + messageStart + `(.*?)` + regexp.QuoteMeta(messageEnd))

// Whole are the settings under which an INSERT takes every row or fails. A session's own may let it stop early, and succeed.
const Whole = "limit = 0, offset = 0, timeout_overflow_mode = 'throw', timeout_overflow_mode_leaf = 'throw', read_overflow_mode = 'throw', " +
	"read_overflow_mode_leaf = 'throw', result_overflow_mode = 'throw', group_by_overflow_mode = 'throw', sort_overflow_mode = 'throw', " +
	"distinct_overflow_mode = 'throw', set_overflow_mode = 'throw', join_overflow_mode = 'throw', transfer_overflow_mode = 'throw', " +
	"partial_result_on_first_cancel = 0, skip_unavailable_shards = 0, additional_result_filter = ''"

// Explain returns Sluice's own message from the text of an exception, if one of its checks raised it.
func Explain(exception string) (message string, ok bool) {
	m := explanation.FindStringSubmatch(exception)
	if m == nil {
		return "", false
	}
	return strings.NewReplacer(`\'`, `'`, `\\`, `\`).Replace(m[1]), true
}
