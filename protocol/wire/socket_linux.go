package wire

import (
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rawSocket makes its system calls without telling the Go scheduler. The
// socket never blocks, so the hand-off of threads that net.Conn prepares for
// each call is pure cost. Waiting is done by the runtime's poller, or by a loop.
type rawSocket struct {
	// Conn gives the addresses, which it still does once closed.
	net.Conn
	reads, writes transfer
	// rider is set while the socket is out of the runtime's poller. It is then fd, and held has yet to be sent.
	rider *rider
	fd    int
	held  []byte
	// behind means that the peer has not taken all that was held.
	behind atomic.Bool
	// seat decides which loop it goes to.
	seat uint32

	// mu keeps Close, which any goroutine may call, from the moves between pollers.
	mu     sync.Mutex
	closed atomic.Bool
	// polled and raw are nil while there is a rider.
	polled polled
	raw    syscall.RawConn
}

// polled is a descriptor in the runtime's poller.
type polled interface {
	io.Closer
	syscall.Conn
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// A transfer is the state of one direction, kept so that a call allocates nothing.
type transfer struct {
	name    string
	call    uintptr
	flags   uintptr
	buf     []byte
	n       int
	errno   syscall.Errno
	attempt func(fd uintptr) bool
}

func fastSocket(socket net.Conn) net.Conn {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return socket
	}
	s := &rawSocket{Conn: socket, seat: rand.Uint32(),
		reads:  transfer{name: "read", call: unix.SYS_RECVFROM},
		writes: transfer{name: "write", call: unix.SYS_SENDTO, flags: unix.MSG_NOSIGNAL}}
	s.reads.attempt, s.writes.attempt = s.reads.try, s.writes.try
	s.setPolled(tcp)
	return s
}

func (s *rawSocket) setPolled(p polled) {
	s.polled = p
	s.raw, _ = p.SyscallConn() // it fails only for nil
}

// try returns false to wait for the socket.
func (t *transfer) try(fd uintptr) bool {
	for {
		n, _, errno := syscall.RawSyscall6(t.call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.buf))), uintptr(len(t.buf)), t.flags, 0, 0)
		if errno != syscall.EINTR {
			t.n, t.errno = int(n), errno
			return errno != syscall.EAGAIN
		}
	}
}

// outcome is that of the call that has just ended, or whose wait has failed with err.
func (s *rawSocket) outcome(t *transfer, err error) (int, error) {
	switch t.buf = nil; {
	case err != nil && s.closed.Load():
		return 0, net.ErrClosed
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, os.NewSyscallError(t.name, t.errno)
	}
	return t.n, nil
}

func (s *rawSocket) Read(p []byte) (n int, err error) {
	if s.reads.buf = p; s.rider == nil || !s.rider.await(s) {
		err = s.raw.Read(s.reads.attempt)
	} else if s.closed.Load() { // a socket that is only shut down still gives what has arrived
		err = net.ErrClosed
	}
	if n, err = s.outcome(&s.reads, err); n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (s *rawSocket) Write(p []byte) (written int, err error) {
	if s.rider != nil && !s.closed.Load() {
		if written = s.writeRiding(p); written == len(p) {
			return written, nil
		}
	}
	for s.stepAside(); err == nil && written < len(p); {
		var n int
		s.writes.buf = p[written:]
		n, err = s.outcome(&s.writes, s.raw.Write(s.writes.attempt))
		written += n
	}
	return written, err
}

func (s *rawSocket) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Store(true); s.polled == nil {
		return unix.Shutdown(s.fd, unix.SHUT_RD) // that wakes the loop, and lets what is held go out
	}
	return s.polled.Close()
}

func (s *rawSocket) CloseWrite() error {
	s.stepAside()
	return s.raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
}

func (s *rawSocket) SetReadDeadline(t time.Time) error {
	s.stepAside()
	return s.polled.SetReadDeadline(t)
}

func (s *rawSocket) SetWriteDeadline(t time.Time) error {
	s.stepAside()
	return s.polled.SetWriteDeadline(t)
}

func (s *rawSocket) SetDeadline(t time.Time) error {
	_ = s.SetReadDeadline(t) // the two fail alike
	return s.SetWriteDeadline(t)
}
