package format

import (
	"errors"
	"fmt"
	"io"

	thrift "github.com/parquet-go/parquet-go/format"

	"sluice/external/rows"
)

type parquetReader struct {
	name    string
	options ReadOptions
	groups  []thrift.RowGroup
	sources []*source

	group        int
	left, number int64
	row          rows.Row
	err          error
}

// A source reads one column of a file into one of the row.
type source struct {
	columnReader
	column      *rows.Column
	index       int
	stored      Stored
	chunks      []chunk
	text, spelt []byte
}

var errDamaged = errors.New("the Parquet file is damaged")

// contain turns a panic, which is how the library meets some damage, into an error.
func contain(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", errDamaged, cause)
	}
}

func newParquetReader(o Object, _ Format, columns []rows.Column, options ReadOptions) (_ rows.Reader, err error) {
	defer contain(&err)
	file, err := openParquet(o, tailSize, columns, options)
	if err != nil {
		return nil, err
	}
	r := &parquetReader{name: o.Name, options: options, groups: file.groups, row: make(rows.Row, len(columns))}
	room := spellingRoom(len(columns))
	var chunks []*chunk
	var memory int64
	for i, leaf := range file.leaves {
		if leaf == nil || !options.wants(i) {
			continue
		}
		s := &source{columnReader: newColumnReader(leaf, &memory), column: &columns[i], index: i, stored: file.schema[i],
			chunks: make([]chunk, len(r.groups)), spelt: room[i]}
		for g, group := range r.groups {
			if group.NumRows == 0 {
				continue
			}
			m, c := &group.Columns[leaf.Index()].MetaData, &s.chunks[g]
			if c.offset = m.DictionaryPageOffset; c.offset == 0 {
				c.offset = m.DataPageOffset
			}
			if c.end = c.offset + m.TotalCompressedSize; c.offset < 0 || c.end <= c.offset || c.end > o.Size {
				return nil, fmt.Errorf("%w: column %s lies outside it", errDamaged, leaf.Name())
			}
			c.codec, c.rows = m.Codec, group.NumRows
			chunks = append(chunks, c)
		}
		r.sources = append(r.sources, s)
	}
	planSpans(file.tail, chunks, len(r.sources))
	return r, nil
}

func (r *parquetReader) Next() (rows.Row, error) {
	for r.left <= 0 && r.err == nil {
		r.nextGroup()
	}
	if r.err != nil {
		return nil, r.err
	}
	r.left--
	r.number++
	var rejected error
	for _, s := range r.sources {
		value, err := s.next()
		if err != nil {
			r.err = fmt.Errorf("%s, row %d, column %s: %w", r.name, r.number, s.column.Name, err)
			return nil, r.err
		}
		if r.row[s.index], err = s.convert(&value, r.options.Zone); err != nil && rejected == nil {
			rejected = &RowError{Object: r.name, Row: r.number, Column: s.column.Name, Cause: err}
		}
	}
	if rejected != nil {
		return nil, rejected
	}
	return r.row, nil
}

func (r *parquetReader) nextGroup() {
	for _, s := range r.sources {
		s.close()
	}
	if r.group == len(r.groups) {
		r.err = io.EOF
		return
	}
	if r.left = r.groups[r.group].NumRows; r.left > 0 {
		for _, s := range r.sources {
			s.open(&s.chunks[r.group])
		}
	}
	r.group++
}

func (r *parquetReader) Close() error {
	for _, s := range r.sources {
		s.close()
	}
	return nil
}
