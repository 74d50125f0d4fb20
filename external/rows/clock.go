package rows

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"time"
)

// A clock is a date and a time of day as they were written.
type clock struct {
	year, month, day, hour, minute, second, nanos int
	hasOffset                                     bool
	offset                                        time.Duration
}

var monthDays = [...]int{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

func (c *clock) exists() bool {
	if c.month < 1 || c.month > 12 || c.day < 1 || c.hour > 23 || c.minute > 59 || c.second > 59 {
		return false
	}
	return c.day <= monthDays[c.month-1] || c.month == 2 && c.day == 29 && c.year%4 == 0 && (c.year%100 != 0 || c.year%400 == 0)
}

func (c *clock) inUTC() time.Time {
	return time.Date(c.year, time.Month(c.month), c.day, c.hour, c.minute, c.second, c.nanos, time.UTC)
}

// shaped reports whether text is pattern with any digit for each 0.
func shaped(text []byte, pattern string) bool {
	if len(text) != len(pattern) {
		return false
	}
	for i, b := range text {
		if want := pattern[i]; b != want && (want != '0' || b-'0' > 9) {
			return false
		}
	}
	return true
}

func atoi(digits []byte) (n int) {
	for _, d := range digits {
		n = n*10 + int(d-'0')
	}
	return n
}

// parseISO reads the spellings that programs write, without allocating.
func parseISO(text []byte) (c clock, ok bool) {
	if len(text) < dateLength || !shaped(text[:dateLength], "0000-00-00") {
		return c, false
	}
	c.year, c.month, c.day = atoi(text[:4]), atoi(text[5:7]), atoi(text[8:10])
	if len(text) == dateLength {
		return c, true
	}
	if len(text) < secondsLength || text[10] != ' ' && text[10] != 'T' || !shaped(text[11:secondsLength], "00:00:00") {
		return c, false
	}
	c.hour, c.minute, c.second = atoi(text[11:13]), atoi(text[14:16]), atoi(text[17:19])
	rest := text[secondsLength:]
	if len(rest) > 0 && rest[0] == '.' {
		var fraction []byte
		if fraction, rest = leadingDigits(rest[1:]); len(fraction) == 0 || len(fraction) > maxTimeScale {
			return c, false
		}
		c.nanos = atoi(fraction) * nanosPer[len(fraction)]
	}
	return c, c.setOffset(rest)
}

func (c *clock) setOffset(text []byte) bool {
	c.hasOffset = len(text) > 0
	if len(text) == 0 || string(text) == "Z" {
		return true
	}
	negative, digits := cutSign(text)
	if len(digits) == len(text) || !shaped(digits, "00:00") && !shaped(digits, "00") && !shaped(digits, "0000") {
		return false
	}
	hours, minutes := atoi(digits[:2]), 0
	if len(digits) > 2 {
		minutes = atoi(digits[len(digits)-2:])
	}
	if c.offset = time.Duration(hours*60+minutes) * time.Minute; negative {
		c.offset = -c.offset
	}
	return hours < 24 && minutes < 60
}

const timeOfDay = `(?:(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9})0*)?)? ?([AP]M)? ?(?:UTC|GMT|(Z|[+-][\d:]+))?)?$`

// datePatterns are the other spellings, in upper case, with the groups that hold the year, month and day.
var datePatterns = []struct {
	*regexp.Regexp
	year, month, day int
}{
	{regexp.MustCompile(`^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?` + timeOfDay), 1, 2, 3},
	{regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)` + timeOfDay), 1, 2, 3},
	{regexp.MustCompile(`^(\d\d?)[- ]([A-Z]{3,9})\.?[- ](\d{4})` + timeOfDay), 3, 2, 1},
	{regexp.MustCompile(`^([A-Z]{3,9})\.? (\d\d?),? (\d{4})` + timeOfDay), 3, 1, 2},
}

var yearLast = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d\d`)

// parseClock reads the spellings of people and spreadsheets that have one meaning.
func parseClock(text []byte) (c clock, err error) {
	text = bytes.ToUpper(bytes.TrimSpace(text))
	for _, p := range datePatterns {
		m := p.FindSubmatch(text)
		if m == nil {
			continue
		}
		c = clock{year: atoi(m[p.year]), month: monthNumber(m[p.month]), day: atoi(m[p.day]),
			hour: atoi(m[4]), minute: atoi(m[5]), second: atoi(m[6]), nanos: atoi(m[7]) * nanosPer[len(m[7])]}
		if half := string(m[8]); half != "" {
			if c.hour > 12 {
				break
			}
			if c.hour %= 12; half == "PM" {
				c.hour += 12
			}
		}
		if bytes.HasSuffix(text, []byte("UTC")) || bytes.HasSuffix(text, []byte("GMT")) {
			m[9] = []byte("Z")
		}
		if c.setOffset(m[9]) {
			return c, nil
		}
	}
	// Even 13/02/2031 is refused: the rest of its file would be.
	if yearLast.Match(text) {
		return c, errors.New("the order of its day, month and year is ambiguous; write it as YYYY-MM-DD")
	}
	return c, errors.New("it is not written as YYYY-MM-DD or YYYY-MM-DD hh:mm:ss")
}

// monthNumber reads digits, or the start of an English name in upper case. It returns 0 for anything else.
func monthNumber(text []byte) int {
	if text[0] <= '9' {
		return atoi(text)
	}
	for m := time.January; m <= time.December; m++ {
		if strings.HasPrefix(strings.ToUpper(m.String()), string(text)) {
			return int(m)
		}
	}
	return 0
}
