package tunnel

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

// vectors returns a file that has the vendor's test vectors. They are not ours to distribute.
func vectors(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("SLUICE_VECTORS"), "../../../shared/reference"), name))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is not there; SLUICE_VECTORS can name its folder", name)
	}
	require.NoError(t, err)
	return string(text)
}

func TestSignatureVectors(t *testing.T) {
	found := regexp.MustCompile(`(?m)^text: (.*)\nv2: +(.*)\nv4: +(.*)$`).FindAllStringSubmatch(vectors(t, "dialects.md"), -1)
	require.Len(t, found, 2)
	for _, vector := range found {
		lines := strings.Split(vector[1], `\n`)
		resource, rawQuery, _ := strings.Cut(lines[5], "?")
		query, err := url.ParseQuery(rawQuery)
		require.NoError(t, err)
		date, err := http.ParseTime(lines[3])
		require.NoError(t, err)
		for i, region := range []string{"", "cn-shanghai"} {
			header := http.Header{"X-Odps-Tunnel-Version": {"5"}, "Odps-Tunnel-Date-Transform": {"v1"}}
			Keys{ID: "test-ak", Secret: "test-sk", Token: "unsigned"}.sign(lines[0], resource, query, header, region, date)
			require.Equal(t, vector[2+i], header.Get("Authorization"))
		}
	}
}

func TestStreamVectors(t *testing.T) {
	const scalars = "tinyint smallint int bigint binary float double decimal(38,18) varchar(1000) char(100) string date datetime timestamp boolean"
	text := vectors(t, "tunnel-vectors.txt")
	for _, v := range []struct {
		name, types string
		sum         uint32
		want        []string
	}{
		{"structTypeProtocData", "struct<x:int,y:varchar(256),z:struct<a:tinyint,b:date>>", 0x5920c920,
			[]string{`{"x":11,"y":"hello","z":{"a":100,"b":"1970-01-01"}}`}},
		{"simpleTypeProtocData", scalars, 0xfbc74f59, []string{"1", "32767", "100", "100000000000",
			"\xFA\x34\xE1\x02\x93\xCB\x42\x84\x85\x73\xA4\xE3\x99\x37\xF4\x79", "31415926", "31415926.1", "3.5", "hello", "world" + strings.Repeat(" ", 95),
			"alibaba", "2017-11-11", "2017-11-10 16:00:00.000", "2017-11-10 16:00:00.123456789", "1"}},
		{"complexTypeProtocEncodedData", "string bigint datetime struct<a:array<string>,b:string>", 0x71a51b38,
			[]string{"alibaba", "100000000000", "2022-10-19 09:00:00.000", `{"a":["cloud_silly","efc"],"b":"programming"}`}},
		{"simpleTypeProtocEncodedData", scalars + " struct<a:array<string>,b:string>", 0x142f484c, []string{"1", "32767", "100", "100000000000",
			"binary", "3.14", "3.1415926", "3.1415926", "varchar", "char", "alibaba", "2022-10-19", "2022-10-19 09:00:00.000",
			"2022-10-19 09:00:00.000000000", "1", `{"a":["a","b"],"b":"tom"}`}},
	} {
		stream, err := hex.DecodeString(regexp.MustCompile(`(?m)^` + v.name + ` \d+ (\w+)`).FindStringSubmatch(text)[1])
		require.NoError(t, err)
		d := newDecoder(mustParse(t, strings.Fields(v.types)...), 1<<20)
		d.reset(iotest.OneByteReader(bytes.NewReader(stream)))
		require.NoError(t, d.next(), v.name)
		require.Equal(t, v.sum, d.sum)
		require.Equal(t, v.want, spell(d), v.name)
		require.Equal(t, io.EOF, d.next(), v.name)
	}
}
