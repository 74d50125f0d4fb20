package format

import (
	"fmt"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	thrift "github.com/parquet-go/parquet-go/format"

	"sluice/external/rows"
)

// A Schema says how a Parquet file holds each column of a table. Files with equal
// schemas, by slices.Equal or by String, can be read by one ClickHouse statement.
type Schema []Stored

func (s Schema) String() string { return fmt.Sprintf("%#v", []Stored(s)) }

// Stored is a column of a Parquet file. Its name is empty if the file lacks it.
type Stored struct {
	Name string
	// Type is Binary for any string, with a Length if that is fixed, and Other for a UUID.
	Type rows.Type
}

// schemaTail holds the footer of most files.
const schemaTail = 32 << 10

// ReadSchema reads a Parquet file's footer, and fails where NewReader would. A column that is not
// wanted may be given as lacking. An object with no bytes has no rows, and its schema is nil.
func ReadSchema(o Object, columns []rows.Column, options ReadOptions) (Schema, error) {
	if o.Size == 0 {
		return nil, nil
	}
	f, err := openParquet(o, schemaTail, columns, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Name, err)
	}
	return f.schema, nil
}

// A parquetFile is a file whose columns have been matched with a table's.
type parquetFile struct {
	groups []thrift.RowGroup
	tail   *span
	schema Schema
	leaves []*parquet.Column
}

func openParquet(o Object, tailSize int64, columns []rows.Column, options ReadOptions) (f parquetFile, err error) {
	defer contain(&err)
	f.tail = &span{object: &o, offset: max(0, o.Size-tailSize), end: o.Size}
	metadata, err := readFooter(f.tail)
	if err != nil {
		return f, err
	}
	root, err := columnTree(metadata.Schema)
	if err != nil {
		return f, err
	}
	f.groups = metadata.RowGroups
	if f.leaves, err = matchColumns(root, columns, options.Copy); err != nil {
		return f, err
	}
	if !countsAgree(f.groups, root) {
		return f, fmt.Errorf("%w: its row groups and its columns disagree on the number of rows", errDamaged)
	}
	f.schema = make(Schema, len(columns))
	for i, leaf := range f.leaves {
		if leaf != nil {
			if f.schema[i], err = storedAs(leaf); err != nil && options.wants(i) {
				return f, err
			}
		}
	}
	return f, nil
}

// matchColumns finds each column in a file, by its name in any letter case. One that the file lacks is nil.
func matchColumns(root *parquet.Column, columns []rows.Column, needAll bool) ([]*parquet.Column, error) {
	leaves := make([]*parquet.Column, len(columns))
	var names []string
	byName := map[string][]*parquet.Column{}
	for _, leaf := range root.Columns() {
		names = append(names, leaf.Name())
		byName[strings.ToLower(leaf.Name())] = append(byName[strings.ToLower(leaf.Name())], leaf)
	}
	has := "the file has " + strings.Join(names, ", ")
	for i, c := range columns {
		found := byName[strings.ToLower(c.Name)]
		exact := slices.IndexFunc(found, func(leaf *parquet.Column) bool { return leaf.Name() == c.Name })
		switch {
		case exact >= 0 || len(found) == 1:
			leaves[i] = found[max(exact, 0)]
		case len(found) > 1:
			return nil, fmt.Errorf("column %s could be %s or %s", c.Name, found[0].Name(), found[1].Name())
		case needAll:
			return nil, fmt.Errorf("there is no column %s; %s: list the columns to load", c.Name, has)
		case c.NotNull:
			return nil, fmt.Errorf("there is no column %s, which is NOT NULL; %s", c.Name, has)
		}
	}
	if !slices.ContainsFunc(leaves, func(leaf *parquet.Column) bool { return leaf != nil }) {
		return nil, fmt.Errorf("none of the table's columns is there; %s", has)
	}
	return leaves, nil
}

var physicalTypes = map[parquet.Kind]rows.Type{
	parquet.Boolean: {Kind: rows.Bool}, parquet.Int96: {Kind: rows.Timestamp, Scale: 9},
	parquet.Int32: {Kind: rows.Int, Bits: 32}, parquet.Int64: {Kind: rows.Int, Bits: 64},
	parquet.Float: {Kind: rows.Float, Bits: 32}, parquet.Double: {Kind: rows.Float, Bits: 64},
	parquet.ByteArray: {Kind: rows.Binary}, parquet.FixedLenByteArray: {Kind: rows.Binary},
}

func storedAs(leaf *parquet.Column) (Stored, error) {
	if !leaf.Leaf() || leaf.Repeated() {
		return Stored{}, fmt.Errorf("column %s is a list, a map or a struct, which is not supported", leaf.Name())
	}
	var logical thrift.LogicalTypeValue
	if l := leaf.Type().LogicalType(); l != nil {
		logical = l.Value
	}
	t := rows.Type{Kind: rows.Binary}
	if _, null := logical.(*thrift.NullType); !null {
		if t = physicalTypes[leaf.Type().Kind()]; leaf.Type().Kind() == parquet.FixedLenByteArray {
			t.Length = leaf.Type().Length()
		}
	}
	supported := true
	switch l := logical.(type) {
	case nil, *thrift.StringType, *thrift.EnumType, *thrift.JsonType, *thrift.BsonType, *thrift.NullType:
	case *thrift.IntType:
		t.Bits, t.Unsigned = int(l.BitWidth), !l.IsSigned
	case *thrift.DecimalType:
		t = rows.Type{Kind: rows.Decimal, Length: int(l.Precision), Scale: int(l.Scale)}
		supported = t.Scale >= 0 && t.Scale <= maxDigits
	case *thrift.DateType:
		t = rows.Type{Kind: rows.Date}
	case *thrift.TimestampType:
		if t = (rows.Type{Kind: rows.DateTime, Scale: 9}); l.IsAdjustedToUTC {
			t.Kind = rows.Timestamp
		}
		switch l.Unit.Value.(type) {
		case *thrift.MilliSeconds:
			t.Scale = 3
		case *thrift.MicroSeconds:
			t.Scale = 6
		}
	case *thrift.UUIDType:
		t = rows.Type{Kind: rows.Other, Name: "UUID"}
	default:
		supported = false
	}
	if !supported {
		return Stored{}, fmt.Errorf("column %s has the Parquet type %s, which is not supported", leaf.Name(), leaf.Type())
	}
	return Stored{Name: leaf.Name(), Type: t}, nil
}
