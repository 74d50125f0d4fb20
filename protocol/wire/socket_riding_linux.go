package wire

import (
	"os"

	"golang.org/x/sys/unix"
)

// maxHeld is the most that a rider's socket holds back for the loop to send.
const maxHeld = 4 << 10

// writeRiding returns how much of p has been held or sent without waiting.
func (s *rawSocket) writeRiding(p []byte) int {
	if len(s.held)+len(p) <= maxHeld {
		s.held = append(s.held, p...)
		return len(p)
	}
	if s.sendHeld(); len(s.held) > 0 {
		return 0
	}
	return s.sendNow(p)
}

// sendNow returns how much of p a rider's socket takes at once. A failure comes again when the rest is written.
func (s *rawSocket) sendNow(p []byte) int {
	s.writes.buf = p
	s.writes.try(uintptr(s.fd))
	n, _ := s.outcome(&s.writes, nil)
	return n
}

func (s *rawSocket) sendHeld() {
	if len(s.held) > 0 {
		s.noteSent(s.sendNow(s.held))
	}
}

// noteSent drops what has gone. If any is left, the rider must be dropped.
func (s *rawSocket) noteSent(n int) {
	if s.held = s.held[:copy(s.held, s.held[n:])]; len(s.held) > 0 {
		s.behind.Store(true)
	}
}

func (s *rawSocket) isBehind() bool { return s.behind.Load() }

// stepAside returns with the socket in the runtime's poller.
func (s *rawSocket) stepAside() {
	if s.rider != nil {
		s.rider.await(nil)
	}
}

// takeFromRuntime gives the socket to r. It fails if the socket is closed, or if no descriptor is free.
// While the runtime's poller has it, each packet wakes one of the runtime's threads.
func (s *rawSocket) takeFromRuntime(r *rider) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var failure error
	if err := s.raw.Control(func(fd uintptr) { s.fd, failure = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); err != nil || failure != nil {
		return false
	}
	_ = s.polled.Close() // the connection lives on in fd
	s.rider, s.polled, s.raw = r, nil, nil
	return true
}

// returnToRuntime undoes takeFromRuntime, and waits until what was held has been sent.
func (s *rawSocket) returnToRuntime() {
	s.sendHeld()
	rest := s.held
	s.mu.Lock()
	s.rider, s.held = nil, nil
	if s.setPolled(os.NewFile(uintptr(s.fd), "socket")); s.closed.Load() {
		_ = s.polled.Close()
	}
	s.mu.Unlock()
	if _, err := s.Write(rest); err != nil {
		_ = s.CloseWrite() // its writer has been told of success, and nothing may follow the gap
	}
	s.behind.Store(false)
}
