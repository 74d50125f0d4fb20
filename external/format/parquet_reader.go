package format

import (
	"errors"
	"io"

	"sluice/external/rows"
)

func newParquetReader(Object, Format, []rows.Column, ReadOptions) (rows.Reader, error) {
	return nil, errors.ErrUnsupported
}

func newParquetWriter(io.Writer, []rows.Column) (Writer, error) { return nil, errors.ErrUnsupported }
