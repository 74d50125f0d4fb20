package format

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	thrift "github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// The library's page reader believes every size in a file, and a damaged one can make it ask for
// more memory than there is, which ends the process. So pages are taken apart here, and the
// library decodes only what has been measured.

const (
	// maxPageMemory is for the current pages and dictionaries of all of a file's columns. DuckDB,
	// whose pages are the largest, ends one at 100 MB.
	maxPageMemory = 1 << 30
	// maxPageHeader leaves room for statistics, which writers cut at 4 KB.
	maxPageHeader = 32 << 10
)

var errPageMemory = fmt.Errorf("its pages need over %d MB of memory at once; write it with smaller pages or row groups", maxPageMemory>>20)

// An allowance is a buffer's share of the bytes that one file may hold.
type allowance struct {
	total *int64
	taken int64
}

// need makes the share at least size. It never shrinks, since buffers are kept.
func (a *allowance) need(size int64) error {
	if size > a.taken {
		*a.total, a.taken = *a.total+size-a.taken, size
	}
	if *a.total > maxPageMemory {
		return errPageMemory
	}
	return nil
}

// A page is a dictionary or data page, uncompressed.
type page struct {
	dictionary bool
	// count includes NULLs.
	count    int
	encoding thrift.Encoding
	// levels are the runs that tell values from NULLs.
	levels, values []byte
}

// A pageReader reads the pages of one column's chunks.
type pageReader struct {
	input    *bufio.Reader
	codec    thrift.CompressionCodec
	optional bool
	memory   allowance

	stored, plain []byte
}

// next returns a page that is valid until it is called again.
func (r *pageReader) next() (p page, err error) {
	h, err := r.readStored()
	if err != nil {
		return p, err
	}
	body, size, codec := r.stored, int(h.UncompressedPageSize), r.codec
	v1, v2 := &h.DataPageHeader, &h.DataPageHeaderV2
	switch {
	case h.Type == thrift.DictionaryPage && h.DictionaryPageHeader.Valid:
		p = page{dictionary: true, count: int(h.DictionaryPageHeader.V.NumValues), encoding: thrift.Plain}
	case h.Type == thrift.DataPage && v1.Valid:
		p = page{count: int(v1.V.NumValues), encoding: v1.V.Encoding}
	case h.Type == thrift.DataPageV2 && v2.Valid: // its levels come first, and are not compressed
		start := int(v2.V.RepetitionLevelsByteLength)
		end := start + int(v2.V.DefinitionLevelsByteLength)
		if start < 0 || end < start || end > min(len(body), size) {
			return p, errSizes
		}
		p, body, size = page{count: int(v2.V.NumValues), encoding: v2.V.Encoding, levels: body[start:end]}, body[end:], size-end
		if v2.V.IsCompressed.Valid && !v2.V.IsCompressed.V {
			codec = thrift.Uncompressed
		}
	default:
		return p, fmt.Errorf("%w: a page is of type %s", errDamaged, h.Type)
	}
	if p.count < 0 {
		return p, errSizes
	}
	if p.values = body; codec != thrift.Uncompressed && len(body) > 0 {
		r.plain = slices.Grow(r.plain[:0], size)[:size]
		if p.values, err = r.plain, decompress(codec, r.plain, body); err != nil {
			return p, err
		}
	}
	if h.Type == thrift.DataPage && r.optional {
		if v1.V.DefinitionLevelEncoding != thrift.RLE {
			return p, fmt.Errorf("it marks NULLs in the encoding %s, which is not supported", v1.V.DefinitionLevelEncoding)
		}
		p.levels, p.values, err = cutPrefixed(p.values)
	}
	return p, err
}

// readStored reads the next page as the file has it.
func (r *pageReader) readStored() (*thrift.PageHeader, error) {
	h := new(thrift.PageHeader)
	start, err := r.input.Peek(maxPageHeader)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	length, err := unmarshalThrift(start, h)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) && len(start) == maxPageHeader:
		return nil, fmt.Errorf("a page's header is over %d KB", maxPageHeader>>10)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, fmt.Errorf("%w: the column ends early", errDamaged)
	case err != nil:
		return nil, err
	case h.CompressedPageSize < 0 || h.UncompressedPageSize < 0:
		return nil, errSizes
	}
	size := int(h.CompressedPageSize)
	if err := r.memory.need(int64(size) + int64(h.UncompressedPageSize)); err != nil {
		return nil, err
	}
	_, _ = r.input.Discard(length) // it is buffered
	r.stored = slices.Grow(r.stored[:0], size)[:size]
	if _, err := readFull(r.input, r.stored); err != nil {
		return nil, err
	}
	if h.CRC != 0 && uint32(h.CRC) != crc32.ChecksumIEEE(r.stored) {
		return nil, fmt.Errorf("%w: a page fails its checksum", errDamaged)
	}
	return h, nil
}

// cutPrefixed splits data after the part whose length its first four bytes give.
func cutPrefixed(data []byte) (part, rest []byte, err error) {
	if len(data) < 4 || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-4) {
		return nil, nil, errSizes
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return data[4:end], data[end:], nil
}

var zstdPages = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
	return d
})

// decompress fills plain, which must be of just the right size.
func decompress(codec thrift.CompressionCodec, plain, stored []byte) (err error) {
	var n int
	switch codec {
	case thrift.Snappy:
		if n, err = snappy.DecodedLen(stored); n == len(plain) {
			_, err = snappy.Decode(plain, stored)
		}
	case thrift.Zstd:
		var out []byte
		out, err = zstdPages().DecodeAll(stored, plain[:0:len(plain)])
		n = copy(plain, out)
	case thrift.Lz4Raw:
		n, err = lz4.UncompressBlock(stored, plain)
	case thrift.Brotli:
		n, err = readExactly(brotli.NewReader(bytes.NewReader(stored)), plain)
	case thrift.Gzip:
		var r *gzip.Reader
		if r, err = gzip.NewReader(bytes.NewReader(stored)); err == nil {
			n, err = readExactly(r, plain)
		}
	default:
		return fmt.Errorf("it is compressed as %s, which is not supported", codec)
	}
	if err != nil {
		return fmt.Errorf("%w: a page cannot be read as %s: %w", errDamaged, codec, err)
	} else if n != len(plain) {
		return errSizes
	}
	return nil
}

// readExactly fills p and reads on to the end, where a checksum is. It counts one byte too many if there is more.
func readExactly(r io.Reader, p []byte) (int, error) {
	n, err := readFull(r, p)
	if err != nil {
		return n, err
	}
	more, err := io.Copy(io.Discard, io.LimitReader(r, 1))
	return n + int(more), err
}
