package tunnel

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/external/rows"
	mc "sluice/integration/maxcompute"
)

var (
	orders  = Table{"shop", "orders"}
	testKey = mc.Key{ID: "STS.id", Secret: "secret", Token: "token"}
	columns = []*rows.Column{{Name: "DS", Type: rows.Type{Kind: rows.Date}}, {Name: "note", Type: rows.Type{Kind: rows.Text}}, {Name: "id", Type: rows.Type{Kind: rows.Int, Bits: 32}}}
	monday  = Partition{{"ds", "2031-02-03"}, {"region", "a b+&c"}}
)

// serve starts a server whose table has 100 rows in each of five partitions.
func serve(t *testing.T, o mc.Options) (*mc.Server, *Client) {
	s := mc.Start(testKey)
	t.Cleanup(s.Stop)
	table := &mc.Table{Columns: []mc.Column{{Name: "id", Type: "bigint"}, {Name: "unread", Type: "future"}, {Name: "note", Type: "string"}},
		Keys: []mc.Column{{Name: "ds", Type: "string"}, {Name: "region", Type: "string"}}, Partitions: map[string]mc.Rows{}}
	for day := range 5 {
		table.Partitions[fmt.Sprintf("ds=2031-02-0%d,region=a b+&c", day+1)] = mc.Rows{Count: 100, At: func(i int) []mc.Value { return []mc.Value{i, 0, fmt.Sprint("note ", i)} }}
	}
	s.Put(orders.String(), table)
	s.Set(o)
	return s, &Client{Endpoint: s.Tunnel, Transport: http.DefaultTransport, Redact: func(Keys, []byte) {},
		Keys: func(context.Context) (Keys, error) { return Keys(testKey), nil }}
}

func read(ctx context.Context, c *Client, p Partition, columns []*rows.Column) (lines []string, err error) {
	session, err := c.Download(ctx, orders, p)
	if err != nil {
		return nil, err
	}
	selection, err := session.Select(columns)
	if err != nil {
		return nil, err
	}
	r := selection.Read(ctx, 10, session.Rows-20)
	defer r.Close()
	for {
		row, err := r.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped one is a failure
			return lines, nil
		} else if err != nil {
			return lines, err
		}
		lines = append(lines, string(bytes.Join(row, []byte("|"))))
	}
}

func TestDownloads(t *testing.T) {
	var want []string
	for i := 10; i < 90; i++ {
		want = append(want, fmt.Sprintf("2031-02-03|note %d|%d", i, i))
	}
	for _, c := range []struct {
		mc.Options
		failure string
	}{
		{mc.Options{Polls: 2, Metrics: true}, ""},
		{mc.Options{Encoding: "identity", Fault: mc.Reset, Row: 50, Times: 2}, ""},
		{mc.Options{Encoding: "deflate", Fault: mc.Reset, Row: 10, Times: 1}, ""},
		{mc.Options{Encoding: "zstd", Fault: mc.Reset, Row: 50, Times: 1}, ""},
		{mc.Options{Encoding: "x-snappy-framed", Fault: mc.Reset, Row: 50, Times: 1}, ""},
		{mc.Options{Encoding: "x-lz4-frame", Fault: mc.Reset, Row: 50, Times: 1}, ""},
		{mc.Options{Encoding: "x-odps-lz4-frame", Fault: mc.EarlyEnd, Row: 89, Times: 1}, ""},
		{mc.Options{Fault: mc.NoFooter, Row: 50}, ""},
		{mc.Options{Fault: mc.Unavailable, Row: 50, Times: 2}, ""},
		{mc.Options{Fault: mc.Throttled, Row: 50, Times: 2}, ""},
		{mc.Options{Encoding: "br"}, `unknown compression "br"`},
		{mc.Options{Fault: mc.Reset, Row: 50}, "row 51: the stream of rows ended early; gave up after 5 attempts"},
		{mc.Options{Fault: mc.EarlyEnd, Row: 50}, "row 51: the stream of rows ended early"},
		{mc.Options{Fault: mc.NoFooter, Row: 89}, "ended early"},
		{mc.Options{Fault: mc.ShortCount, Row: 50}, "ended early: it had 40 of the 80 rows"},
		{mc.Options{Fault: mc.ExtraRow, Row: 50}, "more rows than were asked for"},
		{mc.Options{Fault: mc.LostRow, Row: 50, Times: 1}, "the one that resumes it has other rows"},
		{mc.Options{Fault: mc.FlippedBit, Row: 50}, "reading shop.orders, partition ds=2031-02-03,region=a b+&c: row 51: bad checksum on the row"},
		{mc.Options{Fault: mc.WrongTotal, Row: 50}, "bad checksum at the end of the stream"},
		{mc.Options{Fault: mc.Unavailable, Row: 50}, "503, ServiceUnavailable: Try again later. (request r-503); gave up"},
		{mc.Options{Fault: mc.NoAnswer, Row: 50}, "EOF; gave up"},
		{mc.Options{Fault: mc.Expired, Row: 50}, "409, StatusConflict"},
	} {
		t.Run(fmt.Sprint(c.Options), func(t *testing.T) {
			t.Parallel()
			_, client := serve(t, c.Options)
			got, err := read(t.Context(), client, monday, columns)
			if c.failure != "" {
				require.ErrorContains(t, err, c.failure)
				require.NotErrorIs(t, err, io.EOF, "a caller might take that for the end")
			} else {
				require.NoError(t, err)
				require.Equal(t, want, got)
			}
		})
	}
}

