package format

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	thrift "github.com/parquet-go/parquet-go/format"
)

// The library's page reader believes every size in a file, and a damaged one can make it ask for
// more memory than there is, which ends the process. So pages are taken apart here, and the
// library decodes only what has been measured.

const (
	// maxPageMemory is for the current pages and dictionaries of all of a file's columns. DuckDB,
	// whose pages are the largest, ends one at 100 MB.
	maxPageMemory = 1 << 30
	// A page's header may hold its least and greatest value, which not every writer cuts short.
	usualPageHeader, maxPageHeader = 16 << 10, 16 << 20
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
	// No page may claim more than is left of its chunk.
	bytesLeft, rowsLeft int64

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
	if !p.dictionary {
		r.rowsLeft -= int64(p.count)
	}
	if p.count < 0 || r.rowsLeft < 0 {
		return p, errSizes
	}
	if p.values = body; codec != thrift.Uncompressed && len(body) > 0 {
		if r.plain, err = decompress(codec, r.plain[:0], body, size); err != nil {
			return p, err
		}
		p.values = r.plain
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
	h, err := r.readHeader()
	if err != nil {
		return nil, err
	}
	size := int(h.CompressedPageSize)
	if r.bytesLeft -= int64(size); size < 0 || r.bytesLeft < 0 || h.UncompressedPageSize < 0 {
		return nil, errSizes
	}
	if err := r.memory.need(int64(r.input.Size()) + int64(size) + int64(h.UncompressedPageSize)); err != nil {
		return nil, err
	}
	r.stored = slices.Grow(r.stored[:0], size)[:size]
	if _, err := readFull(r.input, r.stored); err != nil {
		return nil, err
	}
	if h.CRC != 0 && uint32(h.CRC) != crc32.ChecksumIEEE(r.stored) {
		return nil, fmt.Errorf("%w: a page fails its checksum", errDamaged)
	}
	return h, nil
}

// readHeader looks at more and more of the input, until that holds the header.
func (r *pageReader) readHeader() (*thrift.PageHeader, error) {
	for size := usualPageHeader; size <= maxPageHeader; size *= 4 {
		r.input = bufio.NewReaderSize(r.input, size) // which is r.input, if that is large enough
		start, err := r.input.Peek(size)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		h := new(thrift.PageHeader)
		if length, err := unmarshalThrift(start, h); !errors.Is(err, io.ErrUnexpectedEOF) {
			_, _ = r.input.Discard(length) // it is buffered
			r.bytesLeft -= int64(length)
			return h, err
		} else if len(start) < size {
			return nil, fmt.Errorf("%w: the column ends early", errDamaged)
		}
	}
	return nil, fmt.Errorf("a page's header is over %d MB", maxPageHeader>>20)
}

// cutPrefixed splits data after the part whose length its first four bytes give.
func cutPrefixed(data []byte) (part, rest []byte, err error) {
	if len(data) < 4 || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-4) {
		return nil, nil, errSizes
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return data[4:end], data[end:], nil
}
