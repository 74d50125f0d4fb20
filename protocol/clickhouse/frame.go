package clickhouse

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/go-faster/city"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"sluice/protocol/wire"
)

// A frame is ClickHouse's unit of compression: a checksum, a method, its size
// without the checksum, the size of its content, and the compressed content.
const (
	checksumSize    = 16
	frameHeaderSize = checksumSize + 1 + 4 + 4
	// maxFrame is far above the megabyte that ClickHouse's own clients use;
	// some drivers put a whole block in one frame.
	maxFrame = 128 << 20

	methodNone = 0x02
	methodLZ4  = 0x82
	methodZSTD = 0x90
)

// ch-go has a reader of frames, but it lets zstd expand a frame past the size
// that the frame declares, and does not tell where a frame ends.
var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true))
})

// A frameReader decompresses, and reads no frame before it is needed.
type frameReader struct {
	source      *wire.Reader
	verify      bool
	buf, unread []byte
}

// NewFrameReader returns the content of the frames in source, and can verify their checksums.
func NewFrameReader(source io.Reader, verify bool) io.Reader {
	return &frameReader{source: wire.NewReader(source), verify: verify}
}

func (f *frameReader) Read(p []byte) (int, error) {
	if len(f.unread) == 0 {
		if err := f.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *frameReader) next() error {
	le := binary.LittleEndian
	header, err := f.source.Peek(frameHeaderSize)
	if err != nil {
		return err
	}
	method, packed, size := header[checksumSize], int(le.Uint32(header[checksumSize+1:])), int(le.Uint32(header[checksumSize+5:]))
	switch {
	case checksumSize+packed < frameHeaderSize, method != methodNone && method != methodLZ4 && method != methodZSTD:
		return fmt.Errorf("%w: not a compressed frame", ErrMalformed)
	case packed > maxFrame, size > maxFrame:
		return fmt.Errorf("%w: a compressed frame of more than %d MB; send smaller blocks", ErrTooLarge, maxFrame>>20)
	}
	frame, err := f.source.Next(checksumSize + packed)
	if err != nil {
		return err
	}
	if f.verify && city.CH128(frame[checksumSize:]) != (city.U128{Low: le.Uint64(frame), High: le.Uint64(frame[8:])}) {
		return fmt.Errorf("%w: a compressed frame's checksum is wrong", ErrMalformed)
	}
	f.buf = slices.Grow(f.buf[:0], max(size, 1)) // lz4 faults on a nil buffer
	content, err := decompress(method, frame[frameHeaderSize:], f.buf[:size:size])
	if err != nil || len(content) != size {
		return fmt.Errorf("%w: a compressed frame is corrupt", ErrMalformed)
	}
	f.unread = content
	return nil
}

func decompress(method byte, packed, room []byte) ([]byte, error) {
	switch method {
	case methodLZ4:
		n, err := lz4.UncompressBlock(packed, room)
		return room[:max(n, 0)], err
	case methodZSTD:
		decoder, err := zstdDecoder()
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(packed, room[:0])
	}
	return packed, nil
}

type frameWriter struct {
	sink       io.Writer
	compressor *compress.Writer
}

// NewFrameWriter returns a writer that sends each write to sink as one LZ4 frame.
func NewFrameWriter(sink io.Writer) io.Writer {
	return frameWriter{sink, compress.NewWriter(0, compress.LZ4)}
}

func (f frameWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := f.compressor.Compress(p); err != nil {
		return 0, err
	}
	_, err := f.sink.Write(f.compressor.Data)
	return len(p), err
}
