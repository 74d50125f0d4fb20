package rows

import (
	"errors"
	"fmt"
	"time"
)

// The lengths of 2031-02-03 and of 2031-02-03 01:30:00.
const (
	dateLength    = 10
	secondsLength = 19
)

// nanosPer is the nanoseconds in the last digit of each scale.
var nanosPer = [maxTimeScale + 1]int{1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 100, 10, 1}

func (t *Type) fitTime(dst, text []byte, zone *time.Location) ([]byte, error) {
	if zone == nil {
		zone = time.UTC
	}
	c, ok := parseISO(text)
	if !ok {
		var err error
		if c, err = parseClock(text); err != nil {
			return nil, err
		}
	}
	if !c.exists() {
		return nil, errors.New("there is no such date or time")
	}
	if t.Kind == Date && c.hour+c.minute+c.second+c.nanos > 0 {
		return nil, errors.New("it has a time of day")
	}
	if c.nanos%nanosPer[t.Scale] != 0 {
		finer := *t
		for c.nanos%nanosPer[finer.Scale] != 0 {
			finer.Scale++
		}
		return nil, fmt.Errorf("its fraction of a second needs %s", finer)
	}
	if !ok || c.hasOffset || len(text) != t.timeLength() || t.Kind != Date && text[dateLength] != ' ' || t.Kind == Timestamp && zone != time.UTC {
		at := c.inUTC()
		switch {
		case t.Kind == Date:
		case c.hasOffset && t.Kind == DateTime:
			at = at.Add(-c.offset).In(zone)
		case c.hasOffset:
			at = at.Add(-c.offset)
		case t.Kind == Timestamp:
			if at, ok = instantAt(at, zone); !ok {
				return nil, fmt.Errorf("clocks in %s skip that time", zone)
			}
		}
		text = t.AppendTime(dst, at)
	}
	first, last := t.Limits()
	n := min(len(text), secondsLength)
	if len(text) != t.timeLength() || string(text[:n]) < first[:n] || string(text[:n]) > last[:n] {
		return nil, fmt.Errorf("it is outside %s to %s", first[:n], last[:n])
	}
	return text, nil
}

func (t *Type) timeLength() int {
	switch {
	case t.Kind == Date:
		return dateLength
	case t.Scale == 0:
		return secondsLength
	}
	return secondsLength + 1 + t.Scale
}

// instantAt returns the first instant at which clocks in zone show what wall shows in UTC.
// Both backends also take the first of two.
func instantAt(wall time.Time, zone *time.Location) (time.Time, bool) {
	for _, near := range [...]time.Duration{-24 * time.Hour, 0, 24 * time.Hour} {
		_, offset := wall.Add(near).In(zone).Zone()
		at := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := at.In(zone).Zone(); actual == offset {
			return at, true
		}
	}
	return wall, false
}

// AppendTime appends what clocks show in at's own zone, as a value of t. It cuts what t has no room for.
func (t Type) AppendTime(dst []byte, at time.Time) []byte {
	year, month, day := at.Date()
	if year < 0 || year > 9999 {
		dst = fmt.Append(dst, year, "y") // no limits take it
	} else {
		dst = appendPair(appendPair(dst, year/100), year%100)
	}
	dst = appendPair(append(dst, '-'), int(month))
	dst = appendPair(append(dst, '-'), day)
	if t.Kind == Date {
		return dst
	}
	hour, minute, second := at.Clock()
	dst = appendPair(append(dst, ' '), hour)
	dst = appendPair(append(dst, ':'), minute)
	dst = appendPair(append(dst, ':'), second)
	if t.Scale > 0 {
		dst = append(dst, '.')
		for _, unit := range nanosPer[1 : t.Scale+1] {
			dst = append(dst, byte('0'+at.Nanosecond()/unit%10))
		}
	}
	return dst
}

func appendPair(dst []byte, n int) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }

// Time returns a canonical Date, DateTime or Timestamp, in UTC.
func Time(canonical []byte) time.Time {
	c, _ := parseISO(canonical)
	return c.inUTC()
}

// AppendLocal appends a canonical Timestamp as a session in zone writes it. nil is UTC.
func AppendLocal(dst, canonical []byte, zone *time.Location) []byte {
	if zone == nil || zone == time.UTC {
		return append(dst, canonical...)
	}
	dst = Type{Kind: Timestamp}.AppendTime(dst, Time(canonical).In(zone))
	return append(dst, canonical[secondsLength:]...)
}
