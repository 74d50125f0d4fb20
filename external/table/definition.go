package table

import (
	"strings"

	"sluice/sqltext"
)

// quote writes a string that both dialects read back, and that people can read.
var quote = sqltext.ClickHouse.Quote

// Definition returns a CREATE TABLE that makes the table again.
func (t *Table) Definition(d sqltext.Dialect) string {
	lines := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		lines[i] = "  " + d.QuoteName(c.Name) + " "
		if t.Declared != nil {
			lines[i] += t.Declared[i]
		} else if lines[i] += c.Type.String(); c.NotNull {
			lines[i] += " NOT NULL"
		}
		if comment := t.Comments[c.Name]; comment != "" {
			lines[i] += " COMMENT " + quote(comment)
		}
	}
	name := d.QuoteName(t.Name)
	if d == sqltext.ClickHouse {
		name = d.QuoteName(t.Database) + "." + name
	}
	text := "CREATE TABLE " + name + " (\n" + strings.Join(lines, ",\n") + "\n) " + t.EngineClause()
	if t.Comment != "" {
		text += " COMMENT " + quote(t.Comment)
	}
	return text
}

// EngineClause returns the part of the definition that says where the data is.
func (t *Table) EngineClause() string {
	if t.MaxCompute != nil && t.Properties == nil {
		return t.MaxCompute.EngineClause()
	}
	return "ENGINE='" + t.Engine() + "' TABLE_PROPERTIES=" + quote(t.Properties.JSON())
}
