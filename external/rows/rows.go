// Package rows is the form in which data passes through Sluice, whatever its
// source and its target: typed columns, and values in one spelling for each type.
package rows

// A Row holds a value for each column, in its type's canonical spelling. nil is
// NULL, and an empty value that is not nil is the empty string.
type Row [][]byte

// A Column is a name and a type.
type Column struct {
	Name    string `json:"name"`
	Type    Type   `json:"type"`
	NotNull bool   `json:"not_null,omitempty"`
}

// A Reader yields rows that fit their columns. Each is valid until the next
// call, and io.EOF follows the last.
type Reader interface {
	Next() (Row, error)
	Close() error
}

// A Writer takes rows that fit their columns, and keeps none. Close completes the output.
type Writer interface {
	Write(Row) error
	Close() error
}
