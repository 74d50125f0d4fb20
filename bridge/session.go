package bridge

import (
	"math"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/charset"

	"sluice/bridge/result"
	"sluice/protocol/mysql"
	"sluice/sqltext"
)

// Version is the server that the route claims to be. From 8.0.30 on, drivers expect the name utf8mb3, which breaks older ones.
const (
	Version       = "8.0.28-Sluice"
	versionNumber = 80028
)

const noLimit = math.MaxUint64

// A Session is the state that MySQL would keep for a connection.
type Session struct {
	// User is whom statements run as.
	User string
	// Database and zone are the backend's, as Follow was last told. systemZone is the one that it began with.
	Database, zone, systemZone string
	id                         uint32
	maxPacket                  int

	// variables are the system variables that have been set, and settings those of ClickHouse's, as SQL.
	variables, settings map[string]string
	userVariables       map[string]sqltext.Literal
	// These follow from the variables.
	mode                         sqltext.Mode
	plainBackslash               bool
	clientCharset, resultCharset result.Charset
	selectLimit                  uint64

	transaction
	warnings []warning
	rowCount int64
	// restoreRefused means that the dump being restored has met a table that it may not replace.
	restoreRefused bool
}

// A transaction is what the client believes to be one. ClickHouse applies each write at once.
type transaction struct {
	open, readOnly bool
	// wrote means that a write has succeeded, and tried that one has been sent.
	wrote, tried bool
}

type warning struct {
	level   string
	code    uint16
	message string
}

// NewSession starts a session in the character set of a client's collation.
func NewSession(id uint32, collation uint16, maxPacket int) (_ *Session, err error) {
	defer catch(&err)
	s := &Session{id: id, maxPacket: maxPacket, selectLimit: noLimit, rowCount: -1,
		variables: map[string]string{}, settings: map[string]string{}, userVariables: map[string]sqltext.Literal{},
		mode: sqltext.Mode{Dialect: sqltext.MySQL, Version: versionNumber, Session: sqltext.NewSession("", "utf8mb4")}}
	name := "utf8mb4" // a server takes its default for a collation that it does not know
	if known, err := charset.GetCollationByID(int(collation)); err == nil {
		name = known.CharsetName
	}
	t := &translator{Session: s, Statement: &Statement{}}
	t.setCharset(node{text: name})
	return s, s.applySet(t.assignments, nil)
}

// Follow records the backend's current database and time zone.
func (s *Session) Follow(database, zone string) {
	if s.Database, s.zone = database, zone; s.systemZone == "" {
		s.systemZone = zone
	}
}

// ZoneOf returns the time zone in which a statement's result shows moments.
func (s *Session) ZoneOf(st *Statement) string {
	if st.Zone != "" {
		return st.Zone
	}
	return s.zone
}

// Charset returns the one in which the client wants its results.
func (s *Session) Charset() result.Charset { return s.resultCharset }

// Restore returns the statement that gives a new backend connection this session's settings, if it has any.
func (s *Session) Restore() string {
	if len(s.settings) == 0 {
		return ""
	}
	return setSQL(s.settings)
}

// OK returns the end of a reply.
func (s *Session) OK(rows uint64) mysql.OK {
	ok := mysql.OK{Rows: rows, Warnings: uint16(len(s.warnings))}
	if s.autocommits() {
		ok.Status |= gomysql.SERVER_STATUS_AUTOCOMMIT
	}
	if s.open || s.tried {
		ok.Status |= gomysql.SERVER_STATUS_IN_TRANS
	}
	if s.plainBackslash { // by this, drivers know how to escape
		ok.Status |= gomysql.SERVER_STATUS_NO_BACKSLASH_ESCAPED
	}
	return ok
}

func (s *Session) autocommits() bool { return s.variables["autocommit"] != "OFF" }

// maxWarnings is MySQL's default.
const maxWarnings = 1024

// Warn adds a warning to those of the statement.
func (s *Session) Warn(message string) {
	if len(s.warnings) < maxWarnings {
		s.warnings = append(s.warnings, warning{"Warning", gomysql.ER_UNKNOWN_ERROR, message})
	}
}

// Failed records the error that ended a statement.
func (s *Session) Failed(e *mysql.Error) {
	s.warnings, s.rowCount = []warning{{"Error", e.Code, e.Message}}, -1
	s.restoreRefused = s.restoreRefused || e == errRestore
}

// A Backend runs ClickHouse SQL as the session's user, and returns its first row if it has one.
type Backend func(sql string) ([]sqltext.Literal, error)

// Apply does the session's part of a statement. Unless it fails, the statement's SQL is then to be sent.
func (s *Session) Apply(st *Statement, backend Backend) (err error) {
	defer catch(&err)
	if !st.diagnostic {
		s.warnings = nil
	}
	if st.effect != reads && (s.readOnly || s.variables["transaction_read_only"] == "ON") {
		fail(gomysql.ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION, "Cannot execute statement in a READ ONLY transaction")
	}
	switch st.action {
	case "SET":
		return s.applySet(st.assignments, backend)
	case "BEGIN":
		s.transaction = transaction{open: true, readOnly: s.readOnly && !s.open || st.argument == "read only"}
	case "COMMIT":
		s.transaction = transaction{}
	case "ROLLBACK":
		s.rollBack(st.argument == "")
	case "":
		s.tried = s.tried || st.effect == writes && (s.open || !s.autocommits())
	}
	if strings.HasPrefix(st.argument, "ClickHouse") {
		s.Warn("Sluice: " + st.argument)
	}
	return nil
}

func (s *Session) rollBack(ends bool) {
	undone := s.transaction
	if ends {
		s.transaction = transaction{}
	}
	const cannot = "ClickHouse has no transactions, so ROLLBACK cannot undo a write: "
	if undone.wrote {
		fail(gomysql.ER_WARNING_NOT_COMPLETE_ROLLBACK, cannot+"what this one wrote has been kept")
	} else if undone.tried { // an error here would hide the one that the client is handling
		s.warnings = append(s.warnings, warning{"Warning", gomysql.ER_WARNING_NOT_COMPLETE_ROLLBACK, "Sluice: " + cannot + "a write that failed part of the way may have left rows"})
	}
}

// Done records that a statement has succeeded, with the rows that it changed, or -1 if it gave a result.
func (s *Session) Done(st *Statement, rows int64) {
	s.restoreRefused = s.restoreRefused && s.restoring()
	s.rowCount, s.wrote = rows, s.wrote || s.tried && st.effect == writes
	if st.effect == defines || st.SQL != "" && !s.open && s.autocommits() {
		s.transaction = transaction{}
	}
}
