package bridge

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/bridge/result"
	"sluice/protocol/clickhouse"
	"sluice/sqltext"
)

// maxVariableBytes bounds what the variables of one session hold.
const maxVariableBytes = 4 << 20

// applySet makes all of the assignments or none.
func (s *Session) applySet(assignments []assignment, backend Backend) error {
	next := *s
	next.variables, next.userVariables, next.settings = maps.Clone(s.variables), maps.Clone(s.userVariables), maps.Clone(s.settings)
	changed := map[string]string{}
	for _, a := range assignments {
		name, v, known := lookUp(a.name)
		if !known && !a.user && name != nextTransaction {
			if changed[a.name] = a.query; a.reset {
				changed[a.name] = "DEFAULT"
			}
			continue
		}
		if a.query != "" {
			row, err := backend(a.query)
			if err != nil {
				return err
			}
			a.value = append(row, sqltext.Literal{})[0]
		}
		switch {
		case a.user:
			next.userVariables[a.name] = a.value
		case name == nextTransaction:
			next.readOnly = a.value.Text == "true"
		case a.reset:
			next.assign(name, v, v.initial, changed)
		default:
			next.assign(name, v, a.value.Text, changed)
		}
	}
	size := 0
	for name, value := range next.userVariables {
		size += 100 + len(name) + len(value.Text)
	}
	if size > maxVariableBytes {
		fail(gomysql.ER_TOO_LONG_STRING, "a session's variables may hold %d MB", maxVariableBytes>>20)
	}
	if len(changed) > 0 {
		if _, err := backend(setSQL(changed)); err != nil {
			return err
		}
		maps.Copy(next.settings, changed)
	}
	next.Database, next.zone = s.Database, s.zone // the backend has just been asked
	*s = next
	return nil
}

func setSQL(settings map[string]string) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		items = append(items, quoteName(name)+" = "+settings[name])
	}
	return "SET " + strings.Join(items, ", ")
}

var switches = map[string]string{"ON": "ON", "1": "ON", "TRUE": "ON", "OFF": "OFF", "0": "OFF", "FALSE": "OFF"}

// assign sets a system variable, and adds to changed the settings of ClickHouse's that make it take effect.
func (s *Session) assign(name string, v systemVariable, value string, changed map[string]string) {
	wrong := func(why string) {
		fail(gomysql.ER_WRONG_VALUE_FOR_VAR, "Variable '%s' can't be set to the value of '%s'%s", name, value, why)
	}
	if state := switches[strings.ToUpper(value)]; v.isSwitch() && state != "" {
		value = state
	} else if v.isSwitch() && !strings.HasPrefix(name, "session_track_") || isCount(v.initial) && !isCount(value) {
		wrong("")
	}
	switch v.kind {
	case "fixed":
		fail(gomysql.ER_INCORRECT_GLOBAL_LOCAL_VAR, "Variable '%s' is a read only variable", name)
	case "only":
		if !strings.EqualFold(value, v.initial) {
			wrong(": on ClickHouse it would have no effect")
		}
	case "autocommit":
		if value == "ON" && s.value(name, false) == "OFF" {
			s.transaction = transaction{}
		}
	case "charset":
		value = strings.ToLower(value)
		charset, known := result.Charsets[value]
		switch {
		case name == "character_set_results" && value == "":
			s.resultCharset = result.Charsets["utf8mb4"]
		case !known:
			fail(gomysql.ER_UNKNOWN_CHARACTER_SET, "the character set '%s' is not supported on ClickHouse; use utf8mb4", value)
		case name == "character_set_results":
			s.resultCharset = charset
		default:
			s.clientCharset = charset
		}
	case "mode":
		modes := strings.FieldsFunc(strings.ToUpper(value), func(c rune) bool { return c == ',' || c == ' ' })
		if slices.Contains(modes, "ANSI") {
			modes = append(modes, "ANSI_QUOTES")
		}
		value = strings.Join(slices.Compact(slices.Sorted(slices.Values(modes))), ",")
		s.mode.Session, s.plainBackslash = sqltext.NewSession(value, "utf8mb4"), slices.Contains(modes, "NO_BACKSLASH_ESCAPES")
	case "limit":
		s.selectLimit, _ = strconv.ParseUint(value, 10, 64)
	case "timeout": // in milliseconds, where ClickHouse's is in seconds
		if milliseconds, _ := strconv.ParseFloat(value, 64); milliseconds > 0 {
			changed[name] = strconv.FormatFloat(milliseconds/1000, 'f', -1, 64)
		} else if s.settings[name] != "" {
			changed[name] = "DEFAULT"
		}
	case "zone":
		zone := zoneName(value, s.systemZone)
		if _, err := clickhouse.LoadZone(zone); err != nil || zone == "" || zone == "Local" {
			fail(gomysql.ER_UNKNOWN_TIME_ZONE, "Unknown or incorrect time zone: '%s'", value)
		}
		if zone != s.zone { // an account that may change no setting can still name the zone that it has
			changed["session_timezone"] = quote(zone)
		}
	}
	s.variables[name] = value
}
