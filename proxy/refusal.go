package proxy

import (
	"errors"
	"net/http"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/chhttp"
	"sluice/protocol/clickhouse"
	"sluice/protocol/mysql"
	"sluice/rewrite"
)

// codes gives each cause the code that the backends use for the like.
var codes = map[rewrite.Cause]struct {
	// label is for the metrics and the audit log.
	label      string
	mysql      uint16
	clickhouse int32
	name       string
	status     int
}{
	rewrite.Denied:        {"denied", gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, 497, "ACCESS_DENIED", http.StatusForbidden},
	rewrite.Invalid:       {"invalid", gomysql.ER_WRONG_ARGUMENTS, 36, "BAD_ARGUMENTS", http.StatusBadRequest},
	rewrite.Unsupported:   {"unsupported", gomysql.ER_NOT_SUPPORTED_YET, 48, "NOT_IMPLEMENTED", http.StatusNotImplemented},
	rewrite.TooLarge:      {"too_large", gomysql.ER_NET_PACKET_TOO_LARGE, 229, "QUERY_IS_TOO_LARGE", http.StatusRequestEntityTooLarge},
	rewrite.NotOwner:      {"not_owner", gomysql.ER_KILL_DENIED_ERROR, 497, "ACCESS_DENIED", http.StatusForbidden},
	rewrite.NoSuchSession: {"no_such_session", gomysql.ER_NO_SUCH_THREAD, 372, "SESSION_NOT_FOUND", http.StatusNotFound},
	rewrite.BadLogin:      {"login", gomysql.ER_ACCESS_DENIED_ERROR, 516, "AUTHENTICATION_FAILED", http.StatusForbidden},
	rewrite.Unavailable:   {"unavailable", gomysql.ER_UNKNOWN_ERROR, 279, "ALL_CONNECTION_TRIES_FAILED", http.StatusServiceUnavailable},
	rewrite.Busy:          {"busy", gomysql.ER_CON_COUNT_ERROR, 202, "TOO_MANY_SIMULTANEOUS_QUERIES", http.StatusServiceUnavailable},
	rewrite.IDInUse:       {"id_in_use", 0, 216, "QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING", http.StatusInternalServerError},
	rewrite.Cancelled:     {"cancelled", gomysql.ER_QUERY_INTERRUPTED, 394, "QUERY_WAS_CANCELLED", http.StatusInternalServerError},
	rewrite.NoSuchTable:   {"no_such_table", gomysql.ER_NO_SUCH_TABLE, 60, "UNKNOWN_TABLE", http.StatusNotFound},
	rewrite.TableExists:   {"table_exists", gomysql.ER_TABLE_EXISTS_ERROR, 57, "TABLE_ALREADY_EXISTS", http.StatusInternalServerError},
	rewrite.BadData:       {"bad_data", gomysql.ER_TRUNCATED_WRONG_VALUE, 117, "INCORRECT_DATA", http.StatusBadRequest},
}

// causeOf classifies any error that a client is to be told of.
func causeOf(err error) rewrite.Cause {
	refusal, refused := errors.AsType[*rewrite.Refusal](err)
	switch {
	case refused:
		return refusal.Cause
	case errors.Is(err, mysql.ErrTooLarge), errors.Is(err, clickhouse.ErrTooLarge), errors.Is(err, chhttp.ErrTooLarge):
		return rewrite.TooLarge
	case errors.Is(err, mysql.ErrMalformed), errors.Is(err, clickhouse.ErrMalformed), errors.Is(err, chhttp.ErrMalformed):
		return rewrite.Invalid
	case errors.Is(err, mysql.ErrTLSRequired):
		return rewrite.BadLogin
	case errors.Is(err, clickhouse.ErrUnsupported):
		return rewrite.Unsupported
	}
	return rewrite.Unavailable
}

// The prefix tells Sluice's errors from the backend's, which pass as they are.
const prefix = "Sluice: "

func mysqlError(err error) *mysql.Error {
	if own, ok := errors.AsType[*mysql.Error](err); ok {
		return own
	}
	return mysql.NewError(codes[causeOf(err)].mysql, prefix+err.Error())
}

func exception(err error) *clickhouse.Exception {
	if own, ok := errors.AsType[*clickhouse.Exception](err); ok {
		return own
	}
	return &clickhouse.Exception{Code: codes[causeOf(err)].clickhouse, Message: prefix + err.Error()}
}

func httpError(err error) chhttp.Error {
	if own, ok := errors.AsType[*clickhouse.Exception](err); ok {
		return chhttp.Error{Exception: *own, Status: http.StatusInternalServerError}
	}
	code := codes[causeOf(err)]
	return chhttp.Error{Exception: clickhouse.Exception{Code: code.clickhouse, Message: prefix + err.Error()}, Status: code.status, Name: code.name}
}

var (
	errCrowded  = rewrite.Refusef(rewrite.Busy, "too many connections; see limits.connections")
	errTooLarge = rewrite.Refusef(rewrite.TooLarge, "the statement is longer than limits.statement_size")
)

// unlessLogged drops an error that logIn has already recorded.
func unlessLogged(err error) error {
	if refusal, ok := errors.AsType[*rewrite.Refusal](err); ok && refusal.Cause == rewrite.BadLogin {
		return nil
	}
	return err
}
