package format

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"

	"sluice/external/rows"
)

const (
	// A batch of rows is turned into columns at a time. It ends at either limit.
	batchRows, batchSize = 1024, 512 << 10
	pageSize             = 256 << 10
	// groupSize caps a row group before compression, and so a writer's memory.
	groupSize = 32 << 20
	// valueSize is about what a value costs besides its bytes.
	valueSize = 8
)

type parquetWriter struct {
	out     io.Writer
	columns []rows.Column
	// file is made from the first batch, which shows the encodings that suit.
	file  *parquet.GenericWriter[any]
	batch [][]parquet.Value
	arena arena
	// grouped is the size of the row group without the batch.
	grouped int
}

// DistinctNames refuses columns that a reader of Parquet could not tell apart.
func DistinctNames(columns []rows.Column) error {
	seen := map[string]bool{}
	for _, c := range columns {
		name := strings.ToLower(c.Name)
		if seen[name] {
			return fmt.Errorf("a Parquet file cannot have two columns named %s", c.Name)
		}
		seen[name] = true
	}
	return nil
}

func newParquetWriter(out io.Writer, columns []rows.Column) (rows.Writer, error) {
	if err := DistinctNames(columns); err != nil {
		return nil, err
	}
	return &parquetWriter{out: out, columns: columns, batch: make([][]parquet.Value, len(columns))}, nil
}

func (w *parquetWriter) Write(row rows.Row) error {
	for i, text := range row {
		c := &w.columns[i]
		var v parquet.Value
		defined := 0
		switch {
		case text == nil && c.NotNull:
			return fmt.Errorf("column %s: %w", c.Name, rows.ErrNull)
		case c.Type.Kind == rows.Other && !utf8.Valid(text):
			return fmt.Errorf("column %s: %s: %w", c.Name, rows.Quote(text), rows.ErrNotUTF8)
		case text != nil:
			if v = w.arena.value(text, &c.Type); !c.NotNull {
				defined = 1
			}
		}
		w.batch[i] = append(w.batch[i], v.Level(0, defined, i))
	}
	if len(w.batch[0]) < batchRows && len(w.arena) < batchSize {
		return nil
	}
	if w.file == nil {
		w.start(pageSize)
	}
	if err := w.flush(); err != nil || w.grouped < groupSize {
		return err
	}
	w.grouped = 0
	return w.file.Flush()
}

// buffered returns the size of the row group with the batch.
func (w *parquetWriter) buffered() int {
	return w.grouped + len(w.arena) + len(w.batch)*len(w.batch[0])*valueSize
}

func (w *parquetWriter) flush() error {
	w.grouped = w.buffered()
	for i, column := range w.file.ColumnWriters() {
		if _, err := column.WriteRowValues(w.batch[i]); err != nil {
			return err
		}
		w.batch[i] = w.batch[i][:0]
	}
	w.arena = w.arena[:0]
	return nil
}

func (w *parquetWriter) Close() error {
	if w.file == nil {
		w.start(min(w.buffered()+valueSize, pageSize))
	}
	if err := w.flush(); err != nil {
		return err
	}
	return w.file.Close()
}

// orderedGroup keeps its fields in the table's order, where a parquet.Group sorts them.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

// start sticks to the first version of data pages and to the encodings that every reader knows.
func (w *parquetWriter) start(pageSize int) {
	root := orderedGroup{Group: parquet.Group{}}
	options := []parquet.WriterOption{parquet.DataPageVersion(1), parquet.DataPageStatistics(false), parquet.WriteBufferSize(0),
		parquet.PageBufferSize(pageSize)}
	for i, c := range w.columns {
		node := parquet.Compressed(parquetNode(c.Type), &pageCodec{})
		if c.Type.Kind != rows.Bool && repetitive(w.batch[i]) {
			node = parquet.Encoded(node, &parquet.RLEDictionary)
		} else {
			node = parquet.Encoded(node, &parquet.Plain)
		}
		if !c.NotNull {
			node = parquet.Optional(node)
		}
		root.Group[c.Name] = node
		root.fields = append(root.fields, parquet.Group{c.Name: node}.Fields()...)
	}
	w.file = parquet.NewGenericWriter[any](w.out, append(options, parquet.NewSchema("schema", root))...)
}

// repetitive reports whether a sample repeats enough to pay for a dictionary.
func repetitive(sample []parquet.Value) bool {
	const fewest = 64
	if len(sample) < fewest {
		return false
	}
	seen, repeats := map[string]bool{}, 0
	var key []byte
	for _, v := range sample {
		if key = v.AppendBytes(key[:0]); seen[string(key)] {
			repeats++
		} else if !v.IsNull() {
			seen[string(key)] = true
		}
	}
	return repeats > len(seen)/4 && len(seen) > 0
}
