package pushdown

import (
	"fmt"
	"regexp"
	"strings"
)

// ClickHouse itself parses the types that Sluice does not know. As it does, it lets integers wrap, cuts
// decimals and makes dates fit. So such text is also read in a type with room to spare, and the two must agree.

var (
	composite       = regexp.MustCompile(`^(Array|Map|Tuple)\(`)
	wideInt         = regexp.MustCompile(`^U?Int(128|256)$`)
	dynamic         = regexp.MustCompile(`\b(JSON|Dynamic|Variant|Geometry)\b`)
	ownMembers      = regexp.MustCompile(`\b(JSON|Variant) ?\(`)
	enumMember      = regexp.MustCompile(`'(?:[^'\\]|\\.)*' = -?\d+`)
	innerDateTime64 = regexp.MustCompile(`\bDateTime64 ?\( ?(\d)[^)]*\)`)
	innerDateTime   = regexp.MustCompile(`\bDateTime( ?\([^)]*\))? ?([,)])`)
)

// roomier gives the type that stands in for each that is inside another.
var roomier = []struct {
	inner *regexp.Regexp
	wide  string
}{
	{regexp.MustCompile(`\bU?Int(?:8|16|32|64|128)( ?[,)])`), "Int256$1"},
	{regexp.MustCompile(`\bDecimal ?\( ?(?:[12]?\d|3[0-8]), ?\d+ ?\)`), "Decimal(76, 38)"},
	{regexp.MustCompile(`\bDate(?:32)?( ?[,)])`), "String$1"},
	{regexp.MustCompile(`\bDateTime\('UTC'\)`), "DateTime64(0, 'UTC')"},
}

// IsDynamic reports whether a type has values that choose their own.
func IsDynamic(name string) bool { return dynamic.MatchString(name) }

// parseOther casts text to a type that is not Nullable, where what does not parse would become NULL.
func parseOther(text, name string) string {
	plain := inUTC(name)
	text = fmt.Sprintf("ifNull(%s, toString(defaultValueOfTypeName(%s)))", text, literal(plain))
	value := fromOwnText(text, plain)
	var changed []string
	if wideInt.MatchString(name) {
		changed = append(changed, fmt.Sprintf(`toString(%s) != replaceRegexpOne(%s, '^(?:[-+]0*(0)$|(?:\\+|(-))?0*([0-9]))', '\\1\\2\\3')`, value, text))
	} else if wide := widened(plain); wide != plain {
		changed = append(changed, fmt.Sprintf("toString(%s) != toString(%s)", cast(value, wide), fromOwnText(text, wide)))
	}
	if composite.MatchString(name) && strings.Contains(name, "Dynamic") { // there a NULL after a number becomes 0, under any settings
		changed = append(changed, fmt.Sprintf("countSubstrings(toString(%s), 'NULL') < countSubstrings(%s, 'NULL')", value, text))
	}
	if changed != nil {
		value = unless(anyOf(changed), value, name)
	}
	return apply("_CAST", value, literal(name))
}

// unless gives a value of the named type, and fails if it has changed on its way there.
func unless(changed, value, name string) string {
	return apply("if", apply("throwIf", changed, literal("Sluice: a value does not fit "+name)), value, value)
}

func fromOwnText(text, name string) string {
	if strings.HasPrefix(name, "Map(") { // only inside another type can it be read from text
		return apply("tupleElement", cast(apply("concat", "'('", text, "')'"), "Tuple("+name+")"), "1")
	}
	return cast(text, name)
}

func widened(name string) string {
	if composite.MatchString(name) && !ownMembers.MatchString(name) {
		for _, r := range roomier {
			name = replaceTypes(name, r.inner, r.wide)
		}
	}
	return name
}

// inUTC puts the instants inside a type in UTC, so that its text means the same in every session.
func inUTC(name string) string {
	if !composite.MatchString(name) {
		return name
	}
	return replaceTypes(replaceTypes(name, innerDateTime64, "DateTime64($1, 'UTC')"), innerDateTime, "DateTime('UTC')$2")
}

// replaceTypes replaces the matches in a type, but for those in the names of an Enum's members.
func replaceTypes(name string, inner *regexp.Regexp, with string) string {
	members := enumMember.FindAllString(name, -1)
	var out strings.Builder
	for i, part := range enumMember.Split(name, -1) {
		if out.WriteString(inner.ReplaceAllString(part, with)); i < len(members) {
			out.WriteString(members[i])
		}
	}
	return out.String()
}