func TestRequests(t *testing.T) {
	s, client := serve(t, mc.Options{Fault: mc.Reset, Row: 50, Times: 1})
	client.Region = mc.Region
	_, err := read(t.Context(), client, monday, columns)
	require.NoError(t, err)
	const path, partition = "/projects/shop/tables/orders?", "&partition=ds=2031-02-03,region=a b+&c"
	require.Equal(t, []mc.Request{
		{KeyID: testKey.ID, V4: true, Resource: path + "asyncmode=true&downloads" + partition},
		{KeyID: testKey.ID, V4: true, Resource: path + "columns=id,note&data&downloadid=0" + partition + "&rowrange=(10,80)"},
		{KeyID: testKey.ID, V4: true, Resource: path + "columns=id,note&data&downloadid=0" + partition + "&rowrange=(49,41)"},
	}, s.Requests())

	got, err := read(t.Context(), client, monday, columns[:1])
	require.NoError(t, err)
	require.Len(t, got, 80)
	require.Len(t, s.Requests(), 1, "partition keys need no rows")
}

func TestRefusals(t *testing.T) {
	s, client := serve(t, mc.Options{})
	_, err := read(t.Context(), client, Partition{{"ds", "1"}, {"region", "x"}}, columns)
	require.ErrorContains(t, err, "partition ds=1,region=x: MaxCompute answered 404, NoSuchPartition")
	for want, column := range map[string]*rows.Column{
		"column price: MaxCompute has no such column; it has id, unread, note, ds, region": {Name: "price"},
		"column note: it is string in MaxCompute, which cannot be read as boolean":         {Name: "note"},
		"column unread: its type future is unknown":                                        {Name: "unread"},
		`column region: "a b+&c" does not fit boolean`:                                     {Name: "region"},
		`row 11: column id: "10" does not fit boolean`:                                     {Name: "id"},
	} {
		_, err = read(t.Context(), client, monday, []*rows.Column{column})
		require.ErrorContains(t, err, want)
	}

	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	s.Set(mc.Options{Fault: mc.Redirect, Row: 50, RedirectTo: elsewhere.URL})
	_, err = read(t.Context(), client, monday, columns)
	require.ErrorContains(t, err, "307")

	s.Accept(mc.Key{ID: testKey.ID, Secret: "another", Token: testKey.Token})
	_, err = read(t.Context(), client, monday, columns)
	require.True(t, HasCode(err, "SignatureNotMatch"), err)
}

func TestCancelEndsAWait(t *testing.T) {
	_, client := serve(t, mc.Options{Fault: mc.Hang, Row: 1})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	session, err := client.Download(ctx, orders, monday)
	require.NoError(t, err)
	selection, err := session.Select(columns)
	require.NoError(t, err)
	r := selection.Read(ctx, 0, 100)
	_, err = r.Next()
	require.NoError(t, err)
	go cancel()
	_, err = r.Next()
	require.ErrorIs(t, err, context.Canceled)
}

func TestService(t *testing.T) {
	s, client := serve(t, mc.Options{})
	client.Endpoint = s.Service
	host, err := client.Route(t.Context(), "shop")
	require.NoError(t, err)
	require.Equal(t, s.Tunnel, "http://"+host)
	partitions, err := client.Partitions(t.Context(), orders)
	require.NoError(t, err)
	require.Len(t, partitions, 5)
	require.Equal(t, monday, partitions[2])
	_, err = client.Partitions(t.Context(), Table{"shop", "other"})
	require.True(t, HasCode(err, "NoSuchTable"), err)

	s.Set(mc.Options{Route: host + "/path"})
	_, err = client.Route(t.Context(), "shop")
	require.ErrorContains(t, err, "not a host's name")
}

func TestParsePartition(t *testing.T) {
	for _, text := range []string{"ds=1,region=eu", ` ds = '1', region="eu", `, "ds=1/region=eu"} {
		p, err := ParsePartition(text)
		require.NoError(t, err)
		require.Equal(t, "ds=1,region=eu", p.String())
	}
	for _, text := range []string{"ds", "ds=", "=1", "ds=1,DS=2"} {
		_, err := ParsePartition(text)
		require.Error(t, err, text)
	}
}
