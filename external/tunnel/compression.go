package tunnel

import (
	"errors"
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

// decompress undoes whichever encoding the service chose. That takes as long as decoding
// the rows, so it runs ahead on a goroutine. Closing the result closes body.
func decompress(body io.ReadCloser, encoding string) (io.ReadCloser, error) {
	var plain io.Reader
	release := func() {}
	switch strings.ToLower(encoding) {
	case "", "identity":
		return body, nil
	case "deflate":
		z, err := zlib.NewReader(body)
		if err != nil {
			return nil, broken{fmt.Errorf("cannot decompress the reply: %w", err)}
		}
		plain = z
	case "zstd":
		z, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		plain, release = z, z.Close
	case "x-snappy-framed":
		plain = snappy.NewReader(body)
	case "x-lz4-frame", "x-odps-lz4-frame":
		plain = lz4.NewReader(body)
	default:
		return nil, fmt.Errorf("the reply has the unknown compression %.40q", encoding)
	}
	r, w := io.Pipe()
	go func() {
		defer release()
		defer func() { // here a library's panic would end every session
			if cause := recover(); cause != nil {
				w.CloseWithError(fmt.Errorf("cannot decompress the reply: %v", cause))
			}
		}()
		_, err := io.Copy(w, plain)
		w.CloseWithError(err)
	}()
	return decompressed{r, body}, nil
}

type decompressed struct {
	*io.PipeReader
	body io.Closer
}

func (d decompressed) Close() error { return errors.Join(d.PipeReader.Close(), d.body.Close()) }
