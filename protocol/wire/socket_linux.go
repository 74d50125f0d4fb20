package wire

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// rawSocket makes its system calls without telling the Go scheduler. The
// socket never blocks, so the hand-off of threads that net.Conn prepares for
// each call is pure cost. Waiting is still done by the runtime's poller.
type rawSocket struct {
	net.Conn
	raw           syscall.RawConn
	reads, writes transfer
}

// A transfer is the state of one direction, kept so that a call allocates nothing.
type transfer struct {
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
	raw, err := tcp.SyscallConn()
	if err != nil {
		return socket
	}
	s := &rawSocket{Conn: socket, raw: raw,
		reads:  transfer{call: syscall.SYS_RECVFROM},
		writes: transfer{call: syscall.SYS_SENDTO, flags: syscall.MSG_NOSIGNAL}}
	s.reads.attempt, s.writes.attempt = s.reads.try, s.writes.try
	return s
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

func (t *transfer) run(name string, wait func(func(uintptr) bool) error, p []byte) (int, error) {
	t.buf = p
	err := wait(t.attempt)
	t.buf = nil
	switch {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, os.NewSyscallError(name, t.errno)
	}
	return t.n, nil
}

func (s *rawSocket) Read(p []byte) (int, error) {
	n, err := s.reads.run("read", s.raw.Read, p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (s *rawSocket) Write(p []byte) (int, error) {
	for written := 0; ; {
		n, err := s.writes.run("write", s.raw.Write, p[written:])
		if written += n; err != nil || written == len(p) {
			return written, err
		}
	}
}
