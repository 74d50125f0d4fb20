package clickhouse

import (
	"fmt"
	"strconv"
	"strings"
)

// A Setting is a setting or a parameter of a query.
type Setting struct {
	Name, Value string
	flags       uint64
	// numeric says that old revisions carry Value as an integer.
	numeric bool
}

// Integer returns a setting of a query of Sluice's own.
func Integer(name string, value int) Setting {
	return Setting{Name: name, Value: strconv.Itoa(value), numeric: true}
}

// An Encoding is how a client from before 2020 sends a setting's value. The
// packet does not say; both ends go by the setting's type.
type Encoding uint8

// The encodings.
const (
	UnknownEncoding Encoding = iota
	AsInteger
	AsString
)

// Encodings returns the encoding that the server expects for a setting.
type Encodings func(name string) (Encoding, error)

// EncodingOf derives a setting's encoding from its row in system.settings.
// Servers older than 20.4 have no column for the type.
func EncodingOf(name, typeName, value string) Encoding {
	_, err := strconv.ParseFloat(value, 64)
	numeric := err == nil || strings.Contains(value, "auto(")
	switch strings.TrimPrefix(typeName, "Setting") {
	case "Bool", "UInt32", "UInt64", "Int32", "Int64", "NonZeroUInt64", "UInt64Auto", "BoolAuto", "MaxThreads", "Seconds", "Milliseconds":
		return AsInteger
	case "Float", "Double", "FloatAuto", "String", "Char":
		return AsString
	case "Map":
		return UnknownEncoding
	case "":
		if numeric && !strings.Contains(value, ".") && !wholeFloats[name] {
			return AsInteger
		}
		return AsString
	}
	if numeric {
		return UnknownEncoding
	}
	return AsString // one of the many enumerations
}

// wholeFloats are old servers' fractional settings whose defaults look like integers.
var wholeFloats = map[string]bool{
	"max_streams_to_max_threads_ratio": true, "max_streams_multiplier_for_merge_tables": true,
	"input_format_allow_errors_ratio": true, "memory_tracker_fault_probability": true,
}

func (d *decoder) settings(limit int, encodings Encodings) []Setting {
	const overhead = 64 // keeps a flood of empty settings within the limit too
	var list []Setting
	for {
		s := Setting{Name: d.short()}
		if s.Name == "" {
			return list
		}
		if d.revision >= settingsAsStrings {
			s.flags, s.Value = d.varint(), d.text(limit)
		} else {
			d.oldSetting(&s, encodings)
		}
		if limit -= overhead + len(s.Name) + len(s.Value); limit < 0 {
			d.fail(ErrTooLarge)
		}
		list = append(list, s)
	}
}

func (d *decoder) oldSetting(s *Setting, encodings Encodings) {
	switch encoding, err := encodings(s.Name); {
	case err != nil:
		d.fail(err)
	case encoding == AsInteger:
		s.numeric, s.Value = true, strconv.FormatUint(d.varint(), 10)
	case encoding == AsString:
		s.Value = d.short()
	default:
		d.fail(fmt.Errorf("the setting %s is unknown to the backend, or from a client this old is %w", s.Name, ErrUnsupported))
	}
}

func (e *encoder) settings(list []Setting, revision Revision) {
	for _, s := range list {
		if e.text(s.Name); revision >= settingsAsStrings {
			e.varint(s.flags)
		}
		if s.numeric && revision < settingsAsStrings {
			n, _ := strconv.ParseUint(s.Value, 10, 64)
			e.varint(n)
		} else {
			e.text(s.Value)
		}
	}
	e.text("")
}
