package rows

// A Kind is a family of types.
type Kind uint8

// The kinds, with their canonical spelling.
const (
	Bool      Kind = iota // 0 or 1
	Int                   // -12
	Float                 // the shortest that reads back the same, such as 1.5e+300
	Decimal               // 1.50, with exactly Scale digits after the point
	Text                  // UTF-8
	Binary                // the bytes
	Date                  // 2031-02-03
	DateTime              // 2031-02-03 01:30:00.123 on a wall clock, with exactly Scale digits after the point
	Timestamp             // the same, of an instant in UTC
	Other                 // as the backend that has the type reads it
)

// A Type is what a column can hold.
type Type struct {
	Kind Kind
	// Bits is the width of an Int or a Float.
	Bits     int
	Unsigned bool
	// Length caps the characters of Text, the bytes of Binary or the digits of a Decimal. Zero is no cap.
	Length int
	// Scale is the digits after the point of a Decimal, a DateTime or a Timestamp.
	Scale int
	// Name is the backend's own name for a type of kind Other.
	Name string
}
