package tunnel

import (
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// rowEncoding is the one compression that every SDK offers for records.
const rowEncoding = "deflate"

// decompress undoes whichever encoding the service chose. Closing the result closes body.
func decompress(body io.ReadCloser, encoding string) (io.ReadCloser, error) {
	plain := &decompressed{body: body, release: func() {}}
	switch strings.ToLower(encoding) {
	case "", "identity":
		return body, nil
	case "deflate":
		z, err := zlib.NewReader(body)
		if err != nil {
			return nil, broken{fmt.Errorf("cannot decompress the reply: %w", err)}
		}
		plain.Reader = z
	case "zstd":
		z, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		plain.Reader, plain.release = z, z.Close
	case "x-snappy-framed":
		plain.Reader = snappy.NewReader(body)
	case "x-lz4-frame", "x-odps-lz4-frame":
		plain.Reader = lz4.NewReader(body)
	default:
		return nil, fmt.Errorf("the reply has the unknown compression %.40q", encoding)
	}
	return plain, nil
}

type decompressed struct {
	io.Reader
	body    io.Closer
	release func()
}

func (d *decompressed) Close() error {
	d.release()
	return d.body.Close()
}
