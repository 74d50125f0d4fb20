package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// interval is how often repeats get their line, the file is synced, and a failed write is tried again.
	interval = time.Second
	// pause follows each write, so that the lines of a busy gateway share system calls.
	pause = 5 * time.Millisecond
	// With behindSize waiting to be written, the log counts as broken. Past maxSize, lines are lost.
	behindSize, maxSize = 4 << 20, 64 << 20
	// hangTime is how long the file may take over one write before the log counts as broken.
	hangTime = 10 * time.Second
)

var errBehind = errors.New("its file does not keep up")

// A Log writes lines in the background. While it cannot, it keeps them, and Err says why.
type Log struct {
	gateway string
	log     *slog.Logger
	// failure is nil while all is well.
	failure atomic.Pointer[error]
	lost    atomic.Int64
	// wake and stop are signals to run, which closes stopped.
	wake, stop, stopped chan struct{}

	mu      sync.Mutex
	waiting []byte
	series  []*Series
	// path is where the waiting lines go. With reopen, run has yet to go there. Unless on, no more are taken.
	path       string
	reopen, on bool
}

// New returns a Log that has no file yet. Its lines name the gateway.
func New(gateway string, log *slog.Logger) *Log {
	l := &Log{gateway: gateway, log: log, wake: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{})}
	go l.run()
	return l
}

// Open sends lines to the file that is at path now, or with an empty path nowhere. Try tells whether it can.
// Lines from before still go to the last file then, if one more attempt gets them there.
func (l *Log) Open(path string) {
	if path == "" {
		l.unfold()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.path, l.reopen, l.on = cmp.Or(path, l.path), path != "", path != ""
	l.wakeUp()
}

// Err returns why lines cannot be written, or nil.
func (l *Log) Err() error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Lost counts the lines for which there was no room, or no file before the log was turned off.
func (l *Log) Lost() int64 { return l.lost.Load() }

// Write adds a line. It never waits for the file.
func (l *Log) Write(e *Entry) {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	e.Time, e.Gateway = e.Time.UTC().Truncate(time.Millisecond), l.gateway
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(e) // an Entry holds nothing that JSON cannot

	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !l.on:
		return
	case len(l.waiting) > maxSize:
		l.lost.Add(1)
		return
	case len(l.waiting) > behindSize:
		l.fail(errBehind)
	}
	l.waiting = append(l.waiting, line.Bytes()...)
	l.wakeUp()
}

func (l *Log) wakeUp() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Log) fail(cause error) {
	if err := fmt.Errorf("the audit log cannot be written: %s", cause.Error()); l.failure.CompareAndSwap(nil, &err) {
		l.log.Error("the audit log cannot be written; audited statements are refused until it can", "error", cause)
	}
}

func (l *Log) run() {
	defer close(l.stopped)
	var f file
	defer f.close()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for last := false; !last; {
		due := true
		select {
		case <-l.wake:
			due = false
		case <-ticker.C:
		case <-l.stop:
			last = true
		}
		if due {
			l.unfold()
		}
		hung := time.AfterFunc(hangTime, func() { l.fail(errBehind) })
		err := l.flush(&f, due)
		if hung.Stop(); err != nil {
			l.fail(err)
		} else if l.failure.Swap(nil) != nil {
			l.log.Info("the audit log can be written again")
		}
		time.Sleep(pause)
	}
}

// flush writes what is waiting. What it cannot write goes on waiting.
func (l *Log) flush(f *file, sync bool) (err error) {
	var n int
	l.mu.Lock()
	// Write only appends, so these bytes stay as they are.
	lines, path, reopen, on := l.waiting, l.path, l.reopen, l.on
	l.reopen = false
	l.mu.Unlock()
	if reopen {
		f.close()
	}
	if on || len(lines) > 0 {
		n, err = f.write(path, lines, sync)
	}
	if !on {
		f.close()
		l.lost.Add(int64(bytes.Count(lines[n:], []byte{'\n'})))
		n, err = len(lines), nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting = l.waiting[n:]; len(l.waiting) == 0 {
		l.waiting = nil
	}
	return err
}

// Close writes what is left, and fails if it cannot.
func (l *Log) Close() error {
	close(l.stop)
	select {
	case <-l.stopped:
	case <-time.After(hangTime):
		l.fail(errBehind)
	}
	return l.Err()
}
