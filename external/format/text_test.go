package format_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"sluice/external/format"
	"sluice/external/format/formattest"
	"sluice/external/rows"
	_ "sluice/internal/seeded"
)

var idNote = formattest.Columns("id int", "note varchar")

func with(f format.Format, change func(*format.Format)) format.Format {
	change(&f)
	return f
}

func readText(text string, f format.Format, columns []rows.Column) ([]string, error) {
	return formattest.Read(formattest.Object("o", []byte(text)), f, columns, format.ReadOptions{Copy: f.LocalTimes})
}

func TestSplitAtEveryOffset(t *testing.T) {
	const text = "\ufeff\"id\",\"note\"\r\n1,\"up\r\ndown\"\r\n2,\"\"\"q\"\" r\"\r\n3,\"\"\r\n4,\r\n5,\"\\N\""
	for i := range len(text) {
		o := format.Object{Size: int64(len(text)), Open: func(int64, int64) (io.ReadCloser, error) {
			return io.NopCloser(io.MultiReader(strings.NewReader(text[:i]), strings.NewReader(text[i:]))), nil
		}}
		got, err := formattest.Read(o, with(format.CSV(), func(f *format.Format) { f.Skip = 1 }), idNote, format.ReadOptions{})
		require.NoError(t, err)
		require.Equal(t, []string{`"1" "up\r\ndown"`, `"2" "\"q\" r"`, `"3" ""`, `"4" NULL`, `"5" "\\N"`}, got)
	}
}

func TestSavedForms(t *testing.T) {
	gbk := with(format.Delimited(), func(f *format.Format) { f.Charset = "GBK" })
	for text, f := range map[string]format.Format{
		"1,東\r\r\n2,\r\r\n":                    format.CSV(),
		"1,東\n2,\n":                            format.CSV(),
		"\n1,東\r\n \r\n\n\"2\",":               format.CSV(),
		"\"\ufeff1\",東\n2,\r":                  format.CSV(),
		"\xff\xfe1\x00,\x00qg\n\x002\x00,\x00": format.CSV(),
		"\xfe\xff\x001\x00,gq\x00\n\x002\x00,": format.CSV(),
		"1|\x96|\n2|\n":                        gbk,
		"\ufeff1|東\n2|\n":                      gbk,
		"1|\\東\n2\n":                           with(format.Delimited(), func(f *format.Format) { f.TrailingNulls = true }),
		"1\x01東\n2\x01\\N\n":                   {Delimiter: "\x01", Null: `\N`, NullMode: format.QuotedIsNull},
	} {
		got, err := readText(text, f, idNote)
		assert.NoError(t, err, text)
		assert.Equal(t, []string{`"1" "東"`, `"2" NULL`}, got, text)
	}
}

func TestNullModes(t *testing.T) {
	for mode, want := range map[format.NullMode][]string{1: {"NULL", `""`}, 2: {`""`, "NULL"}, 3: {"NULL", "NULL"}, 4: {`""`, `""`}} {
		got, err := readText("\n\"\"\n", with(format.CSV(), func(f *format.Format) { f.NullMode = mode }), idNote[1:])
		assert.NoError(t, err)
		assert.Equal(t, want, got, mode)
	}
}

func TestHints(t *testing.T) {
	csv, copied := format.CSV(), format.Delimited()
	for _, c := range []struct {
		text   string
		format format.Format
		want   string
	}{
		{"1,a\n", copied, "o, line 1: the row has 1 field, not 2; the line is separated by commas: use DELIMITER ','"},
		{"1,\"a,b\"\n", copied, `use DELIMITER ',' ENCLOSED BY '"'`},
		{"1;a\n", csv, `use "delimiter":";"`},
		{"\nNote, ID\n", csv, `line 2: the row holds the names of the columns; if it is a header: use "skip_header_line_count":2`},
		{"note,id\n1,2\n", with(csv, func(f *format.Format) { f.Skip = 1 }), "line 1: the header has the columns in another order"},
		{"key|text\n1|a\n", copied, "if it is a header or a title: use SKIP 1"},
		{"Report of 2031\n\nid|note\n1|a\n", copied, "a header follows this title: use SKIP 3"},
		{"\"1\"|\"a\"\n", copied, `column id: "\"1\"" does not fit int: it is not a number; fields are quoted: use ENCLOSED BY '"'`},
		{"1|a\n2\n", copied, "line 2: the row has 1 field, not 2; to fill short rows with NULL: use TRAILING NULLCOLS"},
		{"1|a|\n", copied, "the row ends with a delimiter"},
		{"1|\\N\n", copied, `column note: the field could be NULL or the letter N; if \N is NULL: use NULL AS E'\\N'`},
		{"\\N,a\n", csv, `use "null_value":"\\\\N"`},
		{"1\\|a\n", copied, "use NO ESCAPE"},
		{"1,\"a\nb\"\n2,\"c\"d\n", csv, "line 3: text follows a closing quote"},
		{"1,a\n2,\"b\n3,c\n", csv, "line 2: a quote is never closed"},
		{"1|a\r2|b\r", copied, `use RECORD TERMINATOR E'\r'`},
		{"id,note\r1,a\r", with(csv, func(f *format.Format) { f.Skip = 1 }), "a carriage return has no line feed"},
		{"1,caf\xe9\n", csv, `"charset":"gbk"`},
		{"1,\x81\n", with(csv, func(f *format.Format) { f.Charset = "gbk" }), "not valid GBK"},
		{"1\x00,\x00a\x00\n\x00", csv, "UTF-16 without a byte-order mark"},
		{"\x1f\x8b\x08\x00", copied, "the file is gzip: use GZIP"},
		{"1,a\n", with(csv, func(f *format.Format) { f.Compression = "gzip" }), "o: cannot read it as gzip"},
		{"1,a\n", format.Format{Parquet: true}, "o: it is not a Parquet file"},
	} {
		_, err := readText(c.text, c.format, idNote)
		assert.ErrorContains(t, err, c.want, c.text)
	}
	// Skipping this row would lose data.
	_, err := readText("12:30:45.5|a\n", copied, []rows.Column{{Name: "at", Type: rows.MySQLType("time")}, idNote[1]})
	require.ErrorContains(t, err, "after the point")
	assert.NotContains(t, err.Error(), "SKIP")
}

