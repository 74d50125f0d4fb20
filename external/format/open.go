package format

import (
	"fmt"
	"io"
	"time"

	"sluice/external/rows"
)

// An Object is a file in a store.
type Object struct {
	Name string
	Size int64
	// Open fetches a range of at least one byte. Each call is a request, so readers make few.
	Open func(offset, length int64) (io.ReadCloser, error)
}

// ReadOptions are what a reader needs besides the format.
type ReadOptions struct {
	// Wanted marks the columns to read, or is nil for all. The others are NULL and go unchecked.
	Wanted []bool
	// Zone is the session's, for a format with LocalTimes. nil is UTC.
	Zone *time.Location
	// RowSize caps the bytes of a record of text. Zero is 64 MiB.
	RowSize int
	// Copy makes hints name the options of COPY, not table properties, and
	// makes a column that a Parquet file lacks an error.
	Copy bool
}

func (o *ReadOptions) wants(column int) bool { return o.Wanted == nil || o.Wanted[column] }

// NewReader returns the rows of an object. After a *RowError, Next goes on
// with the next row. Any other error is final.
func NewReader(o Object, f Format, columns []rows.Column, options ReadOptions) (rows.Reader, error) {
	if err := f.Validate(); err != nil {
		return nil, err
	}
	if o.Size == 0 {
		return noRows{}, nil
	}
	if !f.LocalTimes {
		options.Zone = nil
	}
	open := newTextReader
	if f.Parquet {
		open = newParquetReader
	}
	r, err := open(o, f, columns, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Name, err)
	}
	return r, nil
}

// NewWriter starts a file. After an error the file is of no use. Close does not close w.
func NewWriter(w io.Writer, f Format, columns []rows.Column) (rows.Writer, error) {
	if err := f.Validate(); err != nil {
		return nil, err
	}
	if f.Parquet {
		return newParquetWriter(w, columns)
	}
	return newTextWriter(w, f, columns)
}

type noRows struct{}

func (noRows) Next() (rows.Row, error) { return nil, io.EOF }
func (noRows) Close() error            { return nil }

// A RowError is a row that cannot be read.
type RowError struct {
	Object string
	// Line is where the row starts in a text file, and Row its number in a Parquet file. Both count from 1.
	Line, Row int64
	// Column is empty if the fault is the whole row's.
	Column string
	Cause  error
	// Hint is what would help, if that is known.
	Hint string
}

func (e *RowError) Error() string {
	text := fmt.Sprintf("%s, line %d", e.Object, e.Line)
	if e.Line == 0 {
		text = fmt.Sprintf("%s, row %d", e.Object, e.Row)
	}
	if e.Column != "" {
		text += ", column " + e.Column
	}
	text += ": " + e.Cause.Error()
	if e.Hint != "" {
		text += "; " + e.Hint
	}
	return text
}

func (e *RowError) Unwrap() error { return e.Cause }
