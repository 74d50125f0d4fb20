package clickhouse

import (
	"fmt"
	"math/bits"
	"slices"
)

// A column is the layout of a type's data in one block. All the prefixes of a
// nested type come before any of its values.
type column interface {
	prefix(d *decoder)
	skip(d *decoder, rows uint64)
}

// fixed is a type whose values all have this size.
type fixed uint64

func (fixed) prefix(*decoder)                {}
func (f fixed) skip(d *decoder, rows uint64) { d.skip(rows, uint64(f)) }

// counted is String: each value follows its length.
type counted struct{}

func (counted) prefix(*decoder)              {}
func (counted) skip(d *decoder, rows uint64) { d.skipStrings(rows) }

// A tuple is its elements' columns, one after another.
type tuple []column

func (t tuple) prefix(d *decoder) {
	for _, element := range t {
		element.prefix(d)
	}
}

func (t tuple) skip(d *decoder, rows uint64) {
	for _, element := range t {
		element.skip(d, rows)
	}
}

// nullable is a byte for each row, then the values.
type nullable struct{ column }

func (n nullable) skip(d *decoder, rows uint64) {
	d.skip(rows, 1)
	n.column.skip(d, rows)
}

// array is each row's end offset, then all the elements.
type array struct{ column }

func (a array) skip(d *decoder, rows uint64) {
	if rows > 0 {
		d.skip(rows-1, 8)
		a.column.skip(d, d.fixed(8))
	}
}

// lowCardinality is a dictionary of values, then an index into it for each row.
type lowCardinality struct{ values column }

func (lowCardinality) prefix(d *decoder) { d.version("LowCardinality", 1) }

func (l lowCardinality) skip(d *decoder, rows uint64) {
	const sharedDictionary, ownDictionary = 1 << 8, 1 << 9
	if rows == 0 {
		return
	}
	flags := d.fixed(8)
	if flags&0xFF > 3 || flags&(sharedDictionary|ownDictionary) != ownDictionary {
		d.malformed("a LowCardinality column's flags")
	}
	if l.values.skip(d, d.fixed(8)); d.fixed(8) != rows {
		d.malformed("a LowCardinality column's length")
	}
	d.skip(rows, 1<<(flags&3))
}

// version reads a layout's version, which must be one of those known.
func (d *decoder) version(of string, known ...uint64) uint64 {
	version := d.fixed(8)
	if !slices.Contains(known, version) {
		d.fail(fmt.Errorf("layout %d of %s is %w", version, of, ErrUnsupported))
	}
	return version
}

// variant is a byte for each row that picks an element, then each element's rows.
type variant struct{ tuple }

func (v variant) prefix(d *decoder) {
	d.version("Variant", 0)
	v.tuple.prefix(d)
}

func (v variant) skip(d *decoder, rows uint64) { d.skipChoices(v.tuple, rows, 1, 255) }

func (d *decoder) skipChoices(elements []column, rows uint64, width int, null uint64) {
	counts := make([]uint64, len(elements))
	for ; rows > 0 && d.err == nil; rows-- {
		if choice := d.fixed(width); choice < uint64(len(counts)) {
			counts[choice]++
		} else if choice != null {
			d.malformed("a value of none of its column's types")
		}
	}
	for i, element := range elements {
		element.skip(d, counts[i])
	}
}

// flatVariant is Dynamic as drivers send it: NULL is the choice past the last.
type flatVariant struct{ tuple }

func (v flatVariant) skip(d *decoder, rows uint64) {
	null := uint64(len(v.tuple))
	d.skipChoices(v.tuple, rows, 1+bits.Len64(null|1)/9, null)
}

// maxDynamic bounds the types of a Dynamic column and the paths of a JSON one.
const maxDynamic = 1<<16 - 1

// dynamic lists its types in its prefix.
type dynamic struct {
	column
	depth int
}

func (c *dynamic) prefix(d *decoder) {
	const v1, v2, flattened = 1, 2, 3
	version := d.version("Dynamic", v1, v2, flattened)
	if version == v1 {
		d.varint() // the most types that it may hold
	}
	var members []member
	for count := d.listLength(); count > 0 && d.err == nil; count-- {
		m, err := parseMember(d.short(), c.depth+1)
		d.fail(err)
		members = append(members, m)
	}
	if c.column = (tuple{}); d.err != nil {
		return
	}
	if version == flattened {
		c.column = flatVariant{columnsOf(members)}
	} else if v, err := newVariant(append(members, member{"SharedVariant", counted{}})); err != nil {
		d.fail(err)
	} else {
		c.column = v
	}
	c.column.prefix(d)
}

func (d *decoder) listLength() uint64 {
	n := d.varint()
	if n > maxDynamic {
		d.fail(fmt.Errorf("%w: %d types or paths in one column", ErrTooLarge, n))
		return 0
	}
	return n
}

// object is JSON: its declared paths, a Dynamic column for each path that its
// prefix lists, and the remaining paths as pairs of strings.
type object struct {
	tuple
	depth int
}

func (o *object) prefix(d *decoder) {
	const v1, asString, v2, flattened = 0, 1, 2, 3
	version := d.version("JSON", v1, asString, v2, flattened)
	if version == asString {
		o.tuple = tuple{counted{}}
		return
	}
	if version == v1 {
		d.varint() // the most paths that it may hold
	}
	paths := d.listLength()
	d.skipStrings(paths)
	o.tuple.prefix(d)
	for ; paths > 0 && d.err == nil; paths-- {
		path := &dynamic{depth: o.depth + 1}
		path.prefix(d)
		o.tuple = append(o.tuple, path)
	}
	if version != flattened {
		o.tuple = append(o.tuple, array{tuple{counted{}, counted{}}})
	}
}
