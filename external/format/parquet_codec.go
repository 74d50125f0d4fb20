package format

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"
	thrift "github.com/parquet-go/parquet-go/format"
)

// A pageCodec compresses one column's pages as zstd. Keys, hashes and digits have no repeats
// worth finding, and Huffman coding alone makes them as small in a quarter of the time. So
// it tries both ways on some pages, and takes the better one for those that follow.
type pageCodec struct {
	pages       int
	huffmanOnly bool
	trial       []byte
}

const (
	trialEvery = 16
	// minHuffman is the least that is worth a table of codes.
	minHuffman = 1 << 10
)

var (
	pageEncoders = sync.Pool{New: func() any {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20),
			zstd.WithAllLitEntropyCompression(true), zstd.WithZeroFrames(true), zstd.WithEncoderCRC(false))
		return e
	}}
	huffmanCoders = sync.Pool{New: func() any { return &huff0.Scratch{Reuse: huff0.ReusePolicyNone} }}
)

func (*pageCodec) String() string                            { return "ZSTD" }
func (*pageCodec) CompressionCodec() thrift.CompressionCodec { return thrift.Zstd }
func (*pageCodec) Decode(_, _ []byte) ([]byte, error)        { return nil, errors.ErrUnsupported }

func (c *pageCodec) Encode(dst, page []byte) ([]byte, error) {
	trial := c.pages%trialEvery == 0
	if c.pages++; c.huffmanOnly && !trial {
		return appendHuffmanFrame(dst[:0], page), nil
	}
	e := pageEncoders.Get().(*zstd.Encoder)
	dst = e.EncodeAll(page, dst[:0])
	pageEncoders.Put(e)
	if trial && len(page) >= minHuffman {
		c.trial = appendHuffmanFrame(c.trial[:0], page)
		c.huffmanOnly = len(c.trial) <= len(dst)+len(dst)/20
	}
	return dst, nil
}

// appendHuffmanFrame appends a zstd frame (RFC 8878) whose blocks hold literals and no sequences.
func appendHuffmanFrame(dst, data []byte) []byte {
	const (
		magic            = "\x28\xb5\x2f\xfd"
		oneSegment       = 0xa0 // with its size in four bytes
		maxBlock         = 128 << 10
		raw, compressed  = 0 << 1, 2 << 1
		fourStreams      = 2 | 3<<2 // of compressed literals, with sizes of 18 bits
		literalsOverhead = 5 + 1    // their header, and a count of no sequences
	)
	coder := huffmanCoders.Get().(*huff0.Scratch)
	defer huffmanCoders.Put(coder)
	dst = binary.LittleEndian.AppendUint32(append(append(dst, magic...), oneSegment), uint32(len(data)))
	for last := 0; last == 0; {
		block := data[:min(len(data), maxBlock)]
		if data = data[len(block):]; len(data) == 0 {
			last = 1
		}
		if len(block) >= minHuffman {
			if coded, _, err := huff0.Compress4X(block, coder); err == nil && len(coded)+literalsOverhead < len(block) {
				dst = appendLittleEndian(dst, uint64(last|compressed|(len(coded)+literalsOverhead)<<3), 3)
				dst = appendLittleEndian(dst, fourStreams|uint64(len(block))<<4|uint64(len(coded))<<22, 5)
				dst = append(append(dst, coded...), 0)
				continue
			}
		}
		dst = append(appendLittleEndian(dst, uint64(last|raw|len(block)<<3), 3), block...)
	}
	return dst
}

func appendLittleEndian(dst []byte, n uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(dst, n)[:len(dst)+size]
}
