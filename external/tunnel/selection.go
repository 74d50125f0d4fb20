package tunnel

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"sluice/external/rows"
)

// A Selection is some of a session's columns, each with the way into the column that takes it.
type Selection struct {
	// MaxRowSize caps a row, in bytes. Fetched, if set, counts the bytes that come over the network.
	MaxRowSize int
	Fetched    *atomic.Int64

	session *Session
	outputs []output
	// names and types are those of the columns in the stream, in the table's order.
	names []string
	types []dataType
}

// An output is a column of the rows that are read.
type output struct {
	rows.Column
	// source is its place in the stream. A partition key has a constant, and no converter.
	source   int
	convert  converter
	constant []byte
}

// Select matches columns by name with the table's columns and partition keys. A nil one is not read, and is NULL.
func (s *Session) Select(columns []*rows.Column) (*Selection, error) {
	selection, used := &Selection{MaxRowSize: 64 << 20, session: s}, map[int]*dataType{}
	for _, c := range columns {
		if c == nil {
			selection.outputs = append(selection.outputs, output{})
			continue
		}
		out, err := s.output(*c, used)
		if err != nil {
			return nil, s.explain(fmt.Errorf("column %s: %w", c.Name, err))
		}
		selection.outputs = append(selection.outputs, out)
	}
	places := map[int]int{}
	for i, c := range s.schema.Columns {
		if t := used[i]; t != nil {
			places[i] = len(selection.names)
			selection.names, selection.types = append(selection.names, c.Name), append(selection.types, *t)
		}
	}
	for i := range selection.outputs {
		selection.outputs[i].source = places[selection.outputs[i].source]
	}
	return selection, nil
}

// output finds a column's source in the schema, and notes its type in used.
func (s *Session) output(c rows.Column, used map[int]*dataType) (out output, err error) {
	out.Column = c
	if value, isKey := s.partition.Value(c.Name); isKey && c.Type.Kind != rows.Other {
		out.constant, err = c.Fit(nil, []byte(value), nil)
		return out, err
	}
	name, part, _ := strings.Cut(c.Name, ".")
	out.source = slices.IndexFunc(s.schema.Columns, func(each column) bool { return strings.EqualFold(each.Name, name) })
	if out.source < 0 {
		return out, fmt.Errorf("MaxCompute has no such column; it has %.1000s", s.schema.names())
	}
	declared := s.schema.Columns[out.source].Type
	from, err := parseType(declared)
	if err != nil {
		return out, err
	}
	used[out.source] = &from
	switch half := slices.Index([]string{"key", "value"}, part); {
	case part == "":
		out.convert, err = newConverter(&from, c.Type)
	case from.kind == kindMap && half >= 0:
		out.convert, err = newHalf(&from, half, c.Type)
	default:
		return out, fmt.Errorf("%s is %.200s in MaxCompute, and only a map can be read as Nested(key, value)", name, declared)
	}
	if err != nil {
		return out, fmt.Errorf("it is %.200s in MaxCompute, which cannot be read as %s", declared, c.Type)
	}
	return out, nil
}

func (s schema) names() string {
	var names []string
	for _, c := range slices.Concat(s.Columns, s.PartitionKeys) {
		names = append(names, c.Name)
	}
	return strings.Join(names, ", ")
}
