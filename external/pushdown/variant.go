package pushdown

import (
	"fmt"
	"strings"
)

// parseVariant casts text to a type that has a NULL of its own. A Variant gives text to the first member
// that can parse it, so 007 would become 7, the word NULL a NULL, and 2031-02-31 a day in March.
func parseVariant(text, name string) string {
	value := cast(text, name)
	if !strings.HasPrefix(name, "Variant(") {
		return value
	}
	respelt := fmt.Sprintf("ifNull(toString(%s) != %s, 0)", value, text)
	if hasMember(name, "String") {
		return apply("if", respelt, cast(cast(text, "Variant(String)"), name), value)
	}
	return unless(fmt.Sprintf("%s AND toString(variantType(%s)) IN ('Date', 'Date32')", respelt, value), value, name)
}

// hasMember reports whether a type is one of a Variant's own, and not just a part of one.
func hasMember(variant, member string) bool {
	depth := 0
	for word := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(variant, "Variant("), ")"), ",") {
		if depth == 0 && strings.TrimSpace(word) == member {
			return true
		}
		depth += strings.Count(word, "(") - strings.Count(word, ")")
	}
	return false
}
