package rows

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// lenientType matches the types that pass as text, and whose values MySQL changes without a warning.
var lenientType = regexp.MustCompile(`^(?:time(?:\((\d)\))?|(?:float|double)\(\d+,(\d+)\).*|year(?:\(4\))?|(?:enum|set)\((?s:.*))$`)

// lenient marks such a type, and gives it the digits that it keeps after the point.
func lenient(t Type) Type {
	if m := lenientType.FindStringSubmatch(t.Name); m != nil {
		t.Range = MySQLRange
		t.Scale, _ = strconv.Atoi(m[1] + m[2])
	}
	return t
}

// checkLenient refuses a value that MySQL would store as another. What else is wrong with one, MySQL warns of.
func (t *Type) checkLenient(text []byte) error {
	text = bytes.TrimSpace(text)
	digits, rest := leadingDigits(bytes.TrimPrefix(text, []byte("+")))
	var places int
	switch t.Name[:3] {
	case "yea":
		if len(digits) != 4 || len(bytes.TrimRight(rest, "0")) > 1 {
			return errors.New("it is not a year of four digits")
		}
	case "enu", "set":
		if len(digits) > 0 && len(rest) == 0 && !strings.Contains(t.Name, "'"+string(text)+"'") {
			return errors.New("it is not one of the values, and MySQL would take it for their position")
		}
	case "tim":
		_, fraction, _ := bytes.Cut(text, []byte("."))
		fraction, _ = leadingDigits(fraction)
		places = len(bytes.TrimRight(fraction, "0"))
	default:
		n, err := parseNumber(text)
		if err != nil {
			return err
		}
		if start, end := n.significant(); start < end {
			places = end - len(n.whole) - n.exponent
		}
		if places > t.Scale && strings.HasPrefix(t.Name, "double") {
			if _, ok := StoredDouble(text, t.Scale); ok {
				return nil
			}
		}
	}
	if places > t.Scale {
		return fmt.Errorf("it has %d digits after the point", places)
	}
	return nil
}

// StoredDouble reads a number, and reports whether a double(m,d) keeps it as it is. MySQL
// rounds the distance from the integer below, so that -0.07 is -0.06999999999999995 there.
func StoredDouble(text []byte, scale int) (float64, bool) {
	value, err := strconv.ParseFloat(string(text), 64)
	below, unit := math.Floor(value), math.Pow10(scale)
	return value, err == nil && value == below+math.RoundToEven((value-below)*unit)/unit
}
