package mysql

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// A Field describes a column of a result that Sluice reads itself.
type Field struct {
	Name             string
	Type             byte
	Unsigned, Binary bool
	Decimals         int
	// Zerofill, unless zero, is the width to which an integer is padded as text.
	Zerofill int
}

// isInteger includes YEAR, which is always ZEROFILL.
func (f *Field) isInteger() bool {
	switch f.Type {
	case gomysql.MYSQL_TYPE_TINY, gomysql.MYSQL_TYPE_SHORT, gomysql.MYSQL_TYPE_INT24, gomysql.MYSQL_TYPE_LONG, gomysql.MYSQL_TYPE_LONGLONG, gomysql.MYSQL_TYPE_YEAR:
		return true
	}
	return false
}

func (c *Conn) readFields(count uint64) ([]Field, error) {
	var all []Field
	for range count {
		payload, err := c.readReply(maxReply)
		if err != nil {
			return nil, err
		}
		const tail, binaryCollation = 12, 63
		f := fields{rest: payload}
		for range 4 {
			f.bytes(f.length())
		}
		name := f.bytes(f.length())
		if f.short || len(payload) < tail {
			return nil, ErrMalformed
		}
		fixed := payload[len(payload)-tail:] // MariaDB may put more between the names and these
		field := Field{Name: string(name), Type: fixed[6], Unsigned: fixed[7]&gomysql.UNSIGNED_FLAG != 0,
			Binary: binary.LittleEndian.Uint16(fixed) == binaryCollation, Decimals: int(fixed[9])}
		if fixed[7]&gomysql.ZEROFILL_FLAG != 0 && field.isInteger() {
			field.Zerofill = int(fixed[2]) // a display width is at most 255
		}
		all = append(all, field)
	}
	if count > 0 && !c.Capabilities.Has(gomysql.CLIENT_DEPRECATE_EOF) {
		return all, c.SkipPacket()
	}
	return all, nil
}

// A RowReader reads a result of the binary protocol, in which floats are exact, as text.
type RowReader struct {
	Fields []Field
	// Warnings is their number, once the result has ended.
	Warnings int
	conn     *Conn
	limit    int
	ended    bool
	row      [][]byte
	room     []byte
}

// ReadRows reads the start of the reply to WriteExecute. A row longer than limit gives ErrTooLarge.
func (c *Conn) ReadRows(limit int) (*RowReader, error) {
	payload, err := c.readReply(maxReply)
	if err != nil {
		return nil, c.broken(err, nil)
	}
	r := &RowReader{conn: c, limit: limit, ended: payload[0] == gomysql.OK_HEADER}
	if r.Fields, err = c.readFields((&fields{rest: payload}).length()); err != nil {
		return nil, c.broken(err, nil)
	}
	const longestNumber = 32
	r.row, r.room = make([][]byte, len(r.Fields)), make([]byte, 0, longestNumber*len(r.Fields))
	return r, nil
}

// Ended reports whether the connection is ready for another command.
func (r *RowReader) Ended() bool { return r.ended }

// Next returns a row in which nil is NULL, valid until the next call, and io.EOF after the last.
func (r *RowReader) Next() ([][]byte, error) {
	if r.ended {
		return nil, io.EOF
	}
	payload, err := r.conn.readReply(r.limit)
	if errors.Is(err, ErrTooLarge) {
		if err = r.conn.SkipRest(); err == nil {
			return nil, ErrTooLarge
		}
	}
	if err == nil && payload[0] == gomysql.EOF_HEADER {
		r.Warnings, r.ended = int(r.conn.readOK(payload).Warnings), true
		return nil, io.EOF
	} else if err == nil {
		err = r.decode(payload)
	}
	if r.ended = err != nil; r.ended {
		return nil, r.conn.broken(err, nil)
	}
	return r.row, nil
}

func (r *RowReader) decode(payload []byte) error {
	f, room := fields{rest: payload[1:]}, r.room
	nulls := f.bytes(uint64(len(r.row)+9) / 8)
	for i := 0; i < len(r.row) && !f.short; i++ {
		if r.row[i] = nil; nulls[(i+2)/8]>>((i+2)%8)&1 != 0 {
			continue
		}
		start := len(room)
		switch field := &r.Fields[i]; field.Type {
		case gomysql.MYSQL_TYPE_TINY:
			room = appendInteger(room, &f, 1, field.Unsigned)
		case gomysql.MYSQL_TYPE_SHORT, gomysql.MYSQL_TYPE_YEAR:
			room = appendInteger(room, &f, 2, field.Unsigned)
		case gomysql.MYSQL_TYPE_INT24, gomysql.MYSQL_TYPE_LONG:
			room = appendInteger(room, &f, 4, field.Unsigned)
		case gomysql.MYSQL_TYPE_LONGLONG:
			room = appendInteger(room, &f, 8, field.Unsigned)
		case gomysql.MYSQL_TYPE_FLOAT:
			room = strconv.AppendFloat(room, float64(math.Float32frombits(uint32(f.fixed(4)))), 'g', -1, 32)
		case gomysql.MYSQL_TYPE_DOUBLE:
			room = strconv.AppendFloat(room, math.Float64frombits(f.fixed(8)), 'g', -1, 64)
		case gomysql.MYSQL_TYPE_BIT:
			room = strconv.AppendUint(room, gomysql.BFixedLengthInt(f.bytes(f.length())), 10)
		case gomysql.MYSQL_TYPE_DATE, gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_TIMESTAMP:
			room = appendDate(room, f.bytes(f.length()), field)
		case gomysql.MYSQL_TYPE_TIME:
			room = fmt.Append(room, timeValue(fields{rest: f.bytes(f.length())}).Text)
		default:
			r.row[i] = f.bytes(f.length())
			continue
		}
		r.row[i] = room[start:]
	}
	return f.err()
}

func appendInteger(dst []byte, f *fields, size uint64, unsigned bool) []byte {
	n, spare := f.fixed(size), 64-8*size
	if unsigned {
		return strconv.AppendUint(dst, n, 10)
	}
	return strconv.AppendInt(dst, int64(n<<spare)>>spare, 10)
}

// appendDate spells a value as the text protocol does. The server leaves off the parts that are zero.
func appendDate(dst, value []byte, field *Field) []byte {
	var v [11]byte
	copy(v[:], value)
	pair := func(n byte, after string) { dst = append(append(dst, '0'+n/10, '0'+n%10), after...) }
	year := binary.LittleEndian.Uint16(v[:])
	pair(byte(year/100), "")
	pair(byte(year%100), "-")
	pair(v[2], "-")
	if pair(v[3], ""); field.Type == gomysql.MYSQL_TYPE_DATE {
		return dst
	}
	dst = append(dst, ' ')
	pair(v[4], ":")
	pair(v[5], ":")
	pair(v[6], "")
	if digits := min(field.Decimals, 6); digits > 0 {
		point := len(dst)
		dst = strconv.AppendUint(dst, 1e6+uint64(binary.LittleEndian.Uint32(v[7:])), 10)[:point+1+digits]
		dst[point] = '.'
	}
	return dst
}
