package mysql

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/sqltext"
)

// LastStatement is the id by which MariaDB's clients name the statement prepared last.
const LastStatement = math.MaxUint32

// StatementID returns the statement that a COM_STMT_ command names. Here and
// below, a payload starts with the command's byte.
func StatementID(payload []byte) uint32 {
	f := fields{rest: payload}
	f.bytes(1)
	return uint32(f.fixed(4))
}

// Parameters is what a prepared statement remembers from one command to the next.
type Parameters struct {
	// Count is the number of its ? marks.
	Count int
	// types has two bytes for each. Clients send them only when they change.
	types []byte
	// long holds the values sent ahead of an execution. Sending has no reply, so its fault waits too.
	long      map[int][]byte
	longSize  int
	longFault *Error
}

// An Execution is a COM_STMT_EXECUTE.
type Execution struct {
	// Cursor asks that the rows be held back for COM_STMT_FETCH.
	Cursor bool
	Values []sqltext.Literal
}

func badArguments(format string, args ...any) *Error {
	return NewError(gomysql.ER_WRONG_ARGUMENTS, "Incorrect arguments to COM_STMT_EXECUTE: "+fmt.Sprintf(format, args...))
}

// AddLongData takes a COM_STMT_SEND_LONG_DATA. Past limit bytes in all, the next execution fails.
func (p *Parameters) AddLongData(payload []byte, limit int) {
	f := fields{rest: payload}
	f.bytes(5)
	i := int(f.fixed(2))
	switch p.longSize += len(f.rest); {
	case f.short || i >= p.Count:
		p.longFault = badArguments("data was sent for a parameter that does not exist")
	case p.longSize > limit:
		p.longFault = NewError(gomysql.ER_NET_PACKET_TOO_LARGE, fmt.Sprintf("The parameters are longer than %d bytes", limit))
	case p.long == nil:
		p.long = map[int][]byte{i: slices.Clone(f.rest)}
	default:
		p.long[i] = append(p.long[i], f.rest...)
	}
}

// Reset drops the long data, as COM_STMT_RESET and every execution do.
func (p *Parameters) Reset() { p.long, p.longSize, p.longFault = nil, 0, nil }

// Decode reads a COM_STMT_EXECUTE, and keeps no part of payload. Its error is an *Error for the client.
func (p *Parameters) Decode(payload []byte) (Execution, error) {
	defer p.Reset()
	f := fields{rest: payload}
	f.bytes(5)
	e := Execution{Cursor: f.fixed(1)&1 != 0, Values: make([]sqltext.Literal, p.Count)}
	f.bytes(4) // iterations: always one
	nulls := f.bytes(uint64(p.Count+7) / 8)
	if p.Count > 0 && f.fixed(1) != 0 {
		p.types = slices.Clone(f.bytes(2 * uint64(p.Count)))
	}
	switch {
	case p.longFault != nil:
		return e, p.longFault
	case f.short:
		return e, badArguments("the packet is cut short")
	case len(p.types) < 2*p.Count:
		return e, badArguments("the types of the parameters were never sent")
	}
	for i := range e.Values {
		kind, unsigned := p.types[2*i], p.types[2*i+1]&0x80 != 0
		if data, sent := p.long[i]; sent {
			e.Values[i] = stringValue(kind, data)
		} else if nulls[i/8]>>(i%8)&1 == 0 {
			var ok bool
			if e.Values[i], ok = f.value(kind, unsigned); !ok || f.short {
				return e, badArguments("parameter %d is no valid value of type %d", i+1, kind)
			}
		}
	}
	return e, nil
}

