package tunnel

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	mc "sluice/integration/maxcompute"
	_ "sluice/internal/seeded"
)

func mustParse(t require.TestingT, names ...string) []dataType {
	types := make([]dataType, len(names))
	for i, name := range names {
		var err error
		types[i], err = parseType(name)
		require.NoError(t, err)
	}
	return types
}

// spell returns the values of the decoder's record.
func spell(d *decoder) []string {
	values := make([]string, len(d.types))
	for i, at := range d.starts {
		if values[i] = "NULL"; at == nowhere {
			continue
		}
		c := d.cursor(at)
		if t := &d.types[i]; t.isComplex() {
			text, _ := appendJSON(nil, &c, t) // only a NULL key fails
			values[i] = string(text)
		} else {
			values[i] = string(appendScalar(nil, &c, t.kind))
		}
	}
	return values
}

func encode(metrics bool, records ...[]mc.Value) []byte {
	var e mc.Encoder
	var stream []byte
	for _, record := range records {
		stream = append(stream, e.Record(record)...)
	}
	return append(stream, e.Footer(metrics)...)
}

// decode returns the records of a stream, and nil only for a good end.
func decode(types []dataType, stream io.Reader) (records [][]string, err error) {
	d := newDecoder(types, 1<<20)
	for d.reset(stream); ; records = append(records, spell(d)) {
		if err = d.next(); err == io.EOF { //nolint:errorlint // a wrapped one is a failure
			return records, nil
		} else if err != nil {
			return records, err
		}
	}
}

// A sample makes values of a random type, each with its JSON.
type sample struct {
	name string
	draw func() (mc.Value, string)
}

func drawSample(t *rapid.T, depth int) sample {
	element := func(s sample) (mc.Value, string) {
		if rapid.IntRange(0, 4).Draw(t, "null") == 0 {
			return nil, "null"
		}
		return s.draw()
	}
	size := func() int { return rapid.IntRange(0, 3).Draw(t, "size") }
	switch rapid.IntRange(0, 3+min(depth, 1)*3).Draw(t, "kind") {
	case 0:
		return sample{"bigint", func() (mc.Value, string) { n := rapid.Int().Draw(t, "n"); return n, fmt.Sprint(n) }}
	case 1:
		return sample{"BOOLEAN", func() (mc.Value, string) { b := rapid.Bool().Draw(t, "b"); return b, fmt.Sprint(b) }}
	case 2:
		return sample{"varchar(9)", func() (mc.Value, string) {
			s := rapid.StringMatching(`[a"\\é]{0,200}`).Draw(t, "s")
			return s, fmt.Sprintf("%q", s)
		}}
	case 3:
		return sample{"interval_day_time", func() (mc.Value, string) {
			s := mc.Seconds{Whole: size(), Nanos: rapid.IntRange(0, 1e9-1).Draw(t, "nanos")}
			return s, fmt.Sprintf("%d.%09d", s.Whole, s.Nanos)
		}}
	case 4:
		part := drawSample(t, depth-1)
		return sample{"array<" + part.name + ">", func() (mc.Value, string) {
			values := make(mc.Array, size())
			texts := make([]string, len(values))
			for i := range values {
				values[i], texts[i] = element(part)
			}
			return values, "[" + strings.Join(texts, ",") + "]"
		}}
	case 5:
		part := drawSample(t, depth-1)
		return sample{"map<int, " + part.name + ">", func() (mc.Value, string) {
			var m mc.Map
			var texts []string
			for key := range size() {
				value, text := element(part)
				m.Keys, m.Values, texts = append(m.Keys, key), append(m.Values, value), append(texts, fmt.Sprintf(`"%d":%s`, key, text))
			}
			return m, "{" + strings.Join(texts, ",") + "}"
		}}
	}
	first, second := drawSample(t, depth-1), drawSample(t, depth-1)
	return sample{"struct<a:" + first.name + ",`b:>`:" + second.name + ">", func() (mc.Value, string) {
		a, aText := element(first)
		b, bText := element(second)
		return mc.Struct{a, b}, `{"a":` + aText + `,"b:>":` + bText + "}"
	}}
}

