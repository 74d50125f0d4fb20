// Package result turns ClickHouse's columns into MySQL's, and its blocks into rows.
package result

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/clickhouse"
	"sluice/protocol/mysql"
)

// A mysqlType is what a family of ClickHouse's types is to a MySQL client.
type mysqlType struct {
	code byte
	// name is as SHOW COLUMNS has it, but for a precision that ClickHouse's type states.
	name string
	// size is the most digits or characters of a value.
	size uint32
}

var types = map[string]mysqlType{
	"Bool":  {gomysql.MYSQL_TYPE_TINY, "tinyint(1)", 1},
	"Int8":  {gomysql.MYSQL_TYPE_TINY, "tinyint", 3},
	"Int16": {gomysql.MYSQL_TYPE_SHORT, "smallint", 5},
	"Int32": {gomysql.MYSQL_TYPE_LONG, "int", 10},
	"Int64": {gomysql.MYSQL_TYPE_LONGLONG, "bigint", 19},

	"UInt8":  {gomysql.MYSQL_TYPE_TINY, "tinyint unsigned", 3},
	"UInt16": {gomysql.MYSQL_TYPE_SHORT, "smallint unsigned", 5},
	"UInt32": {gomysql.MYSQL_TYPE_LONG, "int unsigned", 10},
	"UInt64": {gomysql.MYSQL_TYPE_LONGLONG, "bigint unsigned", 20},

	"Interval": {gomysql.MYSQL_TYPE_LONGLONG, "bigint", 19},
	"Int128":   {gomysql.MYSQL_TYPE_NEWDECIMAL, "decimal(39,0)", 39},
	"UInt128":  {gomysql.MYSQL_TYPE_NEWDECIMAL, "decimal(39,0)", 39},
	"Int256":   {gomysql.MYSQL_TYPE_NEWDECIMAL, "decimal(77,0)", 77},
	"UInt256":  {gomysql.MYSQL_TYPE_NEWDECIMAL, "decimal(78,0)", 78},
	"Decimal":  {gomysql.MYSQL_TYPE_NEWDECIMAL, "decimal", 0},
	"BFloat16": {gomysql.MYSQL_TYPE_FLOAT, "float", 12},
	"Float32":  {gomysql.MYSQL_TYPE_FLOAT, "float", 12},
	"Float64":  {gomysql.MYSQL_TYPE_DOUBLE, "double", 22},

	"Date":       {gomysql.MYSQL_TYPE_DATE, "date", 10},
	"Date32":     {gomysql.MYSQL_TYPE_DATE, "date", 10},
	"DateTime":   {gomysql.MYSQL_TYPE_DATETIME, "datetime", 19},
	"DateTime64": {gomysql.MYSQL_TYPE_DATETIME, "datetime", 19},
	"Time":       {gomysql.MYSQL_TYPE_TIME, "time", 10},
	"Time64":     {gomysql.MYSQL_TYPE_TIME, "time", 10},

	"Nothing":     {gomysql.MYSQL_TYPE_NULL, "binary(0)", 0},
	"FixedString": {gomysql.MYSQL_TYPE_VAR_STRING, "varchar", 0},
	"UUID":        {gomysql.MYSQL_TYPE_STRING, "char(36)", 36},
	"IPv4":        {gomysql.MYSQL_TYPE_VAR_STRING, "varchar(15)", 15},
	"IPv6":        {gomysql.MYSQL_TYPE_VAR_STRING, "varchar(45)", 45},
}

// text is the type of all the rest. In a result it is a long VARCHAR, since some drivers give a TEXT as bytes.
var text = mysqlType{gomysql.MYSQL_TYPE_VAR_STRING, "text", 65535}

// maxFraction is the most digits of a second that MySQL's types hold. A finer type comes as text, so that none is lost.
const maxFraction = 6

func describe(t *clickhouse.ValueType) mysql.Column {
	const floating = 31
	m, known := types[t.Family]
	temporal := m.code == gomysql.MYSQL_TYPE_DATETIME || m.code == gomysql.MYSQL_TYPE_TIME
	if !known || temporal && t.Scale > maxFraction {
		m = text
	}
	c := mysql.Column{Type: m.code, Length: m.size, Collation: mysql.BinaryCollation, Flags: gomysql.BINARY_FLAG}
	switch {
	case m.code == gomysql.MYSQL_TYPE_VAR_STRING, m.code == gomysql.MYSQL_TYPE_STRING:
		if c.Collation, c.Flags = 0, 0; t.Family == "FixedString" {
			c.Length = uint32(t.Size)
		}
	case m.code == gomysql.MYSQL_TYPE_FLOAT, m.code == gomysql.MYSQL_TYPE_DOUBLE:
		c.Decimals = floating
	case m.code == gomysql.MYSQL_TYPE_NEWDECIMAL: // with room for a sign and a point
		c.Decimals, c.Length = byte(t.Scale), m.size+uint32(t.Precision+1+min(t.Scale, 1))
	case temporal && t.Scale > 0:
		c.Decimals, c.Length = byte(t.Scale), m.size+uint32(1+t.Scale)
	case strings.HasSuffix(m.name, "unsigned"):
		c.Flags |= gomysql.UNSIGNED_FLAG
	case strings.HasSuffix(m.name, "int"):
		c.Length++
	}
	if !t.MayBeNull() {
		c.Flags |= gomysql.NOT_NULL_FLAG
	}
	return c
}

// TypeSQL returns a WITH list for a query of system.columns. It defines
// mysql_type, mysql_size, mysql_scale and mysql_null to agree with a result's columns.
func TypeSQL() string {
	var families, names, sizes []string
	for _, family := range slices.Sorted(maps.Keys(types)) {
		families, names = append(families, "'"+family+"'"), append(names, "'"+types[family].name+"'")
		sizes = append(sizes, fmt.Sprint(types[family].size))
	}
	return fmt.Sprintf(`replaceRegexpOne(type, '^(SimpleAggregateFunction[(][^,]*, )?(LowCardinality[(])?', '') AS unwrapped,
match(unwrapped, '^(Nullable|Nothing|Variant|Dynamic|Geometry)') AS mysql_null,
extractGroups(unwrapped, '^(?:Nullable[(])?(Interval|[A-Za-z0-9]+)[(]?([0-9]*)(?:, ([0-9]+))?') AS type_parts,
type_parts[1] AS family, toUInt32OrZero(type_parts[2]) AS argument,
multiIf(family = 'Decimal', toUInt32OrZero(type_parts[3]), family LIKE '%%Time64', argument, 0) AS mysql_scale,
if(family LIKE '%%Time64' AND argument > %[4]d, '%[5]s', transform(family, [%[1]s], [%[2]s], '%[5]s')) AS mysql_name,
multiIf(mysql_name = '%[5]s', %[6]d, family IN ('Decimal', 'FixedString'), argument, transform(family, [%[1]s], [%[3]s], 0)) AS mysql_size,
concat(mysql_name, multiIf(family = 'Decimal', concat('(', type_parts[2], ',', type_parts[3], ')'), mysql_name != '%[5]s' AND argument > 0, concat('(', type_parts[2], ')'), '')) AS mysql_type`,
		strings.Join(families, ", "), strings.Join(names, ", "), strings.Join(sizes, ", "), maxFraction, text.name, text.size)
}