func TestNextGoesOnAfterABadRow(t *testing.T) {
	r, err := format.NewReader(formattest.Object("o", []byte("x,a\n2,b\n3,\"c\n4,d\n")), format.CSV(), idNote, format.ReadOptions{Wanted: []bool{true, false}})
	require.NoError(t, err)
	defer r.Close()
	var bad *format.RowError
	_, err = r.Next()
	require.ErrorAs(t, err, &bad)
	assert.Equal(t, "id", bad.Column)
	row, err := r.Next()
	require.NoError(t, err)
	assert.Equal(t, rows.Row{[]byte("2"), nil}, row)
	_, err = r.Next()
	require.Error(t, err)
	assert.NotErrorAs(t, err, &bad, "an unclosed quote takes in any number of rows")
}

func TestBrokenObjectsFail(t *testing.T) {
	var all []rows.Row
	for range 100 {
		all = append(all, rows.Row{[]byte("1"), []byte("note")})
	}
	for _, f := range []format.Format{{Parquet: true}, with(format.CSV(), func(f *format.Format) { f.Compression = "gzip" }), with(format.CSV(), func(f *format.Format) { f.Compression = "zstd" })} {
		data, err := formattest.Write(f, idNote, all)
		require.NoError(t, err)
		name := "o" + f.Extension()
		f.Compression = ""
		got, err := formattest.Read(formattest.Object(name, data), f, idNote, format.ReadOptions{})
		require.NoError(t, err)
		require.Len(t, got, len(all))
		for n := 1; n < len(data); n++ {
			_, err = formattest.Read(formattest.Object(name, data[:n]), f, idNote, format.ReadOptions{})
			require.Error(t, err, "%s cut to %d bytes", name, n)
		}
	}
	lost := errors.New("lost")
	for body, want := range map[io.Reader]error{
		io.MultiReader(strings.NewReader("1,a\n2,b"), iotest.ErrReader(lost)): lost,
		strings.NewReader("1,a\n2,b"):                                         io.ErrUnexpectedEOF,
	} {
		o := format.Object{Size: 100, Open: func(int64, int64) (io.ReadCloser, error) { return io.NopCloser(body), nil }}
		_, err := formattest.Read(o, format.CSV(), idNote, format.ReadOptions{})
		assert.ErrorIs(t, err, want)
	}
	_, err := formattest.Read(formattest.Object("o", []byte("1,"+strings.Repeat("a", 1<<20))), format.CSV(), idNote, format.ReadOptions{RowSize: 300 << 10})
	assert.ErrorContains(t, err, "longer than the limit")
}

func TestValidate(t *testing.T) {
	for want, f := range map[string]format.Format{
		"delimiter is empty":             {},
		"overlaps the delimiter":         {Delimiter: `"`, Quote: `"`},
		"overlaps the record":            {Delimiter: "\n"},
		"the NULL text":                  {Delimiter: "|", Null: "|"},
		"not one ASCII character":        {Delimiter: ",", Quote: "«"},
		"the charset":                    {Delimiter: ",", Charset: "latin1"},
		"the compression":                {Delimiter: ",", Compression: "bzip"},
		"ends with the escape character": {Delimiter: ",", Escape: `\`, Null: `\`},
	} {
		assert.ErrorContains(t, f.Validate(), want)
	}
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := formattest.Format(t)
		columns, all := formattest.Table(t)
		data, err := formattest.Write(f, columns, all)
		if err != nil {
			require.False(t, f.Parquet || f == format.Delimited(), "these hold every value: %v", err)
			return
		}
		got, err := formattest.Read(formattest.Object("o", data), f, columns, format.ReadOptions{})
		require.NoError(t, err, "%q", data)
		require.Equal(t, formattest.Show(all...), got, "%q", data)
	})
}

// Whatever is read can be written, and then reads the same.
func FuzzReadText(f *testing.F) {
	f.Add([]byte("1,\"a\"\"\"\r\n\n2,"), true)
	f.Add([]byte("\xff\xfe1\x00|\x00\\\x00E\x00"), false)
	f.Fuzz(func(t *testing.T, data []byte, quoted bool) {
		layout := map[bool]format.Format{true: format.CSV(), false: format.Delimited()}[quoted]
		r, err := format.NewReader(formattest.Object("o", data), layout, idNote, format.ReadOptions{})
		require.NoError(t, err)
		defer r.Close()
		for {
			row, err := r.Next()
			if _, bad := errors.AsType[*format.RowError](err); bad {
				continue
			} else if err != nil {
				return
			}
			written, err := formattest.Write(layout, idNote, []rows.Row{row})
			require.NoError(t, err)
			back, err := readText(string(written), layout, idNote)
			require.NoError(t, err)
			require.Equal(t, formattest.Show(row), back)
		}
	})
}
