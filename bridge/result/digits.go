package result

import "slices"

// Digits tells how many digits of a decimal's fraction to show: Count fewer than its type has, or if Fixed, at most Count.
type Digits struct {
	Fixed bool
	Count int
}

func (d Digits) of(scale int) int {
	if d.Fixed {
		return min(scale, d.Count)
	}
	return max(scale-d.Count, 0)
}

// roundOff drops the last digits of the decimal that b holds from start on, and rounds a half away from zero.
func roundOff(b []byte, start, digits int) []byte {
	carry := b[len(b)-digits] >= '5'
	if b = b[:len(b)-digits]; b[len(b)-1] == '.' {
		b = b[:len(b)-1]
	}
	first := start
	if b[start] == '-' {
		first++
	}
	for i := len(b) - 1; carry && i >= first; i-- {
		if b[i] == '9' {
			b[i] = '0'
		} else if b[i] != '.' {
			b[i], carry = b[i]+1, false
		}
	}
	if carry {
		return slices.Insert(b, first, '1')
	} else if !slices.ContainsFunc(b[first:], func(c byte) bool { return c > '0' }) {
		return slices.Delete(b, start, first) // zero has no sign
	}
	return b
}
