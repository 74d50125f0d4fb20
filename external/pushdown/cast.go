package pushdown

import (
	"fmt"

	"sluice/external/rows"
)

// typed casts text, or a value of the working type, to a column's type.
func typed(value string, c rows.Column) string {
	name := c.Type.ClickHouse()
	switch c.Type.Kind {
	case rows.Other:
		if c.Type.HoldsNull() {
			return parseVariant(value, name)
		} else if c.NotNull {
			return parseOther(value, name)
		}
		return apply("if", apply("isNull", value), "NULL", parseOther(value, name))
	case rows.Timestamp: // CAST would keep the working type's zone
		value = apply("reinterpret", cast(value, nullable(workingType(c.Type))), literal(name))
	}
	if c.NotNull {
		value = apply("assumeNotNull", value)
	}
	return cast(value, c.ClickHouse())
}

// FromCanonical returns SQL that turns a Nullable(String), which holds values as Fit returns them, into a column's type.
func FromCanonical(c rows.Column, expression string) string {
	switch t := c.Type; t.Kind {
	case rows.Bool:
		expression = apply("equals", expression, "'1'")
	case rows.DateTime, rows.Timestamp:
		expression = readTime(expression, t.Scale, utc)
	case rows.Text, rows.Binary, rows.Other:
	default:
		expression = cast(expression, nullable(t.ClickHouse()))
	}
	return typed(expression, c)
}

// canonical returns SQL for the canonical spelling of a value.
func canonical(value string, t rows.Type) string {
	switch t.Kind {
	case rows.Bool:
		value = apply("toUInt8", value)
	case rows.Decimal:
		return fmt.Sprintf("toDecimalString(%s, %d)", value, t.Scale)
	case rows.Binary:
		if t.Length > 0 {
			return apply("concat", value, "''") // toString would drop the zero bytes that end a FixedString
		}
	case rows.Other:
		if t.HoldsNull() { // toString would make that an empty string
			return apply("if", apply("isNull", value), "NULL", apply("toString", value))
		} else if name := inUTC(t.Name); name != t.Name {
			value = apply("_CAST", value, literal(name))
		}
	case rows.DateTime, rows.Timestamp:
		return apply("toString", value, utc)
	}
	return apply("toString", value)
}
