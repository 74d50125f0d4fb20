package format

import (
	"math"
	"math/big"
	"strconv"

	"github.com/parquet-go/parquet-go"

	"sluice/external/rows"
)

// The most digits that 32 and 64 bits always hold.
const digits32, digits64 = 9, 18

// parquetNode returns the Parquet type that holds t.
func parquetNode(t rows.Type) parquet.Node {
	switch t.Kind {
	case rows.Bool:
		return parquet.Leaf(parquet.BooleanType)
	case rows.Int:
		if t.Unsigned {
			return parquet.Uint(t.StorageBits())
		}
		return parquet.Int(t.StorageBits())
	case rows.Float:
		if t.Bits == 32 {
			return parquet.Leaf(parquet.FloatType)
		}
		return parquet.Leaf(parquet.DoubleType)
	case rows.Decimal:
		switch {
		case t.Length <= digits32:
			return parquet.Decimal(t.Scale, t.Length, parquet.Int32Type)
		case t.Length <= digits64:
			return parquet.Decimal(t.Scale, t.Length, parquet.Int64Type)
		}
		return parquet.Decimal(t.Scale, t.Length, parquet.FixedLenByteArrayType(decimalBytes(t.Length)))
	case rows.Binary:
		return parquet.Leaf(parquet.ByteArrayType)
	case rows.Date:
		return parquet.Date()
	case rows.DateTime, rows.Timestamp:
		units := map[int]parquet.TimeUnit{3: parquet.Millisecond, 6: parquet.Microsecond, 9: parquet.Nanosecond}
		return parquet.TimestampAdjusted(units[storedScale(t)], t.Kind == rows.Timestamp)
	}
	return parquet.String()
}

// storedScale is that of the coarsest unit of Parquet that holds a time.
func storedScale(t rows.Type) int { return max((t.Scale+2)/3*3, 3) }

// decimalBytes is the fewest that hold a sign and so many digits.
func decimalBytes(digits int) int { return int(math.Ceil((float64(digits)*math.Log2(10) + 1) / 8)) }

// An arena holds the bytes that a batch's values point to.
type arena []byte

// value returns a canonical value, which is not NULL, as parquetNode(t) holds it.
func (a *arena) value(text []byte, t *rows.Type) parquet.Value {
	switch t.Kind {
	case rows.Bool:
		return parquet.BooleanValue(text[0] == '1')
	case rows.Int, rows.Decimal:
		switch {
		case t.Length > digits64:
			return parquet.FixedLenByteArrayValue(a.wideDecimal(text, decimalBytes(t.Length)))
		case t.Bits == 64 || t.Length > digits32:
			return parquet.Int64Value(unscaled(text))
		}
		return parquet.Int32Value(int32(unscaled(text)))
	case rows.Float:
		f, _ := strconv.ParseFloat(string(text), t.Bits)
		if t.Bits == 32 {
			return parquet.FloatValue(float32(f))
		}
		return parquet.DoubleValue(f)
	case rows.Date:
		return parquet.Int32Value(int32(rows.Time(text).Unix() / secondsPerDay))
	case rows.DateTime, rows.Timestamp:
		at, scale := rows.Time(text), storedScale(*t)
		return parquet.Int64Value(at.Unix()*powersOfTen[scale] + int64(at.Nanosecond())/powersOfTen[9-scale])
	}
	*a = append(*a, text...)
	return parquet.ByteArrayValue((*a)[len(*a)-len(text):])
}

// unscaled reads a number as if it had no point. An unsigned one wraps, as Parquet stores it.
func unscaled(text []byte) (n int64) {
	for _, b := range text {
		if b >= '0' {
			n = n*10 + int64(b-'0')
		}
	}
	if text[0] == '-' {
		return -n
	}
	return n
}

// wideDecimal returns a decimal without its point, big-endian in two's complement.
func (a *arena) wideDecimal(text []byte, size int) []byte {
	*a = append(*a, make([]byte, size)...)
	out := (*a)[len(*a)-size:]
	if len(text) <= digits64 {
		for i, n := size-1, unscaled(text); i >= 0; i, n = i-1, n>>8 {
			out[i] = byte(n)
		}
		return out
	}
	var n big.Int
	digits := make([]byte, 0, maxDigits+1)
	for _, b := range text {
		if b != '.' {
			digits = append(digits, b)
		}
	}
	if n.SetString(string(digits), 10); n.Sign() < 0 {
		n.Add(&n, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return n.FillBytes(out)
}
