package tunnel

import (
	"encoding/binary"
	"math"
)

// A cursor walks the values of a record that has been verified, so it needs no checks.
type cursor struct {
	values []byte
	shape  []uint32
}

func (r *record) cursor(at position) cursor { return cursor{r.values[at.value:], r.shape[at.shape:]} }

func (c *cursor) take(n int) []byte {
	taken := c.values[:n:n]
	c.values = c.values[n:]
	return taken
}

func (c *cursor) count() int {
	n := c.shape[0]
	c.shape = c.shape[1:]
	return int(n)
}

func (c *cursor) null() bool    { return c.count() == 1 }
func (c *cursor) bytes() []byte { return c.take(c.count()) }
func (c *cursor) int64() int64  { return int64(binary.LittleEndian.Uint64(c.take(8))) }
func (c *cursor) int32() int64  { return int64(int32(binary.LittleEndian.Uint32(c.take(4)))) }

func (c *cursor) float(k kind) float64 {
	if k == kindFloat {
		return float64(math.Float32frombits(uint32(c.int32())))
	}
	return math.Float64frombits(uint64(c.int64()))
}

// entries returns the size of the map at the cursor, and a cursor on its keys. It moves on to the values.
func (c *cursor) entries(t *dataType) (n int, keys cursor) {
	keys = *c
	c.skipArray(&t.parts[0])
	keys.count()
	return c.count(), keys
}

func (c *cursor) skipArray(t *dataType) {
	for range c.count() {
		c.skipElement(t)
	}
}

func (c *cursor) skipElement(t *dataType) {
	if c.null() {
		return
	}
	switch t.kind {
	case kindBoolean:
		c.take(1)
	case kindFloat:
		c.take(4)
	case kindInteger, kindDouble, kindDate, kindDatetime, kindMonths:
		c.take(8)
	case kindTimestamp, kindDuration:
		c.take(12)
	case kindDecimal, kindString, kindBinary, kindJSON:
		c.bytes()
	case kindArray, kindMap:
		for i := range t.parts {
			c.skipArray(&t.parts[i])
		}
	case kindStruct:
		for i := range t.parts {
			c.skipElement(&t.parts[i])
		}
	}
}
