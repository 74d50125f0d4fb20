package external

import (
	"bufio"
	"fmt"
	"os"

	"sluice/external/rows"
	"sluice/internal/scratch"
)

// spoolMemory is how many bytes of rows a spool holds before it moves them to its file.
const spoolMemory = 32 << 20

// A spool sorts rows by partition, in a temporary file that has no name.
type spool struct {
	// pending are the partitions with rows in memory, and held the size of those.
	pending []*spooled
	held    int
	file    *os.File
	size    int64
}

// A spooled is the rows of one partition.
type spooled struct {
	path    string
	extents []extent
	last    batch
}

type extent struct {
	offset int64
	size   int
}

func (s *spool) add(partition *spooled, row rows.Row) error {
	before := cap(partition.last)
	if before == 0 {
		s.pending = append(s.pending, partition)
	}
	partition.last = partition.last.add(row)
	if s.held += cap(partition.last) - before; s.held < spoolMemory {
		return nil
	}
	if err := s.flush(); err != nil {
		return fmt.Errorf("cannot sort the rows by partition in the gateway's temporary folder: %w", err)
	}
	return nil
}

func (s *spool) flush() (err error) {
	if s.file == nil {
		if s.file, err = scratch.File(); err != nil {
			return err
		}
	}
	out := bufio.NewWriterSize(s.file, batchSize)
	for _, partition := range s.pending {
		n, _ := out.Write(partition.last) // Flush reports it
		partition.extents, partition.last = append(partition.extents, extent{s.size, n}), nil
		s.size += int64(n)
	}
	s.pending, s.held = s.pending[:0], 0
	return out.Flush()
}

// each visits a partition's rows in the order in which they came.
func (s *spool) each(partition *spooled, row rows.Row, visit func(rows.Row) error) error {
	var b batch
	for _, e := range partition.extents {
		b = append(b[:0], make([]byte, e.size)...)
		if _, err := s.file.ReadAt(b, e.offset); err != nil {
			return err
		}
		if err := b.each(row, visit); err != nil {
			return err
		}
	}
	return partition.last.each(row, visit)
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // what it holds is not wanted
	}
}
