package rewrite

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"sluice/external/rows"
	"sluice/sqltext"
)

// maxTypeDepth caps the brackets of a type. MaxCompute's own types nest 20 deep at most.
const maxTypeDepth = 64

// clickHouseColumns gives the table columns that keep their ClickHouse types, as the vendor's engine would.
func (d *definition) clickHouseColumns() error {
	for _, c := range d.columns {
		if err := d.clickHouseColumn(c); err != nil {
			return Refusef(Invalid, "column %s: %.1000s", c.name, err)
		}
	}
	return nil
}

func (d *definition) clickHouseColumn(c declaredColumn) error {
	t := tokenize(c.declared, sqltext.Mode{})
	whole, wrap := span{0, len(t.list)}, "%s"
	if t.match(whole.to-2, "NOT", "NULL") {
		whole.to -= 2
	} else if t.at(whole.to - 1).Is("NULL") {
		whole.to, wrap = whole.to-1, "Nullable(%s)"
	}
	if !t.isFamily(whole, "Nested") {
		declared, err := t.clickHouseType(whole, 0)
		return cmp.Or(err, d.addDeclared(c.name, fmt.Sprintf(wrap, declared)))
	}
	// ClickHouse keeps a Nested column as an array for each of its fields.
	for _, field := range t.arguments(0) {
		declared, err := t.clickHouseType(span{field.from + 1, field.to}, 1)
		if err = cmp.Or(err, d.addDeclared(c.name+"."+t.value(field.from), "Array("+declared+")")); err != nil {
			return err
		}
	}
	return nil
}

func (d *definition) addDeclared(name, declared string) error {
	kind, nullable := rows.ClickHouseType(declared)
	switch t := d.Table; {
	case t.Has(name):
		return fmt.Errorf("%s is declared twice", name)
	case len(t.Columns) == maxColumns:
		return fmt.Errorf("an external table has at most %d columns", maxColumns)
	case nullable && kind.Kind == rows.Other:
		return errors.New("an Array, Map or Tuple cannot be Nullable; Nullable(String) takes it as JSON")
	default:
		t.Columns, t.Declared = append(t.Columns, rows.Column{Name: name, Type: kind, NotNull: !nullable}), append(t.Declared, declared)
		return nil
	}
}

// isFamily reports whether a span is one of the names, with its arguments.
func (t *tokens) isFamily(s span, names ...string) bool {
	for _, name := range names {
		if s.size() > 3 && t.at(s.from).Text == name && t.at(s.from+1).Is("(") && t.after(s.from+1) == s.to {
			return true
		}
	}
	return false
}

// clickHouseType checks a type and spells it afresh, since it will be part of Sluice's own statements.
func (t *tokens) clickHouseType(s span, depth int) (string, error) {
	if s.size() < 1 || depth > maxTypeDepth {
		return "", errors.New("a type is missing, or is nested too deeply")
	}
	if !t.isFamily(s, "Nullable", "LowCardinality", "Array", "Map", "Tuple") {
		return t.scalarType(s)
	}
	family := t.at(s.from).Text
	var parts []string
	for _, part := range t.arguments(s.from) {
		name := ""
		if family == "Tuple" && t.at(part.from).IsName() && t.at(part.from+1).IsName() {
			name, part.from = sqltext.ClickHouse.QuoteName(t.value(part.from))+" ", part.from+1
		}
		text, err := t.clickHouseType(part, depth+1)
		if err != nil {
			return "", err
		}
		parts = append(parts, name+text)
	}
	return family + "(" + strings.Join(parts, ", ") + ")", nil
}

func (t *tokens) scalarType(s span) (string, error) {
	var spelt strings.Builder
	for i := s.from; i < s.to; i++ {
		if t.at(i-1).Is(",") && i > s.from || t.at(i).IsName() && i > s.from {
			spelt.WriteByte(' ')
		}
		spelt.WriteString(t.at(i).Text)
	}
	text := spelt.String()
	parsed, _, err := rows.ParseType(text)
	switch own, _ := rows.ClickHouseType(text); {
	case own.Kind == rows.Other && err != nil:
		return "", fmt.Errorf("the type %s is not one that Sluice reads from MaxCompute; declare a number, a String or a time, and cast that", t.source(s))
	case own.Kind == rows.Other, text == "DateTime64": // a name of SQL's, such as BIGINT, or one without its size
		return parsed.ClickHouse(), err
	case own.Scale > 0 && strings.HasPrefix(text, "DateTime("):
		return "DateTime64" + strings.TrimPrefix(text, "DateTime"), err
	}
	return text, err
}
