package credentials

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	maxPath = 256 << 10
	// maxExpansion bounds the bytes of all the names that one glob's lists spell.
	maxExpansion = 16 << 20
)

var (
	// Stores that run on a file system resolve these, which would lead out of a granted prefix.
	dotSegment  = regexp.MustCompile(`(?i)(^|/|%2f|::\s*)(\.|%2e){1,2}($|/|%2f|\s*::)`)
	numberRange = regexp.MustCompile(`^\d+\.\.\d+$`)

	errDotSegment = errors.New("it has . or .. as a part of its path")
)

// expand returns the names that a path's {a,b} lists spell, with * for
// each part that is known only later. A grant must cover every one of them.
func expand(path string) ([]string, error) {
	if len(path) > maxPath {
		return nil, fmt.Errorf("it is longer than %d bytes", maxPath)
	}
	names, spent := []string{""}, 0
	for path != "" {
		literal, rest, isList := strings.Cut(path, "{")
		list, rest, closed := strings.Cut(rest, "}")
		if strings.Contains(literal, "}") || isList && (!closed || strings.Contains(list, "{")) {
			return nil, errors.New("its braces do not pair up")
		}
		choices := strings.Split(list, ",")
		switch {
		case numberRange.MatchString(list):
			choices = []string{"*"}
		case isList && len(choices) == 1: // a macro, plain text or a list of one, by where it is used
			choices = append(choices, "*")
		}
		var longer []string
		for _, name := range names {
			for _, choice := range choices {
				if spent += 16 + len(name) + len(literal) + len(choice); spent > maxExpansion {
					return nil, errors.New("its lists spell too many names; use * or {1..9}")
				}
				longer = append(longer, name+literal+choice)
			}
		}
		names, path = longer, rest
	}
	if slices.ContainsFunc(names, dotSegment.MatchString) {
		return nil, errDotSegment
	}
	return names, nil
}

// covers reports whether all that an expanded name can match lies at or under
// prefix. A prefix holds no wildcard, so any in the name must come after it.
func covers(prefix, name string) bool {
	rest, ok := strings.CutPrefix(name, strings.TrimSuffix(prefix, "/"))
	return ok && (rest == "" || rest[0] == '/')
}
