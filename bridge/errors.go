package bridge

import (
	"cmp"
	"fmt"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/clickhouse"
	"sluice/protocol/mysql"
)

// Errorf returns an error of Sluice's own, under one of MySQL's codes.
func Errorf(code uint16, format string, args ...any) *mysql.Error {
	return mysql.NewError(code, "Sluice: "+fmt.Sprintf(format, args...))
}

// fail ends a translation from any depth. Each exported function that can reach it defers catch.
func fail(code uint16, format string, args ...any) { panic(Errorf(code, format, args...)) }

func unsupported(format string, args ...any) { fail(gomysql.ER_NOT_SUPPORTED_YET, format, args...) }

func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case *mysql.Error:
		*err = cause
	default:
		panic(cause)
	}
}

// The codes that go-mysql has no name for.
const (
	errQueryTimeout    = 3024
	errOutOfRange      = gomysql.ER_DATA_OUT_OF_RANGE
	errReadOnlyAccount = gomysql.ER_OPTION_PREVENTS_STATEMENT
)

// mysqlCodes gives MySQL's code for each exception that tools tell from the rest.
var mysqlCodes = map[int32]uint16{
	6: gomysql.ER_TRUNCATED_WRONG_VALUE, 16: gomysql.ER_BAD_FIELD_ERROR, 27: gomysql.ER_TRUNCATED_WRONG_VALUE,
	38: gomysql.ER_TRUNCATED_WRONG_VALUE, 41: gomysql.ER_TRUNCATED_WRONG_VALUE, 42: gomysql.ER_WRONG_PARAMCOUNT_TO_NATIVE_FCT,
	46: gomysql.ER_SP_DOES_NOT_EXIST, 47: gomysql.ER_BAD_FIELD_ERROR, 48: gomysql.ER_NOT_SUPPORTED_YET,
	57: gomysql.ER_TABLE_EXISTS_ERROR, 60: gomysql.ER_NO_SUCH_TABLE, 62: gomysql.ER_PARSE_ERROR,
	81: gomysql.ER_BAD_DB_ERROR, 82: gomysql.ER_DB_CREATE_EXISTS, 115: gomysql.ER_UNKNOWN_SYSTEM_VARIABLE,
	153: gomysql.ER_DIVISION_BY_ZERO, 159: errQueryTimeout, 164: errReadOnlyAccount,
	215: gomysql.ER_WRONG_FIELD_WITH_GROUP, 349: gomysql.ER_BAD_NULL_ERROR, 390: gomysql.ER_NO_SUCH_TABLE,
	394: gomysql.ER_QUERY_INTERRUPTED, 407: errOutOfRange, 497: gomysql.ER_TABLEACCESS_DENIED_ERROR,
}

// ErrorOf returns an exception as a MySQL client should get it.
func ErrorOf(x *clickhouse.Exception) *mysql.Error {
	return mysql.NewError(cmp.Or(mysqlCodes[x.Code], gomysql.ER_UNKNOWN_ERROR), x.Error())
}
