package mysql

import (
	"encoding/binary"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// An ExecutePacket is the payload of a COM_STMT_EXECUTE that is being relayed, or the start of it.
type ExecutePacket struct {
	Payload []byte
	// Count is the number of the statement's parameters.
	Count int
}

// executeHead is the command, the statement's id, the flags and the number of iterations.
const executeHead = 1 + 4 + 1 + 4

// flag is the offset of the byte that says whether types follow.
func (e ExecutePacket) flag() int { return executeHead + (e.Count+7)/8 }

// Reach is how much of the payload Types needs.
func (e ExecutePacket) Reach() int { return e.flag() + 1 + 2*e.Count }

// Types returns the parameters' types, two bytes each, or nil if they are those of the last execution.
func (e ExecutePacket) Types() []byte {
	if e.Count == 0 || len(e.Payload) < e.Reach() || e.Payload[e.flag()] == 0 {
		return nil
	}
	return e.Payload[e.flag()+1 : e.Reach()]
}

// WithTypes returns a whole payload that has none with those types put in.
func (e ExecutePacket) WithTypes(types []byte) []byte {
	if len(e.Payload) <= e.flag() {
		return e.Payload
	}
	return slices.Concat(e.Payload[:e.flag()], []byte{1}, types, e.Payload[e.flag()+1:])
}

// All reports whether a test holds for each argument that is not NULL. It is given the value only if
// that is a string. The payload must be whole, and no argument may have been sent as long data.
func (e ExecutePacket) All(types []byte, holds func(i int, fieldType byte, text []byte) bool) bool {
	if len(types) < 2*e.Count || len(e.Payload) <= e.flag() {
		return e.Count == 0
	}
	f := fields{rest: e.Payload[e.flag()+1+len(e.Types()):]}
	for i := range e.Count {
		var text []byte
		switch kind := types[2*i]; {
		case e.Payload[executeHead+i/8]>>(i%8)&1 != 0, kind == gomysql.MYSQL_TYPE_NULL:
			continue
		case kind == gomysql.MYSQL_TYPE_FLOAT:
			f.bytes(4)
		case kind == gomysql.MYSQL_TYPE_DOUBLE, kind == gomysql.MYSQL_TYPE_LONGLONG:
			f.bytes(8)
		case integerSizes[kind] > 0:
			f.bytes(integerSizes[kind])
		case kind == gomysql.MYSQL_TYPE_VARCHAR, kind >= gomysql.MYSQL_TYPE_TINY_BLOB:
			text = f.bytes(f.length())
		default:
			f.bytes(f.length())
		}
		if f.short || !holds(i, types[2*i], text) {
			return false
		}
	}
	return true
}

// SetStatementID changes the statement that a COM_STMT_ command names.
func SetStatementID(payload []byte, id uint32) {
	if len(payload) >= 1+4 {
		binary.LittleEndian.PutUint32(payload[1:], id)
	}
}
