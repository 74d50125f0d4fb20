package clickhouse

import (
	"fmt"

	"sluice/protocol/wire"
)

// skipData consumes the body of a packet that holds a block, and returns its number of columns.
func (c *Conn) skipData(d *decoder, compressed bool) uint64 {
	d.skipStrings(1) // the table's name
	if !compressed {
		columns, rows := d.block(d.skipColumn)
		d.rows = rows
		return columns
	}
	if c.frames == nil {
		c.frames = &frameReader{source: c.Reader} // the receiver verifies the checksums
		c.plain = wire.NewReader(c.frames)
	}
	inner := decoder{in: c.plain, revision: d.revision, err: d.err, checkTypes: d.checkTypes}
	columns, rows := inner.block(inner.skipColumn)
	if d.fail(inner.err); len(c.frames.unread) > 0 || len(c.plain.Buffered()) > 0 {
		d.malformed("a compressed frame goes on past its block")
	}
	if d.rows = rows; rows == 0 { // the end of a run of blocks: the connection may now idle
		c.frames.buf = nil
		c.plain.Shrink()
	}
	return columns
}

// block walks a block, leaves the data of each column to column, and returns its size.
func (d *decoder) block(column func(name, typeName string, rows uint64)) (columns, rows uint64) {
	for field := d.varint(); field != 0; field = d.varint() {
		switch field {
		case 1: // overflow rows?
			d.skip(1, 1)
		case 2: // bucket
			d.skip(1, 4)
		default:
			d.malformed("an unknown field in a block's header")
		}
	}
	columns, rows = d.varint(), d.varint()
	for left := columns; left > 0 && d.err == nil; left-- {
		name, typeName := d.short(), d.short()
		if d.revision >= customSerialization && d.fixed(1) != 0 {
			d.malformed("a sparse column, which this revision does not have")
		}
		column(name, typeName, rows)
	}
	return columns, rows
}

func (d *decoder) skipColumn(name, typeName string, rows uint64) {
	if rows == 0 && !d.checkTypes || d.err != nil {
		return
	}
	c, err := parseType(typeName, 0)
	if err != nil {
		d.fail(fmt.Errorf("column %s of type %s: %w", name, typeName, err))
	} else if rows > 0 {
		c.prefix(d)
		c.skip(d, rows)
	}
}
