package rows

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseType(t *testing.T) {
	for declared, want := range map[string][3]string{
		"BIGINT  UNSIGNED":                 {"bigint unsigned", "bigint unsigned", "UInt64"},
		"int(11)":                          {"int", "int", "Int32"},
		"mediumint(5) zerofill":            {"mediumint unsigned", "mediumint unsigned", "UInt32"},
		"UInt8":                            {"tinyint unsigned", "tinyint unsigned", "UInt8"},
		"Bool":                             {"boolean", "boolean", "Bool"},
		"float(30)":                        {"double", "double", "Float64"},
		"decimal":                          {"decimal(10,0)", "decimal(10,0)", "Decimal(10, 0)"},
		"Decimal64(4)":                     {"decimal(18,4)", "decimal(18,4)", "Decimal(18, 4)"},
		"numeric ( 20 , 4 )":               {"decimal(20,4)", "decimal(20,4)", "Decimal(20, 4)"},
		"varchar(20)":                      {"varchar(20)", "varchar(20)", "String"},
		"json":                             {"varchar", "longtext", "String"},
		"LowCardinality(Nullable(String))": {"varchar", "longtext", "String"},
		"Nullable(int)":                    {"int", "int", "Int32"},
		"blob":                             {"varbinary", "longblob", "String"},
		"Date":                             {"date", "date", "Date32"},
		"datetime(3)":                      {"datetime(3)", "datetime(3)", "DateTime64(3, 'UTC')"},
		"DATETIME":                         {"datetime", "datetime", "DateTime64(0, 'UTC')"},
		"DateTime":                         {"timestamp", "datetime", "DateTime64(0)"},
		"DateTime('Asia/Tokyo')":           {"timestamp", "datetime", "DateTime64(0)"},
		"DateTime64":                       {"timestamp(3)", "datetime(3)", "DateTime64(3)"},
		"DateTime64(9, 'UTC') NULL":        {"timestamp(9)", "varchar(29)", "DateTime64(9)"},
	} {
		got, notNull, err := ParseType(declared)
		require.NoError(t, err)
		assert.False(t, notNull, declared)
		assert.Equal(t, want, [3]string{got.String(), got.MySQL(), got.ClickHouse()}, declared)
	}
	for _, declared := range []string{"array<int>", "Array(String)", "UUID", "time", "decimal(66,2)", "decimal(2,3)", "datetime(10)", "varchar(0)", "date unsigned", "int(1,2)", "Int128"} {
		_, _, err := ParseType(declared)
		assert.ErrorContains(t, err, declared)
	}
}

func TestColumnJSON(t *testing.T) {
	kind, notNull, err := ParseType("decimal(20,4) not  NULL")
	require.NoError(t, err)
	column := Column{Name: "price", Type: kind, NotNull: notNull}
	text, err := json.Marshal(column)
	require.NoError(t, err)
	assert.JSONEq(t, `{"name": "price", "type": "decimal(20,4)", "not_null": true}`, string(text))
	var back Column
	require.NoError(t, json.Unmarshal(text, &back))
	assert.Equal(t, column, back)
	_, err = json.Marshal(MySQLType("timestamp"))
	assert.Error(t, err, "its range would be lost")
}

func TestBackendTypes(t *testing.T) {
	clickhouse := func(name string) Type {
		kind, _ := ClickHouseType(name)
		return kind
	}
	for _, c := range []struct {
		kind        Type
		fits, fails string
	}{
		{MySQLType("date"), "9999-12-31", "0000-00-00"},
		{MySQLType("timestamp(1)"), "2038-01-19 03:14:07.9", "2038-01-19 03:14:08.0"},
		{MySQLType("double"), "1e300", "nan"},
		{MySQLType("decimal(4,2) unsigned"), "0.00", "-0.01"},
		{MySQLType("time"), "-838:59:59.000", "12:30:45.5"},
		{MySQLType("time(2)"), "12:30:45.670", "12:30:45.678"},
		{MySQLType("float(5,2)"), "123e-2", "1.239"},
		{MySQLType("double(9,0) unsigned"), "0.0e-5", "15e-1"},
		{MySQLType("year"), "2031.0", "2031.7"},
		{MySQLType("year(4)"), "0000", "31"},
		{MySQLType("enum('5','a')"), "5", "2"},
		{MySQLType("set('5','a')"), "5,a", "3"},
		{MySQLType("tinyint(1)"), "true", "128"},
		{MySQLType("tinytext"), string(make([]byte, 255)), string(make([]byte, 256))},
		{clickhouse("Date"), "2149-06-06", "1969-12-31"},
		{clickhouse("Nullable(DateTime('UTC'))"), "2106-02-07 06:28:15", "2106-02-07 06:28:16"},
		{clickhouse("FixedString(2)"), "\xff\xff", "abc"},
	} {
		column := Column{Type: c.kind}
		_, err := column.Fit(nil, []byte(c.fits), nil)
		assert.NoError(t, err)
		_, err = column.Fit(nil, []byte(c.fails), nil)
		assert.Error(t, err, c.fails)
	}
	for _, name := range []string{"json", "enum('A','b')", "time(3)", "bit(1)", "year", "float(7,2)"} {
		assert.Equal(t, Other, MySQLType(name).Kind, name)
		assert.Equal(t, name, MySQLType(name).Name)
	}
	kind, nullable := ClickHouseType("LowCardinality(Nullable(UUID))")
	assert.Equal(t, Type{Kind: Other, Name: "UUID"}, kind)
	assert.True(t, nullable)
}

func FuzzParseType(f *testing.F) {
	for _, seed := range []string{"decimal(20,4) unsigned not null", "Nullable(DateTime64(3, 'UTC'))", "FixedString(3)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, declared string) {
		if kind, _, err := ParseType(declared); err == nil {
			_, err = kind.MarshalText()
			require.NoError(t, err)
		}
	})
}
