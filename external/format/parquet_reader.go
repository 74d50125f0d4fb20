package format

import (
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"

	"sluice/external/rows"
)

// readBatch is the number of values decoded at a time.
const readBatch = 512

type parquetReader struct {
	name            string
	options         ReadOptions
	groups, widened []parquet.RowGroup
	sources         []*source

	group        int
	left, number int64
	row          rows.Row
	err          error
}

// A source reads one column of a file into one of the row.
type source struct {
	column *rows.Column
	index  int
	leaf   *parquet.Column
	stored Stored
	chunks []chunk

	chunk         *chunk
	pages         parquet.Pages
	page          parquet.Page
	values        parquet.ValueReader
	batch, unread []parquet.Value
	text, spelt   []byte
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
	r := &parquetReader{name: o.Name, options: options, groups: file.RowGroups(), row: make(rows.Row, len(columns))}
	room := spellingRoom(len(columns))
	var chunks []*chunk
	for i, leaf := range file.leaves {
		if leaf == nil || !options.wants(i) {
			continue
		}
		s := &source{column: &columns[i], index: i, leaf: leaf, stored: file.schema[i], chunks: make([]chunk, len(r.groups)),
			batch: make([]parquet.Value, readBatch), spelt: room[i]}
		for g, group := range file.Metadata().RowGroups {
			if group.NumRows <= 0 {
				continue
			}
			m, c := &group.Columns[leaf.Index()].MetaData, &s.chunks[g]
			if c.offset = m.DictionaryPageOffset; c.offset == 0 {
				c.offset = m.DataPageOffset
			}
			if c.end = c.offset + m.TotalCompressedSize; c.offset < 0 || c.end <= c.offset || c.end > o.Size {
				return nil, fmt.Errorf("%w: column %s lies outside it", errDamaged, leaf.Name())
			}
			if c.widened = onlyDeltas32(m); c.widened && r.widened == nil {
				if r.widened, err = widenedGroups(file.File); err != nil {
					return nil, err
				}
			}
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
		if len(s.unread) == 0 {
			if err := s.fill(); err != nil {
				r.err = fmt.Errorf("%s, row %d, column %s: %w", r.name, r.number, s.column.Name, err)
				return nil, r.err
			}
		}
		var err error
		if r.row[s.index], err = s.convert(&s.unread[0], r.options.Zone); err != nil && rejected == nil {
			rejected = &RowError{Object: r.name, Row: r.number, Column: s.column.Name, Cause: err}
		}
		s.unread = s.unread[1:]
	}
	if rejected != nil {
		return nil, rejected
	}
	return r.row, nil
}

func (r *parquetReader) nextGroup() {
	for _, s := range r.sources {
		s.closeChunk()
	}
	if r.group == len(r.groups) {
		r.err = io.EOF
		return
	}
	if r.left = r.groups[r.group].NumRows(); r.left > 0 {
		for _, s := range r.sources {
			groups := r.groups
			if s.chunk = &s.chunks[r.group]; s.chunk.widened {
				groups = r.widened
			}
			s.pages = groups[r.group].ColumnChunks()[s.leaf.Index()].(*parquet.FileColumnChunk).PagesFrom(s.chunk.span)
		}
	}
	r.group++
}

func (r *parquetReader) Close() error {
	for _, s := range r.sources {
		s.closeChunk()
	}
	return nil
}

// fill decodes more values, which are valid until it is called again.
func (s *source) fill() (err error) {
	defer contain(&err)
	for {
		if s.page != nil {
			n, err := s.values.ReadValues(s.batch)
			if s.unread = s.batch[:n]; s.chunk.widened {
				narrow(s.unread)
			}
			if n > 0 {
				return nil
			}
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			parquet.Release(s.page)
		}
		if s.page, err = s.pages.ReadPage(); errors.Is(err, io.EOF) {
			return fmt.Errorf("%w: the column ends early", errDamaged)
		} else if err != nil {
			return err
		}
		s.values = s.page.Values()
	}
}

func (s *source) closeChunk() {
	if s.pages != nil {
		s.pages.Close()
		s.chunk.span.release()
	}
	s.pages, s.page, s.unread = nil, nil, nil
}
