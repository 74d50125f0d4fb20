package format

import (
	"io"

	"sluice/external/rows"
)

// A Writer writes one file. After an error the file is of no use. Close does not close what it writes to.
type Writer interface {
	rows.Writer
	// Buffered returns the bytes of rows that are held in memory.
	Buffered() int
}

// NewWriter starts a file.
func NewWriter(w io.Writer, f Format, columns []rows.Column) (Writer, error) {
	if err := f.Validate(); err != nil {
		return nil, err
	}
	if f.Parquet {
		return newParquetWriter(w, columns)
	}
	return newTextWriter(w, f, columns)
}
