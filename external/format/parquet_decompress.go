package format

import (
	"bytes"
	"errors"
	"fmt"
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

// The most that a byte can stand for in Snappy and in LZ4.
const maxSnappyRatio, maxLZ4Ratio = 22, 255

// decompress returns a page of the size that its header claims, in the empty dst if that has room.
// It takes memory for no more than the stored bytes can give.
func decompress(codec thrift.CompressionCodec, dst, stored []byte, size int) (_ []byte, err error) {
	switch codec {
	case thrift.Snappy:
		var n int
		if n, err = snappy.DecodedLen(stored); n == size && n <= maxSnappyRatio*len(stored) {
			dst, err = snappy.Decode(slices.Grow(dst, n)[:n], stored)
		}
	case thrift.Lz4Raw:
		n := min(size, maxLZ4Ratio*len(stored))
		dst = slices.Grow(dst, n)[:n]
		if n, err = lz4.UncompressBlock(stored, dst); err == nil {
			dst = dst[:n]
		}
	case thrift.Zstd:
		dst, err = decompressZstd(dst, stored, size)
	case thrift.Brotli:
		dst, err = readUpTo(dst, brotli.NewReader(bytes.NewReader(stored)), size+1)
	case thrift.Gzip:
		var r *gzip.Reader
		if r, err = gzip.NewReader(bytes.NewReader(stored)); err == nil {
			dst, err = readUpTo(dst, r, size+1) // which reaches the checksum
		}
	default:
		return nil, fmt.Errorf("it is compressed as %s, which is not supported", codec)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: a page cannot be read as %s: %w", errDamaged, codec, err)
	} else if len(dst) != size {
		return nil, errSizes
	}
	return dst, nil
}

var zstdPages = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
	return d
})

// decompressZstd starts with the room that a usual page needs, and tries again with more while the frame fails in that.
func decompressZstd(dst, stored []byte, size int) ([]byte, error) {
	const usualRatio, maxBlock = 32, 128 << 10
	for room := min(size, max(cap(dst), usualRatio*len(stored))); ; room = min(size, 4*room) {
		dst = slices.Grow(dst, room)
		out, err := zstdPages().DecodeAll(stored, dst[:0:room])
		// A frame that does not tell its size fails in other ways, in the block that does not fit.
		if cramped := errors.Is(err, zstd.ErrDecoderSizeExceeded) || err != nil && len(out)+maxBlock > room; !cramped || room == size {
			return append(dst, out...), err // out is there already, and this keeps dst's room
		}
	}
}

func readUpTo(dst []byte, r io.Reader, limit int) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	_, err := out.ReadFrom(io.LimitReader(r, int64(limit)))
	return out.Bytes(), err
}
