package table

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"sluice/credentials"
	"sluice/external/format"
	"sluice/external/rows"
	_ "sluice/internal/seeded"
)

func TestPartitionValuesComeBackFromTheirPaths(t *testing.T) {
	text := rows.Type{Kind: rows.Text}
	table := &Table{Columns: []rows.Column{{Name: "n"}, {Name: "_A=b", Type: text}, {Name: "c", Type: text}}, Partitions: 2}
	value := rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{"/", "%", "2F", "=", ".", "_", " ", "+", "\x00", "é", "{", nullPartition})),
		func(pieces []string) []byte { return []byte(strings.Join(pieces, "")) })
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.OneOf(value, rapid.Just[[]byte](nil)), 2, 2).Draw(t, "values")
		if table.CheckKeys(values) != nil {
			return
		}
		path := table.Folder(values) + "file"
		back, err := table.PartitionOf(path)
		require.NoError(t, err)
		require.Equal(t, rows.Row(values), back)
		require.True(t, IsData(path))
	})
}

// released is a definition as format 2 of the catalog holds it.
const released = `{"database":"d","name":"t","creator":"ana","comments":{"n":"a number"},` +
	`"columns":[{"name":"n","type":"decimal(8,2)","not_null":true},{"name":"p","type":"date"}],"partitions":1,` +
	`"properties":[{"name":"url","value":"s3://b/t"}],"place":{"endpoint":"https://store","path":"b/t"},` +
	`"format":{"delimiter":",","quote":"\"","terminator":"\n","null_mode":1}}`

func TestAStoredDefinitionOpensWhole(t *testing.T) {
	table, err := Decode(released)
	require.NoError(t, err)
	require.Equal(t, &Table{Database: "d", Name: "t", Creator: "ana", Comments: map[string]string{"n": "a number"}, Partitions: 1, Encoded: released,
		Columns:    []rows.Column{{Name: "n", Type: rows.Type{Kind: rows.Decimal, Length: 8, Scale: 2}, NotNull: true}, {Name: "p", Type: rows.Type{Kind: rows.Date}}},
		Properties: Properties{{"url", "s3://b/t"}}, Place: credentials.Place{Endpoint: "https://store", Path: "b/t"}, Format: format.CSV()}, table)
	again, err := table.Encode()
	require.NoError(t, err)
	require.JSONEq(t, released, again)
}

func TestNoNameIsMissedInAText(t *testing.T) {
	word := rapid.StringOfN(rapid.SampledFrom([]rune("aZ_1$é -")), 1, 40, -1)
	rapid.Check(t, func(t *rapid.T) {
		name := word.Draw(t, "name")
		set := NewSet([]*Table{{Name: name}})
		require.True(t, set.MayAppearIn("SELECT 1 FROM /*!50000`"+strings.ToUpper(name)+"`*/"))
		require.NotNil(t, set.Find("", name))
	})
}

func FuzzProperties(f *testing.F) {
	f.Add(`{"url":"oss://b/k", "delimiter":"\1", "ossnull": 2, "a":true,}`)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParseProperties(text)
		if err != nil || !utf8.ValidString(text) {
			return
		}
		if _, err := p.Format(); err == nil {
			again, err := ParseProperties(p.JSON())
			require.NoError(t, err)
			require.Equal(t, p, again)
		}
	})
}
