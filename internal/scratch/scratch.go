// Package scratch makes temporary files that not even a crash leaves behind.
package scratch

import "os"

// File returns one that has no name, so its space is freed when it is closed.
func File() (*os.File, error) {
	f, err := os.CreateTemp("", "sluice-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}
