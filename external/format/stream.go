package format

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
)

// ByteOrderMark is that of UTF-8.
const ByteOrderMark = "\ufeff"

// maxWindow is the largest window that the zstd program reads unless it is told otherwise.
const maxWindow = 128 << 20

// A stream is an object's text, in UTF-8.
type stream struct {
	io.Reader
	body io.Closer
	zstd *zstd.Decoder
	// charset is what the text was decoded from, if it was.
	charset string
}

// whole fails a body that ends before its object does.
type whole struct {
	io.Reader
	left int64
}

func (w *whole) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if w.left -= int64(n); w.left > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func openStream(o Object, f Format) (*stream, error) {
	body, err := o.Open(0, o.Size)
	if err != nil {
		return nil, err
	}
	s := &stream{Reader: &whole{body, o.Size}, body: body}
	if err := s.decode(f.CompressionOf(o.Name), f); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *stream) decode(compression string, f Format) (err error) {
	switch compression {
	case "gzip":
		s.Reader, err = gzip.NewReader(bufio.NewReaderSize(s.Reader, 64<<10))
	case "zstd":
		s.zstd, err = zstd.NewReader(s.Reader, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		s.Reader = s.zstd
	}
	var start []byte
	text := bufio.NewReaderSize(s.Reader, 16)
	if err == nil {
		if start, err = text.Peek(len(ByteOrderMark)); errors.Is(err, io.EOF) {
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("cannot read it as %s: %w", cmp.Or(compression, "text"), err)
	}
	s.Reader = text
	var charset encoding.Encoding
	switch {
	case string(start) == ByteOrderMark:
		_, err = text.Discard(len(start))
		return err
	case startsUTF16(start):
		s.charset, charset = "UTF-16", unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM)
	case !f.UTF8():
		s.charset, charset = "GBK", simplifiedchinese.GBK
	default:
		return nil
	}
	s.Reader = charset.NewDecoder().Reader(text)
	return nil
}

func startsUTF16(text []byte) bool {
	return bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff"))
}

func (s *stream) Close() error {
	if s.zstd != nil {
		s.zstd.Close()
	}
	return s.body.Close()
}

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// compressors are kept between files, because making one costs more than a small file does.
var compressors = map[string]*sync.Pool{
	"gzip": {New: func() any { return gzip.NewWriter(nil) }},
	"zstd": {New: func() any {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true))
		return w
	}},
}