func TestStreamsReadBackWholeOrFail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSample(t, 3)
		types := mustParse(t, "int", "array<"+s.name+">")
		var records [][]mc.Value
		var want [][]string
		for i := range rapid.IntRange(0, 4).Draw(t, "rows") {
			value, text := s.draw()
			records, want = append(records, []mc.Value{i, mc.Array{value}}, []mc.Value{nil, nil}), append(want, []string{fmt.Sprint(i), "[" + text + "]"}, []string{"NULL", "NULL"})
		}
		stream := encode(rapid.Bool().Draw(t, "metrics"), records...)
		got, err := decode(types, iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(stream))))
		require.NoError(t, err)
		require.Equal(t, want, got)

		at := rapid.IntRange(0, len(stream)-1).Draw(t, "at")
		_, err = decode(types, bytes.NewReader(stream[:at]))
		require.Equal(t, broken{errEarlyEnd}, err)

		// A changed bit that goes unnoticed is one that means nothing, such as a tag's wire type.
		stream[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		if got, err = decode(types, bytes.NewReader(stream)); err == nil {
			require.Equal(t, want, got)
		}
	})
}

func TestLongValuesCrossTheBuffer(t *testing.T) {
	long := strings.Repeat("0123456789", inputSize/4)
	got, err := decode(mustParse(t, "string"), bytes.NewReader(encode(false, slices.Repeat([][]mc.Value{{long}}, 3)...)))
	require.NoError(t, err)
	require.Equal(t, slices.Repeat([][]string{{long}}, 3), got)
}

func TestBadStreams(t *testing.T) {
	huge := []byte{1<<3 | 2, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1}
	for _, c := range []struct {
		name   string
		stream []byte
		want   error
	}{
		{"string", huge, errRowSize},
		{"array<int>", huge, errRowSize},
		{"array<int>", encode(false, []mc.Value{make(mc.Array, 1<<19)}), errRowSize},
		{"int", encode(false, []mc.Value{1, 2}), errMalformed},
		{"int", append(encode(false), 0), errMalformed},
		{"int", []byte{8, 2, 8, 2}, errMalformed},
		{"map<int,int>", encode(false, []mc.Value{mc.Map{Keys: mc.Array{1}}}), errMalformed},
	} {
		_, err := decode(mustParse(t, c.name), bytes.NewReader(c.stream))
		require.ErrorIs(t, err, c.want, c.name)
	}
	for _, name := range []string{"", "vector<int>", "array", "array<int", "array<int>x", "map<int>", "struct<>", strings.Repeat("array<", 99) + "int" + strings.Repeat(">", 99)} {
		_, err := parseType(name)
		require.Error(t, err, name)
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add("map<string,struct<a:timestamp,b:array<float>>>", "Map(String, Tuple(DateTime64(9), Array(Nullable(Float32))))",
		encode(true, []mc.Value{mc.Map{Keys: mc.Array{"k"}, Values: mc.Array{mc.Struct{mc.Seconds{Whole: 1}, mc.Array{float32(1), nil}}}}}))
	f.Add("date", "Date", encode(false, []mc.Value{1}, []mc.Value{nil}))
	f.Fuzz(func(_ *testing.T, from, to string, stream []byte) {
		source, err := parseType(from)
		if err != nil {
			return
		}
		convert, unfit := newElement(&source, to)
		d := newDecoder([]dataType{source}, 1<<20)
		d.reset(bytes.NewReader(stream))
		// The fuzzer cannot find checksums, so values with a wrong one are converted too.
		for d.varint(); d.err == nil; d.values, d.shape = nil, nil {
			if d.element(&source); d.err == nil {
				d.starts[0] = position{0, 1}
				if c := d.cursor(position{}); !c.null() {
					spell(d)
				}
				if c := d.cursor(position{}); unfit == nil {
					_, _ = convert(nil, &c)
				}
			}
		}
		_, _ = decode(d.types, bytes.NewReader(stream))
	})
}
