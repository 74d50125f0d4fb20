package wire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"
)

// A relay is a session between a client, which the test plays, and a server that echoes.
// A message is its length in four bytes, a byte that names a deed, and the rest.
type relay struct {
	near, far      *Conn
	client, server net.Conn
	// riding tells whether its last deed was done on a loop.
	riding atomic.Bool
	ended  chan error
}

type deedsByName map[byte]func(*relay) error

func needRings(t *testing.T) {
	ring, err := newRing()
	if err != nil {
		t.Skip("sessions stay on their goroutines, since this system has no io_uring:", err)
	}
	ring.close()
	before := runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0)))
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

func startRelay(t require.TestingT, deeds deedsByName) *relay {
	near, client := tcpPair(t)
	far, server := tcpPair(t)
	r := &relay{near: NewConn(near), far: NewConn(far), client: client, server: server, ended: make(chan error, 1)}
	r.near.tcp.(*rawSocket).seat = 0 // so that all share a loop
	go func() {
		defer server.Close()
		for {
			message, err := readMessage(server)
			if err != nil {
				return
			}
			_, _ = server.Write(message)
		}
	}()
	pass := func(from, to *Conn, deeds deedsByName) error {
		if err := from.Await(to); err != nil {
			return err
		}
		head, err := from.Peek(5)
		if err != nil {
			return err
		}
		size := binary.BigEndian.Uint32(head)
		r.riding.Store(r.near.tcp.(*rawSocket).rider != nil)
		if deed := deeds[head[4]]; deed != nil {
			if err := deed(r); err != nil {
				return err
			}
		}
		return from.Relay(to, func() error { return from.Skip(uint64(size)) })
	}
	go func() {
		var err error
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
			r.near.Close()
			r.far.Close()
			r.ended <- err
		}()
		err = r.near.Repeat(func() *Conn { return r.far }, func() error {
			if err := pass(r.near, r.far, deeds); err != nil {
				return err
			}
			return pass(r.far, r.near, nil)
		})
	}()
	return r
}

func newMessage(deed byte, size int) []byte {
	message := make([]byte, 5+size)
	_, _ = rand.NewChaCha8([32]byte{deed, byte(size), byte(size >> 8)}).Read(message)
	binary.BigEndian.PutUint32(message, uint32(len(message)))
	message[4] = deed
	return message
}

func readMessage(from io.Reader) ([]byte, error) {
	head := make([]byte, 4)
	if _, err := io.ReadFull(from, head); err != nil {
		return nil, err
	}
	message := make([]byte, binary.BigEndian.Uint32(head))
	copy(message, head)
	_, err := io.ReadFull(from, message[4:])
	return message, err
}

func (r *relay) exchange(deed byte, size int) error {
	message := newMessage(deed, size)
	if _, err := r.client.Write(message); err != nil {
		return err
	}
	echo, err := readMessage(r.client)
	if err == nil && !bytes.Equal(message, echo) {
		err = fmt.Errorf("a message of %d bytes came back changed", size)
	}
	return err
}

// board exchanges messages until the session is on a loop.
func (r *relay) board() error {
	for range 100_000 {
		if err := r.exchange(0, 1); err != nil || r.riding.Load() {
			return err
		}
	}
	return fmt.Errorf("the session never moved to a loop")
}

func (r *relay) stop() error {
	_ = r.client.Close()
	return <-r.ended
}

func TestRidersKeepEveryByte(t *testing.T) {
	needRings(t)
	deeds := deedsByName{
		1: func(r *relay) error { r.near.StepAside(); return nil },
		2: func(r *relay) error { r.far.SetDeadline(time.Time{}); return nil },
		3: func(*relay) error { time.Sleep(stuckTurn / 3); return nil },
	}
	type message struct {
		deed byte
		size int
	}
	sizes := rapid.OneOf(rapid.IntRange(0, 99), rapid.IntRange(smallSize-9, smallSize), rapid.IntRange(maxHeld-9, maxHeld), rapid.IntRange(0, 3*bulkSize))
	messages := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) message {
		return message{rapid.ByteRange(0, 9).Draw(t, "deed"), sizes.Draw(t, "size")}
	}), 1, 6)
	rapid.Check(t, func(t *rapid.T) {
		var all errgroup.Group
		for _, script := range rapid.SliceOfN(messages, 1, 4).Draw(t, "sessions") {
			r := startRelay(t, deeds)
			all.Go(func() (err error) {
				for _, m := range script {
					if err = r.board(); err == nil {
						err = r.exchange(m.deed, m.size)
					}
					if err != nil {
						return err
					}
				}
				if err := r.stop(); err != io.EOF { //nolint:errorlint // callers compare it so
					return fmt.Errorf("the session ended with %w", err)
				}
				return nil
			})
		}
		require.NoError(t, all.Wait())
	})
}

