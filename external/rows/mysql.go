package rows

import (
	"regexp"
	"strings"
)

// spatial matches the types whose values are bytes in MySQL's own layout, and no text.
var spatial = regexp.MustCompile(`^(?:(?:multi)?(?:point|linestring|polygon)|geometry|geom(?:etry)?collection)\b`)

// mysqlBytes are the sizes of MySQL's TEXT and BLOB types, by prefix. The long ones outgrow any packet.
var mysqlBytes = map[string]int{"tiny": 1<<8 - 1, "": 1<<16 - 1, "medium": 1<<24 - 1}

// MySQLType returns the type of a MySQL column, given as SHOW COLUMNS prints it.
func MySQLType(columnType string) Type {
	t, name := parseSQL(columnType)
	switch t.Kind {
	case Text:
		if name == "json" {
			return Type{Kind: Other, Name: columnType}
		}
		if prefix, ok := strings.CutSuffix(name, "text"); ok {
			t.Bytes = mysqlBytes[prefix]
		}
	case Binary:
		if prefix, ok := strings.CutSuffix(name, "blob"); ok {
			t.Length = mysqlBytes[prefix]
		}
	case Float, Date, DateTime:
		t.Range = MySQLRange
	case Timestamp:
		t.Range = MySQLTimestamp
	case Other:
		if spatial.MatchString(columnType) {
			return Type{Kind: Binary}
		}
		return lenient(t)
	}
	return t
}

// maxInline is the longest string kept inside a MySQL row, whose columns share 64 KB.
const maxInline = 64

// MySQL returns a column type that holds every value but nan and inf. A Timestamp becomes
// a DATETIME, to be filled by AppendLocal, because MySQL's TIMESTAMP ends in 2038.
func (t Type) MySQL() string {
	switch t.Kind {
	case Text:
		if t.Length == 0 || t.Length > maxInline {
			return "longtext"
		}
	case Binary:
		if t.Length == 0 || t.Length > maxInline {
			return "longblob"
		}
	case DateTime, Timestamp:
		if t.Scale > 6 { // MySQL would round it
			return sized("varchar", secondsLength+1+t.Scale)
		}
		return sized("datetime", t.Scale)
	}
	return t.String()
}
