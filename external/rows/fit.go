package rows

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"
)

// Fit checks a value, of which nil is NULL, and returns its canonical spelling: text itself, or
// a part of it, where that will do, and else what it appended to dst, without dst's earlier
// bytes. A Timestamp without an offset is in zone, and a DateTime with one is moved there; nil is UTC.
func (c *Column) Fit(dst, text []byte, zone *time.Location) ([]byte, error) {
	if text == nil {
		if c.NotNull {
			return nil, ErrNull
		}
		return nil, nil
	}
	t, dst := &c.Type, dst[len(dst):]
	value := text
	var err error
	switch t.Kind {
	case Text:
		err = t.checkText(text)
	case Binary:
		if t.Length > 0 && len(text) > t.Length {
			err = fmt.Errorf("it has %d bytes", len(text))
		}
	case Bool:
		value, err = fitBool(dst, text)
	case Int:
		value, err = t.fitInt(dst, text)
	case Decimal:
		value, err = t.fitDecimal(dst, text)
	case Float:
		value, err = t.fitFloat(dst, text)
	case Date, DateTime, Timestamp:
		value, err = t.fitTime(dst, text, zone)
	case Other:
		if t.Range == MySQLRange {
			err = t.checkLenient(text)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not fit %s: %w", Quote(text), *t, err)
	}
	return value, nil
}

// Causes for which a caller may know a remedy.
var (
	ErrNull    = errors.New("NULL does not fit a NOT NULL column")
	ErrNotUTF8 = errors.New("it is not UTF-8")
)

func (t *Type) checkText(text []byte) error {
	switch {
	case !utf8.Valid(text):
		return ErrNotUTF8
	case t.Length > 0 && len(text) > t.Length && utf8.RuneCount(text) > t.Length:
		return fmt.Errorf("it has %d characters", utf8.RuneCount(text))
	case t.Bytes > 0 && len(text) > t.Bytes:
		return fmt.Errorf("it has %d bytes, and the column holds %d", len(text), t.Bytes)
	}
	return nil
}

var truths = map[string]byte{
	"1": '1', "true": '1', "t": '1', "yes": '1', "y": '1', "on": '1', "1.0": '1',
	"0": '0', "false": '0', "f": '0', "no": '0', "n": '0', "off": '0', "0.0": '0',
}

func fitBool(dst, text []byte) ([]byte, error) {
	if len(text) == 1 && text[0]|1 == '1' {
		return text, nil
	}
	digit, ok := truths[string(text)]
	if !ok {
		if digit, ok = truths[string(bytes.ToLower(bytes.TrimSpace(text)))]; !ok {
			return nil, errors.New("it is not true, false, 1 or 0")
		}
	}
	return append(dst, digit), nil
}

// Quote returns the start of a value for a message.
func Quote(text []byte) string {
	const most = 60
	if len(text) <= most {
		return strconv.Quote(string(text))
	}
	end := most
	for end > most-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return strconv.Quote(string(text[:end])) + "..."
}
