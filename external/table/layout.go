package table

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"sluice/external/rows"
)

// nullPartition is Hive's name for the partition of NULL.
const nullPartition = "__HIVE_DEFAULT_PARTITION__"

// Escape writes a name or a value as Hive does in a path.
func Escape(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		if c < ' ' || c == 0x7F || strings.IndexByte(`"#%'*/:=?\{[]^`, c) >= 0 {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

var escaped = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// Unescape undoes Escape. A % that starts no escape stands for itself.
func Unescape(text string) string {
	return escaped.ReplaceAllStringFunc(text, func(escape string) string {
		c, _ := hex.DecodeString(escape[1:])
		return string(c)
	})
}

// Folder returns the path below the root, such as dt=v/region=v/, for the
// values of the first partition columns. It is also a partition's identity.
func (t *Table) Folder(values rows.Row) string {
	var out strings.Builder
	for i, value := range values {
		text := nullPartition
		if value != nil {
			text = Escape(string(value))
		}
		out.WriteString(Escape(strings.ToLower(t.Keys()[i].Name)) + "=" + text + "/")
	}
	return out.String()
}

// CheckKeys refuses partition values that would not come back from a path.
func (t *Table) CheckKeys(values rows.Row) error {
	for i, value := range values {
		switch name := t.Keys()[i].Name; {
		case value != nil && len(value) == 0:
			return fmt.Errorf("partition column %s holds an empty string, which would come back as NULL; write NULLIF(%s, '') if NULL will do", name, name)
		case string(value) == nullPartition:
			return fmt.Errorf("partition column %s holds the text %s, which would come back as NULL", name, value)
		}
	}
	return nil
}

// IsData reports whether a path below a root can be that of a data file.
func IsData(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		// As in Spark, the folder of a partition column whose name starts with _ counts.
		if segment == "" || segment[0] == '.' || segment[0] == '_' && !strings.Contains(segment, "=") {
			return false
		}
	}
	return true
}

// PartitionOf returns the values of the partition that holds a path below the root.
func (t *Table) PartitionOf(path string) (rows.Row, error) {
	values := make(rows.Row, t.Partitions)
	for i, column := range t.Keys() {
		segment, rest, isFolder := strings.Cut(path, "/")
		name, text, named := strings.Cut(segment, "=")
		if !isFolder || !named || !strings.EqualFold(Unescape(name), column.Name) {
			return nil, fmt.Errorf("it is not in a folder %s=...; move it, or start its name with _", strings.ToLower(column.Name))
		}
		if text != nullPartition {
			values[i] = append([]byte{}, Unescape(text)...)
		}
		var err error
		if values[i], err = column.Fit(nil, values[i], nil); err != nil {
			return nil, fmt.Errorf("partition column %s: %w", column.Name, err)
		}
		path = rest
	}
	return values, nil
}
