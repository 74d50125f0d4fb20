package result

import (
	"encoding/binary"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/clickhouse"
	"sluice/protocol/mysql"
	"sluice/sqltext"
)

// A Label is what a statement says of one of its columns.
type Label struct {
	// Name, if set, replaces ClickHouse's.
	Name string
	// Bytes means that its strings are not text.
	Bytes bool
	// Digits applies if it is a decimal.
	Digits Digits
}

// A Set is a result whose vectors hold each of its blocks in turn.
type Set struct {
	Columns []mysql.Column
	vectors []*clickhouse.Vector
	charset Charset
}

// NewSet describes vectors, each of which has a label, to a client.
func NewSet(vectors []*clickhouse.Vector, labels []Label, charset Charset) *Set {
	s := &Set{vectors: vectors, charset: charset}
	for i, v := range vectors {
		c, name := describe(v.ValueType), v.Name
		if labels[i].Name != "" {
			name = labels[i].Name
		}
		if c.Type == gomysql.MYSQL_TYPE_NEWDECIMAL {
			c.Decimals = byte(labels[i].Digits.of(v.Scale))
		}
		c.Name = string(charset.Encode([]byte(name)))
		if c.Collation == 0 && labels[i].Bytes {
			c.Collation, c.Flags = mysql.BinaryCollation, c.Flags|gomysql.BINARY_FLAG
		} else if c.Collation == 0 {
			c.Collation, c.Length = charset.Collation, c.Length*charset.width
		}
		s.Columns = append(s.Columns, c)
	}
	return s
}

// AppendText appends a row of the text protocol.
func (s *Set) AppendText(b []byte, row int) []byte {
	const null = 0xFB
	for i, v := range s.vectors {
		if v.Null(row) {
			b = append(b, null)
		} else {
			b = s.appendCounted(b, i, row)
		}
	}
	return b
}

// appendCounted appends a value's text after its length.
func (s *Set) appendCounted(b []byte, i, row int) []byte {
	start, c := len(b)+1, &s.Columns[i]
	b = s.vectors[i].AppendText(append(b, 0), row)
	switch {
	case c.Type == gomysql.MYSQL_TYPE_DOUBLE, c.Type == gomysql.MYSQL_TYPE_FLOAT:
		// MySQL has no such values. These are the spellings that Java, JavaScript, Python, Go and C all read.
		if last := b[len(b)-1]; last == 'n' {
			b = append(b[:start], "NaN"...)
		} else if last == 'f' {
			b = append(b[:len(b)-len("inf")], "Infinity"...)
		}
	case c.Type == gomysql.MYSQL_TYPE_NEWDECIMAL && int(c.Decimals) < s.vectors[i].Scale:
		b = roundOff(b, start, s.vectors[i].Scale-int(c.Decimals))
	case s.charset.latin1 && c.Collation != mysql.BinaryCollation:
		b = b[:start+len(s.charset.Encode(b[start:]))]
	}
	n := len(b) - start
	if n < 0xFB {
		b[start-1] = byte(n)
		return b
	}
	var length [9]byte
	return slices.Replace(b, start-1, start, gomysql.AppendLengthEncodedInteger(length[:0], uint64(n))...)
}

// AppendBinary appends a row of the binary protocol.
func (s *Set) AppendBinary(b []byte, row int) []byte {
	const firstBit = 2
	nulls := len(b) + 1
	b = append(b, make([]byte, 1+(len(s.vectors)+firstBit+7)/8)...)
	for i, v := range s.vectors {
		if v.Null(row) {
			b[nulls+(i+firstBit)/8] |= 1 << ((i + firstBit) % 8)
			continue
		}
		switch kind, start := s.Columns[i].Type, len(b); kind {
		case gomysql.MYSQL_TYPE_FLOAT: // a BFloat16 lacks the low half
			b = append(append(b, make([]byte, 4-v.Size)...), v.Bytes(row)...)
		case gomysql.MYSQL_TYPE_TINY, gomysql.MYSQL_TYPE_SHORT, gomysql.MYSQL_TYPE_LONG, gomysql.MYSQL_TYPE_LONGLONG, gomysql.MYSQL_TYPE_DOUBLE:
			b = append(b, v.Bytes(row)...)
		case gomysql.MYSQL_TYPE_DATE, gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_TIME:
			b = v.AppendText(b, row)
			b = appendTemporal(b[:start], kind, b[start:], v.Scale)
		default:
			b = s.appendCounted(b, i, row)
		}
	}
	return b
}

// appendTemporal packs the numbers in the text of a date or time, which may lie just past the end of b.
func appendTemporal(b []byte, kind byte, text []byte, scale int) []byte {
	var fields [7]uint32
	n, negative := 0, byte(0)
	if text[0] == '-' {
		text, negative = text[1:], 1
	}
	for _, c := range text {
		if c < '0' || c > '9' {
			n++
		} else {
			fields[n] = 10*fields[n] + uint32(c-'0')
		}
	}
	le, start := binary.LittleEndian, len(b)
	if kind == gomysql.MYSQL_TYPE_TIME {
		b = append(le.AppendUint32(append(b, 0, negative), fields[0]/24), byte(fields[0]%24), byte(fields[1]), byte(fields[2]))
	} else if b = append(le.AppendUint16(append(b, 0), uint16(fields[0])), byte(fields[1]), byte(fields[2])); kind == gomysql.MYSQL_TYPE_DATETIME {
		b = append(b, byte(fields[3]), byte(fields[4]), byte(fields[5]))
	}
	if micros := fields[n]; scale > 0 {
		for range maxFraction - scale {
			micros *= 10
		}
		b = le.AppendUint32(b, micros)
	}
	b[start] = byte(len(b) - start - 1)
	return b
}

// Literals returns a row as values that can go back into a statement.
func (s *Set) Literals(row int) []sqltext.Literal {
	values := make([]sqltext.Literal, len(s.vectors))
	for i, v := range s.vectors {
		if v.Null(row) {
			continue
		}
		values[i] = sqltext.Literal{Kind: sqltext.TextLiteral, Text: string(v.AppendText(nil, row))}
		switch s.Columns[i].Type {
		case gomysql.MYSQL_TYPE_TINY, gomysql.MYSQL_TYPE_SHORT, gomysql.MYSQL_TYPE_LONG, gomysql.MYSQL_TYPE_LONGLONG:
			values[i].Kind = sqltext.IntegerLiteral
		case gomysql.MYSQL_TYPE_NEWDECIMAL:
			values[i].Kind = sqltext.DecimalLiteral
		case gomysql.MYSQL_TYPE_FLOAT, gomysql.MYSQL_TYPE_DOUBLE:
			if values[i].Kind = sqltext.FloatLiteral; !strings.ContainsAny(values[i].Text, ".en") {
				values[i].Text += "e0"
			}
		}
	}
	return values
}
