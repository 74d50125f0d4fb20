// Package formattest makes formats, columns and rows for property tests, and moves rows through files in memory.
package formattest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"pgregory.net/rapid"

	"sluice/external/format"
	"sluice/external/rows"
)

// Columns parses declarations such as "id bigint not null", and panics at a bad one.
func Columns(declarations ...string) []rows.Column {
	var columns []rows.Column
	for _, declaration := range declarations {
		name, declared, _ := strings.Cut(declaration, " ")
		t, notNull, err := rows.ParseType(declared)
		if err != nil {
			panic(err)
		}
		columns = append(columns, rows.Column{Name: name, Type: t, NotNull: notNull})
	}
	return columns
}

// Types has one or more of each kind.
var Types = []string{"varchar", "varbinary", "varchar(3)", "boolean", "tinyint", "smallint unsigned", "mediumint", "int", "int unsigned",
	"bigint", "bigint unsigned", "float", "double", "decimal(6,2)", "decimal(3,3)", "decimal(18,0)", "decimal(20,4)", "decimal(38,10)",
	"decimal(65,30)", "date", "datetime", "datetime(2)", "datetime(6)", "timestamp", "timestamp(3)", "timestamp(9)"}

// Table draws columns and rows that fit them.
func Table(t *rapid.T) (columns []rows.Column, all []rows.Row) {
	for i := range rapid.IntRange(1, 5).Draw(t, "columns") {
		declared := rapid.SampledFrom(Types).Draw(t, "type") + rapid.SampledFrom([]string{"", "", " not null"}).Draw(t, "null")
		columns = append(columns, Columns([]string{"z", "Id", "a.b", "名", "it's`\\"}[i]+" "+declared)...)
	}
	for range rapid.IntRange(1, 8).Draw(t, "rows") {
		row := make(rows.Row, len(columns))
		for i, c := range columns {
			if c.NotNull || rapid.IntRange(0, 4).Draw(t, "null") > 0 {
				row[i] = Value(t, c.Type)
			}
		}
		all = append(all, row)
	}
	return columns, all
}

var pieces = []string{"a", "z", "N", "E", "NULL", `\N`, " ", ",", "|", "\t", `"`, "'", `\`, "\n", "\r", "\r\n", "\x00", "中", "\ufeff", "😀", "~", "1"}

// Value draws a canonical value.
func Value(t *rapid.T, of rows.Type) []byte {
	digits := func(least, most int) string {
		return rapid.StringOfN(rapid.RuneFrom([]rune("9012")), least, most, -1).Draw(t, "digits")
	}
	switch of.Kind {
	case rows.Bool:
		return strconv.AppendInt(nil, rapid.Int64Range(0, 1).Draw(t, "bool"), 10)
	case rows.Int:
		least, greatest := of.IntLimits()
		if of.Unsigned {
			return strconv.AppendUint(nil, rapid.Uint64Max(greatest).Draw(t, "uint"), 10)
		}
		return strconv.AppendInt(nil, rapid.Int64Range(least, int64(greatest)).Draw(t, "int"), 10)
	case rows.Float:
		f := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0.1, 1e21, 1e-7, math.NaN(), math.Inf(-1)})).Draw(t, "float")
		if of.Bits == 32 {
			f = float64(float32(f))
		}
		return rows.AppendFloat(nil, f, of.Bits)
	case rows.Decimal:
		text := rapid.SampledFrom([]string{"0", "-0"}).Draw(t, "sign") + digits(0, of.Length-of.Scale) + "." + digits(0, of.Scale)
		value, _ := (&rows.Column{Type: of}).Fit(nil, []byte(text), nil)
		return value
	case rows.Date, rows.DateTime, rows.Timestamp:
		first, last := of.Limits()
		second := rapid.Int64Range(rows.Time([]byte(first)).Unix(), rows.Time([]byte(last)).Unix()).Draw(t, "second")
		return of.AppendTime(nil, time.Unix(second, rapid.Int64Range(0, 1e9-1).Draw(t, "nanos")).UTC())
	}
	from := pieces
	if of.Kind == rows.Binary {
		from = append([]string{"\xff\xfe", "\x80"}, pieces...)
	}
	text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(from), 0, 4).Draw(t, "text"), "")
	if runes := []rune(text); of.Length > 0 && len(runes) > of.Length {
		text = string(runes[:of.Length])
	}
	return []byte(text)
}

// Format draws a valid format.
func Format(t *rapid.T) format.Format {
	return rapid.Custom(func(t *rapid.T) format.Format {
		f := rapid.SampledFrom([]format.Format{format.CSV(), format.Delimited(), {Parquet: true}}).Draw(t, "base")
		if f.Parquet {
			return f
		}
		vary := func(field *string, others ...string) {
			*field = rapid.SampledFrom(append([]string{*field, *field, *field, *field}, others...)).Draw(t, "mark")
		}
		vary(&f.Delimiter, "\t", "\x01", " ", "-", "||", "，")
		vary(&f.Quote, `"`, "", "'")
		vary(&f.Escape, "", `\`, `"`)
		vary(&f.Terminator, "\r\n", "~\n")
		vary(&f.Null, `\N`, "NULL", "1")
		vary(&f.Charset, "utf-8", "gbk")
		vary(&f.Compression, "gzip", "zstd")
		f.NullMode = rapid.SampledFrom([]format.NullMode{1, 1, 1, 2, 3, 4}).Draw(t, "mode")
		f.Skip = rapid.SampledFrom([]int{0, 0, 1, 2}).Draw(t, "skip")
		f.TrailingNulls = rapid.IntRange(0, 4).Draw(t, "trailing") == 4
		return f
	}).Filter(func(f format.Format) bool { return f.Validate() == nil }).Draw(t, "format")
}

// Object returns data as an object.
func Object(name string, data []byte) format.Object {
	return format.Object{Name: name, Size: int64(len(data)), Open: func(offset, length int64) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data[offset : offset+length])), nil
	}}
}

// Write returns the file that holds some rows.
func Write(f format.Format, columns []rows.Column, all []rows.Row) ([]byte, error) {
	var file bytes.Buffer
	w, err := format.NewWriter(&file, f, columns)
	if err != nil {
		return nil, err
	}
	for _, row := range all {
		if err := w.Write(row); err != nil {
			return nil, err
		}
	}
	err = w.Close()
	return file.Bytes(), err
}

// Read returns an object's rows, as Show writes them, up to the first error.
func Read(o format.Object, f format.Format, columns []rows.Column, options format.ReadOptions) (shown []string, err error) {
	r, err := format.NewReader(o, f, columns, options)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for {
		row, err := r.Next()
		if errors.Is(err, io.EOF) {
			return shown, nil
		} else if err != nil {
			return shown, err
		}
		shown = append(shown, Show(row)...)
	}
}

// Show writes each row as its quoted values, or NULL, with spaces between.
func Show(all ...rows.Row) (shown []string) {
	for _, row := range all {
		values := make([]string, len(row))
		for i, value := range row {
			if values[i] = "NULL"; value != nil {
				values[i] = fmt.Sprintf("%q", value)
			}
		}
		shown = append(shown, strings.Join(values, " "))
	}
	return shown
}
