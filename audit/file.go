package audit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// A file is the open log, or else is opened by the next write.
type file struct {
	out *os.File
	// torn means that it ends inside a line, and dirty that some of it may not be on disk.
	torn, dirty bool
}

func open(path string) (*os.File, error) {
	// Without O_NONBLOCK, opening a pipe would wait for its reader.
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
}

// Try reports whether a log can be opened at path, if there is one. It creates the file.
func Try(path string) error {
	if path == "" {
		return nil
	}
	out, err := open(path)
	if err != nil {
		return fmt.Errorf("audit: %w", err)
	}
	return out.Close()
}

// Writable is Try without a trace: a file that `sluice check` created could have the wrong owner.
func Writable(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		path = filepath.Dir(path)
	} else if err == nil && info.IsDir() {
		return errors.New("it is a folder")
	}
	const mayWrite = 2 // W_OK
	if err := syscall.Access(path, mayWrite); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// write returns the size of the lines that it has written whole.
func (f *file) write(path string, lines []byte, sync bool) (n int, err error) {
	if f.out != nil && f.isDeleted() {
		f.close()
	}
	if f.out == nil {
		if f.out, err = open(path); err != nil {
			return 0, err
		}
		f.torn = endsInsideLine(path)
	}
	if f.torn && len(lines) > 0 {
		_, err = f.out.WriteString("\n")
		f.torn = err != nil
	}
	if err == nil && len(lines) > 0 {
		n, err = f.out.Write(lines)
		n, f.dirty = bytes.LastIndexByte(lines[:n], '\n')+1, true
	}
	if err == nil && sync {
		err = f.sync()
	}
	if err != nil {
		f.close() // the cure may be a new file
	}
	return n, err
}

// isDeleted reports whether lines would go to a file that no one can read.
func (f *file) isDeleted() bool {
	info, err := f.out.Stat()
	return err == nil && info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 0
}

// endsInsideLine finds what a full disk or a crash left, so that it does not spoil the next line too.
func endsInsideLine(path string) bool {
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return false
	}
	in, err := os.Open(path)
	if err != nil {
		return false
	}
	defer in.Close()
	var last [1]byte
	_, err = in.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

func (f *file) sync() error {
	if !f.dirty {
		return nil
	}
	f.dirty = false
	if err := f.out.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) { // a pipe or a terminal
		return err
	}
	return nil
}

func (f *file) close() {
	if f.out != nil {
		_ = f.sync() // nothing more can be done for this file
		_ = f.out.Close()
		f.out = nil
	}
}
