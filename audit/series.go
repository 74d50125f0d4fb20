package audit

import (
	"slices"
	"sync"
	"time"
)

// A Series is a statement that one session may run many times. Its first run
// gets a line at once. Those that follow closely share one line a second.
type Series struct {
	Entry

	mu sync.Mutex
	// folding means that the Log has it on its list.
	folding bool
	// These describe the runs that have no line yet.
	count int
	first time.Time
	rows  uint64
	took  time.Duration
}

// Fold records a run that has succeeded. For a repeat it allocates nothing.
func (l *Log) Fold(s *Series, rows uint64, took time.Duration) {
	s.mu.Lock()
	repeat := s.folding
	if s.folding = true; repeat {
		if s.count == 0 {
			s.first = time.Now().Add(-took)
		}
		if s.count, s.took = s.count+1, s.took+took; rows == UnknownRows || s.rows == UnknownRows {
			s.rows = UnknownRows
		} else {
			s.rows += rows
		}
	}
	s.mu.Unlock()
	if !repeat {
		l.Write(s.Ran(rows, took, OK))
		l.follow(s)
	}
}

func (l *Log) follow(series ...*Series) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.series = append(l.series, series...)
}

// unfold writes the repeats, and lets go of each series that had none.
func (l *Log) unfold() {
	l.mu.Lock()
	series := l.series
	l.series = nil
	l.mu.Unlock()
	l.follow(slices.DeleteFunc(series, func(s *Series) bool {
		e := s.take()
		if e != nil {
			l.Write(e)
		}
		return e == nil
	})...)
}

func (s *Series) take() *Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.folding = s.count > 0; !s.folding {
		return nil
	}
	e := s.Ran(s.rows, s.took, OK)
	e.Time, e.Count = s.first, s.count
	s.count, s.rows, s.took = 0, 0, 0
	return e
}
