package proxy

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/bridge"
	"sluice/bridge/result"
	"sluice/internal/scratch"
	"sluice/protocol/mysql"
)

const (
	// cursorMemory is how much of a cursor's rows stays out of its file.
	cursorMemory = 64 << 10
	// maxCursorBytes bounds the files of a session's cursors.
	maxCursorBytes = 8 << 30
)

// A cursor holds a whole result, as MySQL's do, so that other statements can run between fetches.
type cursor struct {
	open bool
	// Each row follows its length. The first of them are in file, which has no name, and the last in tail.
	file *os.File
	tail []byte
	rows *bufio.Reader
	left uint64
	// size is the file's, and held the total of the session's files.
	size int64
	held *int64
}

func (c *cursor) add(set *result.Set, rows int) error {
	for row := range rows {
		start := len(c.tail)
		c.tail = set.AppendBinary(binary.LittleEndian.AppendUint64(c.tail, 0), row)
		binary.LittleEndian.PutUint64(c.tail[start:], uint64(len(c.tail)-start-8))
		if c.left++; len(c.tail) < cursorMemory {
			continue
		}
		if *c.held+int64(len(c.tail)) > maxCursorBytes {
			return bridge.Errorf(gomysql.ER_RECORD_FILE_FULL, "a session's cursors may hold %d GB; read this result without one, and it is streamed", maxCursorBytes>>30)
		}
		if err := c.spill(); err != nil {
			return fmt.Errorf("cannot keep the rows of a cursor: %w", err)
		}
	}
	return nil
}

func (c *cursor) spill() (err error) {
	if c.file == nil {
		if c.file, err = scratch.File(); err != nil {
			return err
		}
	}
	n, err := c.file.Write(c.tail)
	c.size, *c.held, c.tail = c.size+int64(n), *c.held+int64(n), c.tail[:0]
	return err
}

// fetch sends up to count rows.
func (c *cursor) fetch(w *mysql.Writer, count uint32, end mysql.OK) error {
	if c.rows == nil {
		c.rows = bufio.NewReaderSize(io.MultiReader(io.NewSectionReader(c.file, 0, c.size), bytes.NewReader(c.tail)), cursorMemory)
	}
	for ; count > 0 && c.left > 0; count, c.left = count-1, c.left-1 {
		if err := c.sendRow(w); err != nil {
			w.Drop()
			c.close()
			return err
		}
	}
	if end.Status |= gomysql.SERVER_STATUS_CURSOR_EXISTS; c.left == 0 {
		end.Status ^= gomysql.SERVER_STATUS_CURSOR_EXISTS | gomysql.SERVER_STATUS_LAST_ROW_SEND
		c.close()
	}
	w.Trailer(end)
	return w.Flush()
}

func (c *cursor) sendRow(w *mysql.Writer) error {
	var length [8]byte
	if _, err := io.ReadFull(c.rows, length[:]); err != nil {
		return err
	}
	b, n := w.Begin(), int(binary.LittleEndian.Uint64(length[:]))
	b = slices.Grow(b, n)[:len(b)+n]
	if _, err := io.ReadFull(c.rows, b[len(b)-n:]); err != nil {
		return err
	}
	return w.End(b)
}

func (c *cursor) close() {
	if c.file != nil {
		_ = c.file.Close() // nothing in it is wanted
		*c.held -= c.size
	}
	*c = cursor{}
}
