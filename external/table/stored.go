package table

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"

	"sluice/external/rows"
)

// Encode returns the form in which the catalog holds a table.
func (t *Table) Encode() (string, error) {
	stored := *t
	stored.Columns = slices.Clone(t.Columns)
	for i := range t.Declared {
		stored.Columns[i].Type = rows.Type{Kind: rows.Text}
	}
	text, err := json.Marshal(stored)
	return string(text), err
}

// Suffix returns how the names of the objects end that Sluice writes for a table with these columns and this format.
// An object with such a name needs fewer checks before it is read.
func (t *Table) Suffix() string {
	return fmt.Sprintf("-%08x%s", crc32.ChecksumIEEE(fmt.Append(nil, t.Stored(), t.Format)), t.Format.Extension())
}

// Decode undoes Encode.
func Decode(text string) (*Table, error) {
	t := &Table{Encoded: text}
	err := json.Unmarshal([]byte(text), t)
	for i := range min(len(t.Declared), len(t.Columns)) {
		t.Columns[i].Type, _ = rows.ClickHouseType(t.Declared[i])
	}
	return t, err
}
