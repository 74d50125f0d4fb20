package rows

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The largest decimal that both backends hold, and the finest time.
const (
	maxPrecision    = 65
	maxDecimalScale = 30
	maxTimeScale    = 9
)

// sqlTypes are the names of MySQL, Hive and AnalyticDB, in lower case, with their default sizes.
var sqlTypes = map[string]Type{
	"bool": {Kind: Bool}, "boolean": {Kind: Bool},
	"tinyint": {Kind: Int, Bits: 8}, "smallint": {Kind: Int, Bits: 16}, "mediumint": {Kind: Int, Bits: 24},
	"int": {Kind: Int, Bits: 32}, "integer": {Kind: Int, Bits: 32}, "bigint": {Kind: Int, Bits: 64}, "long": {Kind: Int, Bits: 64},
	"float": {Kind: Float, Bits: 32}, "double": {Kind: Float, Bits: 64}, "double precision": {Kind: Float, Bits: 64}, "real": {Kind: Float, Bits: 64},
	"decimal": {Kind: Decimal, Length: 10}, "numeric": {Kind: Decimal, Length: 10}, "dec": {Kind: Decimal, Length: 10},
	"varchar": {Kind: Text}, "char": {Kind: Text}, "character": {Kind: Text}, "character varying": {Kind: Text}, "nvarchar": {Kind: Text},
	"string": {Kind: Text}, "json": {Kind: Text},
	"text": {Kind: Text}, "tinytext": {Kind: Text}, "mediumtext": {Kind: Text}, "longtext": {Kind: Text},
	"varbinary": {Kind: Binary}, "binary": {Kind: Binary},
	"blob": {Kind: Binary}, "tinyblob": {Kind: Binary}, "mediumblob": {Kind: Binary}, "longblob": {Kind: Binary},
	"date": {Kind: Date}, "datetime": {Kind: DateTime}, "timestamp_ntz": {Kind: DateTime},
	"timestamp": {Kind: Timestamp}, "timestamptz": {Kind: Timestamp},
}

var (
	nullability = regexp.MustCompile(`(?i)\s+(not\s+)?null$`)
	sqlType     = regexp.MustCompile(`^(\w+(?: precision| varying)?) ?(?:\( ?(\d{1,10}) ?(?:, ?(\d{1,10}) ?)?\))? ?(unsigned|signed)?( ?zerofill)?$`)
)

// ParseType reads the type of an external table's column, in the spelling of MySQL,
// Hive or ClickHouse, with NULL or NOT NULL after it or not.
func ParseType(declared string) (t Type, notNull bool, err error) {
	name := strings.Join(strings.Fields(declared), " ")
	if m := nullability.FindStringSubmatch(name); m != nil {
		name, notNull = strings.TrimSuffix(name, m[0]), m[1] != ""
	}
	t, _ = ClickHouseType(name)
	if t.Kind == Other {
		t, _ = parseSQL(t.Name)
	}
	t.Range = Common
	switch {
	case t.Kind == Other:
		err = fmt.Errorf("the type %s is not supported in an external table; use a boolean, integer, float, decimal, varchar, varbinary, date, datetime or timestamp", name)
	case t.Kind == Decimal && (t.Length < 1 || t.Length > maxPrecision || t.Scale > min(t.Length, maxDecimalScale)):
		err = fmt.Errorf("the type %s is not supported: a decimal has 1 to %d digits, at most %d of them after the point", name, maxPrecision, maxDecimalScale)
	case t.Kind != Decimal && t.Scale > maxTimeScale:
		err = fmt.Errorf("the type %s is not supported: a time has at most %d digits after the point", name, maxTimeScale)
	}
	return t, notNull, err
}

// parseSQL reads a type of MySQL or Hive, and also returns its bare name.
func parseSQL(name string) (Type, string) {
	other := Type{Kind: Other, Name: name}
	m := sqlType.FindStringSubmatch(strings.ToLower(name))
	if m == nil {
		return other, ""
	}
	t, known := sqlTypes[m[1]]
	size, _ := strconv.Atoi(m[2])
	hasSize, hasScale := m[2] != "", m[3] != ""
	numeric := t.Kind == Int || t.Kind == Float || t.Kind == Decimal
	if !known || hasScale && t.Kind != Decimal || m[4]+m[5] != "" && !numeric {
		return other, ""
	}
	t.Unsigned = m[4] == "unsigned" || m[5] != ""
	if !hasSize {
		return t, m[1]
	}
	switch t.Kind {
	case Int: // a display width
	case Float:
		if size > 24 {
			t.Bits = 64
		}
	case Decimal:
		t.Length = size
		t.Scale, _ = strconv.Atoi(m[3])
	case Text, Binary:
		if size == 0 {
			return other, ""
		}
		t.Length = size
	case DateTime, Timestamp:
		t.Scale = size
	default:
		return other, ""
	}
	return t, m[1]
}
