package wire

import (
	"errors"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A ring is as much of io_uring as a loop needs. The names and layouts are those of linux/io_uring.h.
// Only wait may be called by one goroutine while another uses the ring.
type ring struct {
	fd       uintptr
	mappings [2][]byte
	// The kernel moves sqHead and cqTail.
	sqHead, sqTail, cqHead, cqTail *atomic.Uint32
	sqes                           []sqe
	cqes                           []cqe
	// These are struct __kernel_timespec and struct io_uring_getevents_arg. On a stack they could move.
	limit   [2]int64
	waitArg [3]uint64
}

type sqe struct {
	opcode, _     uint8
	ioprio        uint16
	fd            int32
	_, addr       uint64
	len, msgFlags uint32
	userData      uint64
	_             [3]uint64
}

type cqe struct {
	userData uint64
	res      int32
	_        uint32
}

type ringParams struct {
	sqEntries, cqEntries, flags uint32
	_                           [7]uint32
	sqOff                       struct{ head, tail, _, _, _, _, array, _, _, _ uint32 }
	cqOff                       struct{ head, tail, _, _, _, cqes, _, _, _, _ uint32 }
}

const (
	opAsyncCancel = 14
	opSend        = 26
	opRecv        = 27
	// recvPollFirst skips the first attempt at a read, which would find nothing.
	recvPollFirst = 1 << 0

	setupCQSize    = 1 << 3
	setupSubmitAll = 1 << 7
	// setupCoopTaskrun came with Linux 5.19, the last of all that is used here. An older kernel refuses it.
	setupCoopTaskrun = 1 << 8
	enterGetEvents   = 1 << 0
	enterExtArg      = 1 << 3
	offSQEs          = 0x10000000

	// The kernel keeps any completions that do not fit.
	sqEntries, cqEntries = 256, 4096
)

func newRing() (*ring, error) {
	p := &ringParams{cqEntries: cqEntries, flags: setupCQSize | setupSubmitAll | setupCoopTaskrun}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, sqEntries, uintptr(unsafe.Pointer(p)), 0)
	if errno != 0 {
		return nil, errno
	}
	const access, flags = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_POPULATE
	queues, err := unix.Mmap(int(fd), 0, int(p.sqOff.array)+sqEntries*4, access, flags) // the array comes last
	entries, errEntries := unix.Mmap(int(fd), offSQEs, sqEntries*int(unsafe.Sizeof(sqe{})), access, flags)
	r := &ring{fd: fd, mappings: [2][]byte{queues, entries}}
	if err = errors.Join(err, errEntries); err != nil {
		r.close()
		return nil, err
	}
	r.sqHead, r.sqTail = at[atomic.Uint32](queues, p.sqOff.head), at[atomic.Uint32](queues, p.sqOff.tail)
	r.cqHead, r.cqTail = at[atomic.Uint32](queues, p.cqOff.head), at[atomic.Uint32](queues, p.cqOff.tail)
	r.sqes, r.cqes = at[[sqEntries]sqe](entries, 0)[:], at[[cqEntries]cqe](queues, p.cqOff.cqes)[:]
	for i := range uint32(sqEntries) {
		*at[uint32](queues, p.sqOff.array+4*i) = i
	}
	if err := r.submit(); err != nil { // a sandbox may forbid this call alone
		r.close()
		return nil, err
	}
	return r, nil
}

func at[T any](memory []byte, offset uint32) *T { return (*T)(unsafe.Pointer(&memory[offset])) }

func (r *ring) close() {
	for _, mapping := range r.mappings {
		_ = unix.Munmap(mapping)
	}
	_ = unix.Close(int(r.fd))
}

// push queues a request. Its buffer must be on the heap, and stay referenced until it completes.
func (r *ring) push(request sqe) {
	for r.queued() == sqEntries {
		_ = r.submit()
	}
	tail := r.sqTail.Load()
	r.sqes[tail%sqEntries] = request
	r.sqTail.Store(tail + 1)
}

func (r *ring) queued() uint32 {
	head := r.sqHead.Load() // first, since both may be moving
	return r.sqTail.Load() - head
}

// submit starts the queued requests. If the kernel lacks the memory, they stay queued.
func (r *ring) submit() error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, r.fd, uintptr(r.queued()), 0, 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// A syscaller is unix.Syscall6, or unix.RawSyscall6 if the goroutine is to keep its processor.
type syscaller func(trap, a1, a2, a3, a4, a5, a6 uintptr) (r1, r2 uintptr, err unix.Errno)

// wait is submit, and returns once so many requests have completed, a signal has come or the time has passed.
func (r *ring) wait(call syscaller, completions int, limit time.Duration) {
	r.limit = [2]int64{int64(limit / time.Second), int64(limit % time.Second)}
	r.waitArg[2] = addressOf(&r.limit)
	_, _, _ = call(unix.SYS_IO_URING_ENTER, r.fd, uintptr(r.queued()), uintptr(completions), enterGetEvents|enterExtArg,
		uintptr(addressOf(&r.waitArg)), unsafe.Sizeof(r.waitArg))
}

func (r *ring) completed() uint32 { return r.cqTail.Load() - r.cqHead.Load() }

// pop takes one of the completed requests.
func (r *ring) pop() cqe {
	head := r.cqHead.Load()
	done := r.cqes[head%cqEntries]
	r.cqHead.Store(head + 1)
	return done
}

func addressOf[T any](p *T) uint64 { return uint64(uintptr(unsafe.Pointer(p))) }
