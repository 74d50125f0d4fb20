package chhttp

import (
	"cmp"
	"compress/bzip2"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"

	"sluice/protocol/clickhouse"
)

// maxWindow bounds the memory that a zstd stream may ask for. It is zstd's own default limit.
const maxWindow = 128 << 20

// A coding is a value of Content-Encoding.
type coding struct {
	name   string
	reader func(io.Reader) (io.Reader, error)
	writer func(io.Writer) (io.WriteCloser, error)
}

// A resetter is a compressor that can be used again. Making one costs more than a small reply does.
type resetter interface {
	io.WriteCloser
	Reset(io.Writer)
}

// spareCompressors holds a pool for each coding.
var spareCompressors sync.Map

func (c *coding) pool() *sync.Pool {
	pool, _ := spareCompressors.LoadOrStore(c, new(sync.Pool))
	return pool.(*sync.Pool)
}

func (c *coding) compressor(sink io.Writer) (io.WriteCloser, error) {
	if spare, ok := c.pool().Get().(resetter); ok {
		spare.Reset(sink)
		return spare, nil
	}
	return c.writer(sink)
}

// codings are in ClickHouse's order of preference.
var codings = []coding{
	{"zstd", func(r io.Reader) (io.Reader, error) {
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	}, func(w io.Writer) (io.WriteCloser, error) {
		return zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true))
	}},
	{"br", func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil },
		func(w io.Writer) (io.WriteCloser, error) { return brotli.NewWriterLevel(w, 1), nil }},
	{"lz4", func(r io.Reader) (io.Reader, error) { return lz4.NewReader(r), nil },
		func(w io.Writer) (io.WriteCloser, error) { return lz4.NewWriter(w), nil }},
	{"gzip", func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
		func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriterLevel(w, gzip.BestSpeed) }},
	{"deflate", func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
		func(w io.Writer) (io.WriteCloser, error) { return zlib.NewWriterLevel(w, zlib.BestSpeed) }},
	{"xz", func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) },
		func(w io.Writer) (io.WriteCloser, error) { return xz.NewWriter(w) }},
	{"bz2", func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }, nil},
}

// isOn reads a parameter as ClickHouse reads a flag.
func isOn(value string) bool {
	return value != "" && value != "0" && !strings.EqualFold(value, "false")
}

// Decode returns the body free of HTTP's compression and of ClickHouse's own,
// and removes what announced them.
func (r *Request) Decode() (io.Reader, error) {
	body := io.Reader(r.Body)
	name, framed := r.Header.Get("Content-Encoding"), isOn(r.Params.Take("decompress"))
	if r.Header.Del("Content-Encoding"); r.ContentLength == 0 {
		return body, nil
	}
	if name != "" && name != "identity" {
		i := slices.IndexFunc(codings, func(c coding) bool { return strings.EqualFold(c.name, name) })
		if i < 0 {
			return nil, fmt.Errorf("%w: Sluice cannot read the Content-Encoding %q; use gzip or zstd, or put the INSERT in the URL", ErrMalformed, name)
		}
		var err error
		if body, err = codings[i].reader(body); err != nil {
			return nil, fmt.Errorf("%w: the body is not %s: %w", ErrMalformed, name, err)
		}
	}
	if framed {
		body = clickhouse.NewFrameReader(body, !isOn(r.Params.Get("http_native_compression_disable_checksumming_on_decompress")))
	}
	return body, nil
}

// A Packing is the compression that a client asked for in its reply.
type Packing struct {
	coding *coding
	framed bool
}

// TakePacking removes the request's wish for compression, so that the backend's reply can be read.
func (r *Request) TakePacking() Packing {
	p := Packing{framed: isOn(r.Params.Take("compress"))}
	accepted := r.Header.Get("Accept-Encoding")
	if r.Header.Del("Accept-Encoding"); isOn(cmp.Or(r.Params.Get("enable_http_compression"), "1")) {
		if i := slices.IndexFunc(codings, func(c coding) bool { return c.writer != nil && strings.Contains(accepted, c.name) }); i >= 0 {
			p.coding = &codings[i]
		}
	}
	return p
}
