package clickhouse

import (
	"fmt"
	"regexp"
	"strings"
)

// A state is the layout of one row of an AggregateFunction column.
//
// A state has no length, and each function has a layout of its own. These are
// the common ones; they are also how tables store them, so they do not change.
type state func(d *decoder)

func (state) prefix(*decoder) {}

func (s state) skip(d *decoder, rows uint64) {
	for ; rows > 0 && d.err == nil; rows-- {
		s(d)
	}
}

// An argument is the type that a function aggregates.
type argument struct {
	name string
	// size is 0 for a String.
	size uint64
}

func parseAggregate(args []string, depth int) (column, error) {
	unsupported := fmt.Errorf("this aggregate state is %w; use HTTP, or INSERT ... SELECT", ErrUnsupported)
	if len(args) == 0 {
		return nil, unsupported
	}
	function, types := splitTerm(args[0]).name, args[1:]
	if base, ok := strings.CutSuffix(function, "If"); ok && len(types) > 0 && sizes[types[len(types)-1]] == 1 {
		function, types = base, types[:len(types)-1]
	}
	if function == "count" {
		return state(func(d *decoder) { d.varint() }), nil
	}
	var arguments []argument
	optional := false
	for _, text := range types {
		t := splitTerm(text)
		if t.name == "Nullable" && len(t.args) == 1 {
			text, t, optional = t.args[0], splitTerm(t.args[0]), true
		}
		c, _ := parseType(text, depth+1)
		size, _ := c.(fixed)
		if t.name != "String" && (size == 0 || !plainArgument.MatchString(t.name)) {
			return nil, unsupported
		}
		arguments = append(arguments, argument{t.name, uint64(size)})
	}
	s := stateOf(function, arguments)
	switch {
	case s == nil, optional && len(args) != 2:
		return nil, unsupported
	case optional:
		return state(func(d *decoder) {
			if d.fixed(1) != 0 {
				s(d)
			}
		}), nil
	}
	return s, nil
}

var plainArgument = regexp.MustCompile(`^(U?Int\d+|Float\d+|Decimal|Date|DateTime|DateTime64|UUID)$`)

func stateOf(function string, args []argument) state {
	if len(args) == 2 && (function == "argMin" || function == "argMax") {
		return func(d *decoder) {
			args[0].skipOptional(d)
			args[1].skipOptional(d)
		}
	}
	if len(args) != 1 {
		return nil
	}
	a := args[0]
	switch function {
	case "min", "max", "any", "anyLast":
		return a.skipOptional
	case "uniq":
		return func(d *decoder) {
			d.skip(1, 1)
			d.skip(d.varint(), 4)
		}
	case "groupArray", "groupUniqArray":
		return a.skipList
	case "uniqExact":
		if a.size == 0 {
			a.size = 16 // it keeps a hash of each string
		}
		return a.skipList
	}
	if a.size == 0 {
		return nil
	}
	return numericState(function, a)
}

func numericState(function string, a argument) state {
	sum := max(a.size, 8)
	if a.name == "Decimal" {
		sum = max(a.size, 16)
	}
	switch {
	case function == "sum":
		return func(d *decoder) { d.skip(1, sum) }
	case function == "avg" && (a.size <= 8 && !strings.HasPrefix(a.name, "Date") || a.name == "Decimal"):
		return func(d *decoder) {
			d.skip(1, sum)
			d.varint()
		}
	case function == "groupBitmap":
		return func(d *decoder) {
			if small := d.fixed(1) == 0; small {
				a.skipList(d)
			} else {
				d.skipStrings(1)
			}
		}
	case function == "quantile", function == "quantiles":
		return func(d *decoder) {
			samples := min(d.fixed(8), d.fixed(8))
			d.skipStrings(1) // its random generator
			d.skip(samples, a.size)
		}
	case function == "quantileTDigest", function == "quantilesTDigest":
		return func(d *decoder) { d.skip(d.varint(), 8) }
	}
	return nil
}

// skipOptional consumes a value that may not have been seen yet.
func (a argument) skipOptional(d *decoder) {
	if a.size == 0 {
		d.skip(uint64(max(0, int32(d.fixed(4)))), 1)
	} else if d.fixed(1) != 0 {
		d.skip(1, a.size)
	}
}

func (a argument) skipList(d *decoder) {
	if a.size == 0 {
		d.skipStrings(d.varint())
	} else {
		d.skip(d.varint(), a.size)
	}
}
