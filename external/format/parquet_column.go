package format

import (
	"bufio"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
	thrift "github.com/parquet-go/parquet-go/format"
)

// A columnReader gives the values of one column of a file.
type columnReader struct {
	physical parquet.Type
	chunk    *chunk
	pages    pageReader

	dictionary, direct vector
	// levels has a 0 for each NULL of the page, and indexes are its values' places in the dictionary, if it uses that.
	levels, indexes []int32
	indexed         bool
	memory          allowance
	// row counts up to the page's rows, and value those of them that are not NULL.
	row, rows, value int
}

// newColumnReader adds the bytes that it holds to a total.
func newColumnReader(leaf *parquet.Column, total *int64) columnReader {
	share := allowance{total: total}
	return columnReader{physical: leaf.Type(), dictionary: vector{memory: share}, direct: vector{memory: share}, memory: share,
		pages: pageReader{input: bufio.NewReaderSize(nil, usualPageHeader), optional: leaf.Optional(), memory: share}}
}

func (c *columnReader) open(next *chunk) {
	c.chunk, c.dictionary.count, c.row, c.rows = next, 0, 0, 0
	c.pages.codec, c.pages.bytesLeft, c.pages.rowsLeft = next.codec, next.end-next.offset, next.rows
	c.pages.input.Reset(io.NewSectionReader(next.span, next.offset, next.end-next.offset))
}

func (c *columnReader) close() {
	if c.chunk != nil {
		c.chunk.span.release()
	}
	c.chunk = nil
}

// next returns a value that is valid until it is called again.
func (c *columnReader) next() (parquet.Value, error) {
	for c.row == c.rows {
		if err := c.nextPage(); err != nil {
			return parquet.Value{}, err
		}
	}
	if c.row++; c.pages.optional && c.levels[c.row-1] == 0 {
		return parquet.Value{}, nil
	}
	if c.value++; c.indexed {
		return c.dictionary.at(int(c.indexes[c.value-1])), nil
	}
	return c.direct.at(c.value - 1), nil
}

func (c *columnReader) nextPage() (err error) {
	defer contain(&err)
	p, err := c.pages.next()
	if err != nil {
		return err
	}
	if p.dictionary {
		return c.dictionary.decode(c.physical, p.encoding, p.values, p.count)
	}
	if err := c.memory.need(8 * int64(p.count)); err != nil {
		return err
	}
	present := p.count
	if c.pages.optional {
		if c.levels, err = decodeRuns(c.levels, p.levels, 1, p.count); err != nil {
			return err
		}
		for _, level := range c.levels {
			if level == 0 {
				present--
			}
		}
	}
	c.row, c.rows, c.value = 0, p.count, 0
	if c.indexed = present > 0 && (p.encoding == thrift.RLEDictionary || p.encoding == thrift.PlainDictionary); c.indexed { //nolint:staticcheck // older writers use it
		return c.decodeIndexes(p.values, present)
	}
	return c.direct.decode(c.physical, p.encoding, p.values, present)
}

func (c *columnReader) decodeIndexes(src []byte, count int) (err error) {
	if len(src) == 0 {
		return errSizes
	}
	if c.indexes, err = decodeRuns(c.indexes, src[1:], int(src[0]), count); err != nil {
		return err
	}
	for _, i := range c.indexes {
		if i < 0 || int(i) >= c.dictionary.count {
			return fmt.Errorf("%w: a value is not in its dictionary", errDamaged)
		}
	}
	return nil
}
