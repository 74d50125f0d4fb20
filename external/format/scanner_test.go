package format

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func scanAll(text []byte, f Format, bufferSize int) (records []string) {
	for s := newScanner(bytes.NewReader(text), f, bufferSize, 1<<20, 100); s.scan() == nil; {
		record := fmt.Sprint(s.line, s.fault, s.loneCR)
		for _, field := range s.fields {
			record += fmt.Sprintf(" %d%q", field.form, field.value)
		}
		records = append(records, record)
	}
	return records
}

// Records do not depend on where the buffer ends.
func FuzzScanner(f *testing.F) {
	f.Add([]byte("\"id\",\"note\"\r\n1,\"up\r\ndown\"\r\n2,\"\"\"q\"\" r\"\r\n3,\"\"\r\n4,\r\n5,\"\\N\""))
	f.Add([]byte("a\\|b|\\\n\\\\|\"\r\n\r|\\"))
	f.Add([]byte("'a\\''::b:c<>'x''' y::<<>'"))
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, f := range []Format{CSV(), Delimited(), {Delimiter: "::", Quote: "'", Escape: `\`, Terminator: "<>"}} {
			whole := scanAll(text, f, len(text)+1)
			for size := 1; size <= min(len(text), 80); size++ {
				require.Equal(t, whole, scanAll(text, f, size), size)
			}
		}
	})
}