var (
	integerSizes = map[byte]uint64{
		gomysql.MYSQL_TYPE_TINY: 1, gomysql.MYSQL_TYPE_SHORT: 2, gomysql.MYSQL_TYPE_YEAR: 2,
		gomysql.MYSQL_TYPE_INT24: 4, gomysql.MYSQL_TYPE_LONG: 4, gomysql.MYSQL_TYPE_LONGLONG: 8,
	}
	decimalText = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?$`)
)

// value reads one value of the binary protocol.
func (f *fields) value(kind byte, unsigned bool) (_ sqltext.Literal, ok bool) {
	if size := integerSizes[kind]; size > 0 {
		n, spare := f.fixed(size), 64-8*size
		if unsigned {
			return sqltext.Literal{Kind: sqltext.IntegerLiteral, Text: strconv.FormatUint(n, 10)}, true
		}
		return sqltext.Literal{Kind: sqltext.IntegerLiteral, Text: strconv.FormatInt(int64(n<<spare)>>spare, 10)}, true
	}
	switch kind {
	case gomysql.MYSQL_TYPE_NULL:
		return sqltext.Literal{}, true
	case gomysql.MYSQL_TYPE_FLOAT:
		return floatValue(float64(math.Float32frombits(uint32(f.fixed(4)))))
	case gomysql.MYSQL_TYPE_DOUBLE:
		return floatValue(math.Float64frombits(f.fixed(8)))
	}
	data := f.bytes(f.length())
	switch kind {
	case gomysql.MYSQL_TYPE_DECIMAL, gomysql.MYSQL_TYPE_NEWDECIMAL:
		return decimalValue(string(data))
	case gomysql.MYSQL_TYPE_DATE, gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_TIMESTAMP:
		return dateValue(kind, fields{rest: data}), slices.Contains([]int{0, 4, 7, 11}, len(data))
	case gomysql.MYSQL_TYPE_TIME:
		return timeValue(fields{rest: data}), slices.Contains([]int{0, 8, 12}, len(data))
	}
	return stringValue(kind, data), kind == gomysql.MYSQL_TYPE_VARCHAR || kind == gomysql.MYSQL_TYPE_BIT || kind >= gomysql.MYSQL_TYPE_JSON
}

func floatValue(x float64) (sqltext.Literal, bool) {
	return sqltext.Literal{Kind: sqltext.FloatLiteral, Text: strconv.FormatFloat(x, 'e', -1, 64)}, !math.IsNaN(x) && !math.IsInf(x, 0)
}

// decimalValue writes out the exponent with which Python and Java spell some decimals.
func decimalValue(text string) (sqltext.Literal, bool) {
	parts := decimalText.FindStringSubmatch(text)
	if parts == nil || len(text) > 100 {
		return sqltext.Literal{}, false
	}
	if parts[2] != "" {
		exact, _ := new(big.Rat).SetString(text)
		digits, _ := exact.FloatPrec()
		text = exact.FloatString(digits)
	}
	return sqltext.Literal{Kind: sqltext.DecimalLiteral, Text: text}, true
}

// dateValue reads a date. The fields that its sender left off the end are zero.
func dateValue(kind byte, f fields) sqltext.Literal {
	date := fmt.Sprintf("%04d-%02d-%02d", f.fixed(2), f.fixed(1), f.fixed(1))
	if kind == gomysql.MYSQL_TYPE_DATE {
		return sqltext.Literal{Kind: sqltext.DateLiteral, Text: date}
	}
	return sqltext.Literal{Kind: sqltext.DateTimeLiteral, Text: date + " " + f.clock(0)}
}

func timeValue(f fields) sqltext.Literal {
	sign := ""
	if f.fixed(1) != 0 {
		sign = "-"
	}
	return sqltext.Literal{Kind: sqltext.TimeLiteral, Text: sign + f.clock(f.fixed(4))}
}

func (f *fields) clock(days uint64) string {
	text := fmt.Sprintf("%02d:%02d:%02d", 24*days+f.fixed(1), f.fixed(1), f.fixed(1))
	if micros := f.fixed(4); micros != 0 {
		text += fmt.Sprintf(".%06d", micros)
	}
	return text
}

func stringValue(kind byte, data []byte) sqltext.Literal {
	if gomysql.MYSQL_TYPE_TINY_BLOB <= kind && kind <= gomysql.MYSQL_TYPE_BLOB {
		return sqltext.Literal{Kind: sqltext.BytesLiteral, Text: string(data)}
	}
	return sqltext.Literal{Kind: sqltext.TextLiteral, Text: string(data)}
}