func TestSlowButSteadySessionBoards(t *testing.T) {
	needRings(t)
	r := startRelay(t, nil)
	for i := 0; i < 20*calmSteps && !r.riding.Load(); i++ {
		time.Sleep(2 * patience / calmSteps)
		require.NoError(t, r.exchange(0, 1))
	}
	require.True(t, r.riding.Load())
	require.ErrorIs(t, r.stop(), io.EOF)
}

func TestClientThatDoesNotReadHoldsUpNoOne(t *testing.T) {
	needRings(t)
	slow, other := startRelay(t, nil), startRelay(t, nil)
	require.NoError(t, slow.board())
	// Its replies are small enough to be held, and more than the kernel's buffers take.
	const count = 20_000
	message := newMessage(0, 1000)
	go func() { _, _ = slow.client.Write(bytes.Repeat(message, count)) }()
	require.Eventually(t, func() bool { return OnLoops() == 0 }, time.Minute, time.Millisecond)
	require.NoError(t, other.board())
	for range count {
		echo, err := readMessage(slow.client)
		require.NoError(t, err)
		require.True(t, bytes.Equal(message, echo))
	}
	require.ErrorIs(t, slow.stop(), io.EOF)
	require.ErrorIs(t, other.stop(), io.EOF)
}

func TestStuckTurnHoldsUpNoOne(t *testing.T) {
	needRings(t)
	const sessions = 8
	stuck, release := make(chan struct{}), make(chan struct{})
	var all errgroup.Group
	var relays []*relay
	for range sessions {
		r := startRelay(t, deedsByName{1: func(*relay) error { stuck <- struct{}{}; <-release; return nil }})
		relays = append(relays, r)
		require.NoError(t, r.board())
	}
	for _, r := range relays[1:] {
		all.Go(func() error { return r.exchange(1, 10) })
		<-stuck
	}
	require.NoError(t, relays[0].exchange(0, 10))
	require.NoError(t, relays[0].board())
	close(release)
	require.NoError(t, all.Wait())
	for _, r := range relays {
		require.ErrorIs(t, r.stop(), io.EOF)
	}
}

func TestHowARideEnds(t *testing.T) {
	needRings(t)
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(open)
	}
	noLoops := func() bool {
		fleet.mu.Lock()
		defer fleet.mu.Unlock()
		return len(fleet.loops) == 0
	}
	require.Eventually(t, noLoops, time.Minute, time.Millisecond)
	before := descriptors()
	riding := func() *relay {
		r := startRelay(t, deedsByName{
			1: func(*relay) error { panic("on purpose") },
			2: func(r *relay) error {
				_, _ = r.near.Write([]byte("last words"))
				r.near.Close()
				_, err := r.near.Write([]byte("too late"))
				return err
			},
		})
		require.NoError(t, r.board())
		return r
	}

	r := riding()
	r.near.Close()
	require.ErrorIs(t, <-r.ended, net.ErrClosed)
	require.Error(t, r.exchange(0, 1))
	require.NoError(t, r.client.Close())

	r = riding()
	require.NoError(t, r.server.Close())
	require.ErrorIs(t, <-r.ended, ErrPeerGone)
	require.NoError(t, r.client.Close())

	r = riding()
	require.Error(t, r.exchange(1, 1))
	require.ErrorContains(t, r.stop(), "on purpose")

	r = riding()
	_, _ = r.client.Write(newMessage(2, 1))
	said, _ := io.ReadAll(r.client)
	require.Equal(t, "last words", string(said))
	require.ErrorIs(t, r.stop(), net.ErrClosed)

	r = riding()
	require.Eventually(t, noLoops, time.Minute, time.Millisecond, "an idle session is dropped, and its loop ends")
	require.NoError(t, r.board())
	require.ErrorIs(t, r.stop(), io.EOF)

	require.Eventually(t, func() bool { return noLoops() && descriptors() <= before }, time.Minute, time.Millisecond)
}

func TestLanesFollowTheLoad(t *testing.T) {
	for _, c := range []struct {
		load         float64
		before, want uint32
	}{{0, 1, 1}, {0.7, 1, 1}, {0.9, 1, 2}, {0.7, 2, 2}, {0.4, 2, 1}, {6, 2, 8}, {6, 10, 10}, {0.1, 10, 1}} {
		require.Equal(t, c.want, lanesFor(c.load, c.before), "%+v", c)
	}
}

// A drain closes a session between statements. One that has arrived meanwhile must not run, since it cannot be answered.
func TestRiderReadsNothingOnceClosed(t *testing.T) {
	needRings(t)
	r := startRelay(t, deedsByName{1: func(r *relay) error {
		r.near.Advance(len(r.near.Buffered()))
		_, _ = r.client.Write([]byte("too late"))
		r.near.Close()
		late, err := r.near.Peek(1)
		return cmp.Or(err, fmt.Errorf("it read %q", late))
	}})
	require.NoError(t, r.board())
	_, _ = r.client.Write(newMessage(1, 1))
	require.ErrorIs(t, <-r.ended, net.ErrClosed)
	require.NoError(t, r.client.Close())
}
