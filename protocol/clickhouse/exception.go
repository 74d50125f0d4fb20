package clickhouse

import (
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"
)

// An Exception is an error in ClickHouse's terms.
type Exception struct {
	Code    int32
	Message string
}

func (e *Exception) Error() string { return e.Message + " (code " + strconv.Itoa(int(e.Code)) + ")" }

// The codes of the exceptions that Sluice acts on.
const (
	UnknownTable         = 60
	SyntaxError          = 62
	UnknownDatabase      = 81
	UnknownUser          = 192
	WrongPassword        = 193
	NoDefinition         = 390
	AuthenticationFailed = 516
)

// ExceptionOf returns the exception in err, and whether there is one with one of the codes.
func ExceptionOf(err error, codes ...int32) (*Exception, bool) {
	x, ok := errors.AsType[*Exception](err)
	return x, ok && slices.Contains(codes, x.Code)
}

// WriteException sends e.
func (c *Conn) WriteException(x *Exception) error {
	e := encoder(binary.LittleEndian.AppendUint32([]byte{serverException}, uint32(x.Code)))
	e.text("DB::Exception", "DB::Exception: "+x.Message, "")
	e.raw(0) // no nested exception
	return c.send(e)
}

// refusal reads the body of an exception packet, and returns it or the error in reading it.
func (d *decoder) refusal() error {
	x := &Exception{Code: int32(d.fixed(4))}
	d.skipStrings(1) // its class
	x.Message = strings.TrimPrefix(d.text(maxMessage), "DB::Exception: ")
	d.skipStrings(1)      // its stack
	for d.fixed(1) != 0 { // old servers nest the causes
		d.skip(1, 4)
		d.skipStrings(3)
	}
	if d.err != nil {
		return d.err
	}
	return x
}
