package wire

import (
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// stuckTurn is how long a turn may keep the others waiting. It is the Go scheduler's own time slice.
	stuckTurn = 10 * time.Millisecond
	// fairTurn is how long a rider's turns may take on average. One that runs over by stuckTurn in all is dropped.
	fairTurn = 100 * time.Microsecond
)

// A loop gives a turn to each rider whose read has completed, and then starts all their writes
// and next reads in one system call. That spares each statement the scheduler's wake-ups, a read
// that finds nothing, and being preempted by the process that its write wakes.
//
// It does nothing else. A rider that idles, is slow, wants a deadline, or meets anything unusual is dropped.
type loop struct {
	// mu is held by run, except while it waits and during a turn.
	mu      sync.Mutex
	ring    *ring
	sockets map[int32]*rawSocket
	// sends counts those that have been posted and not yet noted.
	sends int
	// running is the rider whose turn began at since.
	running      *rider
	since, swept time.Duration
	ended        bool
}

func startLoop(ring *ring) *loop {
	l := &loop{ring: ring, sockets: map[int32]*rawSocket{}, swept: uptime()}
	go l.run()
	go l.guard()
	return l
}

// add reports whether the loop has taken a suspended rider, which it will then drop some time.
func (l *loop) add(r *rider) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return false
	}
	for _, s := range r.sockets {
		l.sockets[int32(s.fd)] = s
	}
	l.post(r)
	_ = l.ring.submit() // or run will
	return true
}

func (l *loop) remove(r *rider) {
	for _, s := range r.sockets {
		delete(l.sockets, int32(s.fd))
	}
}

func (l *loop) drop(r *rider) {
	l.remove(r)
	close(r.dropped)
}

// request returns one that is tagged with its socket and its kind, of which there is only one at a time.
func request(opcode uint8, s *rawSocket, buf []byte) sqe {
	return sqe{opcode: opcode, fd: int32(s.fd), addr: addressOf(unsafe.SliceData(buf)), len: uint32(min(len(buf), 1<<30)), userData: uint64(s.fd)<<8 | uint64(opcode)}
}

// post queues what a rider has written, and the read that it waits for.
func (l *loop) post(r *rider) {
	for _, s := range r.sockets {
		if len(s.held) > 0 {
			send := request(opSend, s, s.held)
			send.msgFlags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
			l.ring.push(send)
			r.pending++
			l.sends++
		}
	}
	receive := request(opRecv, r.awaited, r.awaited.reads.buf)
	receive.ioprio = recvPollFirst
	l.ring.push(receive)
	r.pending++
	r.active = true
}

// evict has a rider dropped once the kernel has let go of its buffers.
func (l *loop) evict(r *rider) {
	r.evicted = true
	l.ring.push(sqe{opcode: opAsyncCancel, addr: request(opRecv, r.awaited, nil).userData, userData: opAsyncCancel})
}

func (l *loop) evictWhere(evicts func(*rider) bool) {
	for _, s := range l.sockets {
		if r := s.rider; s == r.sockets[0] && evicts(r) {
			l.evict(r)
		}
	}
}

func (l *loop) run() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.ended {
		l.wait()
		l.since = uptime()
		for range l.ring.completed() {
			if r := l.note(l.ring.pop()); r != nil && !l.turn(r) {
				return
			}
		}
		if l.since-l.swept >= patience {
			l.sweep()
		}
	}
	retire(l)
	l.ring.close()
}

// wait starts what has been posted, and waits for a read. At first it keeps its processor:
// if the scheduler took that away, handing it back and forth would cost more than the turns.
func (l *loop) wait() {
	sends := l.sends // each completes at once
	l.mu.Unlock()
	defer l.mu.Lock()
	if l.ring.wait(unix.RawSyscall6, sends+1, stuckTurn); l.ring.completed() == 0 {
		l.ring.wait(unix.Syscall6, 1, patience)
	}
}

// note takes in a completed request, and returns its rider if that is to have a turn.
func (l *loop) note(done cqe) *rider {
	opcode := uint8(done.userData)
	if opcode == opAsyncCancel {
		return nil
	}
	s := l.sockets[int32(done.userData>>8)]
	r := s.rider
	switch n, errno := int(max(done.res, 0)), unix.Errno(max(-done.res, 0)); {
	case opcode == opSend:
		l.sends--
		if s.noteSent(n); len(s.held) > 0 {
			l.evict(r)
		}
	case n > 0, errno != 0 && errno != unix.ECANCELED && errno != unix.EINTR && errno != unix.EAGAIN: // else the read is made again
		s.reads.n, s.reads.errno, r.received = n, errno, true
	}
	if r.pending--; r.pending > 0 {
		return nil
	} else if r.received && !r.evicted && !s.closed.Load() {
		return r
	}
	l.drop(r)
	return nil
}

// turn runs a rider up to its next read. It returns false if the loop has meanwhile gone on without this goroutine.
func (l *loop) turn(r *rider) bool {
	began := l.since
	l.running = r
	l.mu.Unlock()
	r.resume()
	now := uptime()
	l.mu.Lock()
	if r.overrun = max(0, r.overrun+now-began-fairTurn); l.running != r {
		close(r.dropped)
		return false
	}
	if l.running, l.since = nil, now; r.awaited == nil || r.overrun > stuckTurn {
		l.drop(r)
	} else {
		l.post(r)
	}
	return true
}

// sweep evicts the riders that idle or belong elsewhere, and ends a loop that has none.
func (l *loop) sweep() {
	l.swept, l.ended = l.since, len(l.sockets) == 0
	l.evictWhere(func(r *rider) bool {
		active := r.active
		r.active = false
		return !active || !belongs(r.sockets[0].seat, l)
	})
}

// guard leaves a turn that does not end to its goroutine, and runs the loop on another.
func (l *loop) guard() {
	for ended, ticks := false, time.Tick(2*stuckTurn); !ended; {
		<-ticks
		l.mu.Lock()
		if l.running != nil && uptime()-l.since > stuckTurn {
			l.remove(l.running)
			l.running = nil
			l.evictWhere(func(*rider) bool { return true }) // or each in turn might get stuck on the same thing
			go l.run()
		}
		ended = l.ended
		l.mu.Unlock()
	}
}
