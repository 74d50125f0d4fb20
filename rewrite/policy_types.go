package rewrite

import (
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/sqltext"
)

// A columnClass is a family of types whose values compare without a conversion that could fail.
type columnClass uint8

const (
	untyped columnClass = iota
	integerColumn
	decimalColumn
	floatColumn
	textColumn
	dateColumn
	timeColumn
	uuidColumn
)

func (c columnClass) numeric() bool {
	return c == integerColumn || c == decimalColumn || c == floatColumn
}
func (c columnClass) temporal() bool { return c == dateColumn || c == timeColumn }

// takes reports whether a constant of the class can be compared with such a column.
func (c columnClass) takes(l literalClass, d sqltext.Dialect) bool {
	switch l {
	case smallInteger, wholeNumber, decimalNumber:
		return c.numeric()
	case digitString:
		return c == textColumn || c.numeric() && d != sqltext.ClickHouse
	case dateString:
		return c == textColumn || c.temporal()
	case timeString:
		return c == textColumn || c == timeColumn || c == dateColumn && d != sqltext.ClickHouse
	case uuidString:
		return c == textColumn || c == uuidColumn
	case plainString, escapedString:
		return c == textColumn
	}
	return false
}

var (
	mysqlClasses = map[string]columnClass{"tinyint": integerColumn, "smallint": integerColumn, "mediumint": integerColumn, "int": integerColumn,
		"bigint": integerColumn, "decimal": decimalColumn, "float": floatColumn, "double": floatColumn, "char": textColumn, "varchar": textColumn,
		"binary": textColumn, "varbinary": textColumn, "tinytext": textColumn, "text": textColumn, "mediumtext": textColumn, "longtext": textColumn,
		"enum": textColumn, "date": dateColumn, "datetime": timeColumn, "timestamp": timeColumn, "uuid": uuidColumn}
	// ClickHouse's decimals are left out, since comparing them can overflow.
	clickHouseClasses = map[string]columnClass{"Int8": integerColumn, "Int16": integerColumn, "Int32": integerColumn, "Int64": integerColumn,
		"UInt8": integerColumn, "UInt16": integerColumn, "UInt32": integerColumn, "UInt64": integerColumn, "Bool": integerColumn,
		"Float32": floatColumn, "Float64": floatColumn, "String": textColumn, "FixedString": textColumn, "Enum8": textColumn, "Enum16": textColumn,
		"Date": dateColumn, "Date32": dateColumn, "DateTime": timeColumn, "DateTime64": timeColumn, "UUID": uuidColumn}
	typeName = regexp.MustCompile(`^(?:LowCardinality\(|Nullable\()*(\w*)`)
)

func baseType(text string) string { return typeName.FindStringSubmatch(text)[1] }

func classOfType(d sqltext.Dialect, text string) columnClass {
	if d == sqltext.ClickHouse {
		return clickHouseClasses[baseType(text)]
	}
	return mysqlClasses[strings.ToLower(baseType(text))]
}

// A literalClass is all that a plan may know of a constant, so that it holds for any other of the class.
type literalClass byte

const (
	notLiteral   literalClass = iota
	smallInteger              // of up to three digits
	wholeNumber               // of up to 18
	decimalNumber
	oddNumber
	digitString
	dateString
	timeString // a date with a time
	uuidString
	plainString
	escapedString // has a backslash, which could be half of a pattern's escape
	oddString
	commentGap
	integerItems // of an integerList
	constantRows // of a rowList
)

func classOf(token sqltext.Token) literalClass {
	switch text := token.Text; {
	case token.Kind == sqltext.Number:
		whole, fraction, pointed := strings.Cut(text, ".")
		switch {
		case len(text) > 18 && !pointed, len(text) > 30, !allDigits(whole), !allDigits(fraction):
			return oddNumber
		case pointed:
			return decimalNumber
		case len(text) > 3:
			return wholeNumber
		}
		return smallInteger
	case token.Kind != sqltext.String:
		return notLiteral
	case text[0] != '\'' && text[0] != '"':
		return oddString
	default:
		return classOfString(text[1 : len(text)-1])
	}
}

func allDigits(text string) bool {
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return false
		}
	}
	return true
}

func classOfString(text string) literalClass {
	parses := func(layout string) bool {
		t, err := time.Parse(layout, text)
		return err == nil && t.Year() >= 1000
	}
	switch dated := len(text) >= len(time.DateOnly) && text[4] == '-' && text[7] == '-'; {
	case text != "" && len(text) <= 18 && allDigits(text):
		return digitString
	case dated && len(text) == len(time.DateOnly) && parses(time.DateOnly):
		return dateString
	case dated && len(text) >= len(time.DateTime) && len(text) <= len(time.DateTime)+7 && !strings.Contains(text, ",") && parses(time.DateTime):
		return timeString
	case len(text) == 36 && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-' && strings.Count(text, "-") == 4 && strings.Trim(text, "0123456789abcdefABCDEF-") == "":
		return uuidString
	case !utf8.ValidString(text):
		return oddString
	case strings.Contains(text, `\`):
		return escapedString
	}
	return plainString
}

// A Mark is the type of the column that a ? is compared with. The zero Mark is compared with none.
type Mark struct{ class columnClass }

// Takes reports whether an argument of a type of MySQL's protocol can be compared without a warning.
// text is its value if the type is a string's, and nil if that is not known.
func (m Mark) Takes(fieldType byte, text []byte) bool {
	switch fieldType {
	case gomysql.MYSQL_TYPE_TINY, gomysql.MYSQL_TYPE_SHORT, gomysql.MYSQL_TYPE_INT24, gomysql.MYSQL_TYPE_LONG, gomysql.MYSQL_TYPE_LONGLONG,
		gomysql.MYSQL_TYPE_FLOAT, gomysql.MYSQL_TYPE_DOUBLE, gomysql.MYSQL_TYPE_DECIMAL, gomysql.MYSQL_TYPE_NEWDECIMAL:
		return m.class == untyped || m.class.numeric()
	case gomysql.MYSQL_TYPE_DATE, gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_TIMESTAMP:
		return m.class == untyped || m.class.temporal()
	}
	return m.class == untyped || text != nil && m.class.takes(classOfString(string(text)), sqltext.MySQL)
}
