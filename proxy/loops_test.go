package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/external"
	"sluice/protocol/wire"
	"sluice/rewrite"
)

func socketPair(t *testing.T) (near *net.TCPConn, far net.Conn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	far, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = far.Close() })
	near, err = listener.AcceptTCP()
	require.NoError(t, err)
	return near, far
}

// keepBusy echoes bytes on c until it is on a loop, if the system has those. A byte other than zero then runs statement.
func keepBusy(t *testing.T, c *client, user net.Conn, statement func() error) (sessions *sync.WaitGroup) {
	socket, _ := socketPair(t)
	server, sessions := wire.NewConn(socket), &sync.WaitGroup{}
	sessions.Go(func() {
		defer server.Close()
		defer c.Close()
		_ = c.Repeat(func() *wire.Conn { return server }, func() error {
			c.idle()
			if err := c.Await(server); err != nil {
				return err
			}
			c.busy()
			request, _ := c.Next(1)
			if request[0] != 0 {
				return statement()
			}
			_, err := c.Write(request)
			return err
		})
	})
	for i, echo := 0, []byte{0}; i < 1000 && wire.OnLoops() == 0; i++ {
		_, _ = user.Write(echo)
		_, err := user.Read(echo)
		require.NoError(t, err)
	}
	return sessions
}

func TestDrainWaitsForAReplyThatIsHeldBack(t *testing.T) {
	socket, user := socketPair(t)
	file, err := socket.File()
	require.NoError(t, err)
	filler, err := net.FileConn(file)
	require.NoError(t, errors.Join(err, file.Close()))

	g, c := observedSession(t, slog.New(slog.DiscardHandler)).gateway, &client{Conn: wire.NewConn(socket)}
	g.config.Limits.DrainTime = time.Minute
	g.clients.add(c)
	end, began := bytes.Repeat([]byte("end"), 1000), make(chan struct{})
	sessions := keepBusy(t, c, user, func() error {
		close(began)
		_, err := c.Write(end)
		return err
	})

	// This stands for the start of a long reply, which the user is slow to read.
	for n := 1; n > 0; {
		require.NoError(t, filler.SetDeadline(time.Now().Add(50*time.Millisecond)))
		n, err = filler.Write(make([]byte, 8<<20))
	}
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, filler.Close())
	_, _ = user.Write([]byte{1})
	<-began
	require.Eventually(t, func() bool { return wire.OnLoops() == 0 }, time.Minute, time.Millisecond)

	var draining sync.WaitGroup
	draining.Go(func() { g.drain(t.Context(), sessions) })
	defer draining.Wait()
	time.Sleep(100 * time.Millisecond)
	reply, err := io.ReadAll(user)
	require.NoError(t, err)
	require.True(t, bytes.HasSuffix(reply, end), "the reply was cut short")
}

// A countingLink notes how many sessions are on loops when a transfer starts, and fails it.
type countingLink struct {
	link
	onLoops int64
}

func (l *countingLink) engine(context.Context, *transfer) (external.Engine, error) {
	l.onLoops = wire.OnLoops()
	return nil, io.EOF
}

// Preparing a statement rehearses its transfer, which may wait for the store.
func TestRehearsalLeavesItsLoop(t *testing.T) {
	socket, user := socketPair(t)
	s, l := observedSession(t, slog.New(slog.DiscardHandler)), &countingLink{onLoops: -1}
	s.origin.Conn = wire.NewConn(socket)
	sessions := keepBusy(t, s.origin, user, func() error {
		_, err := s.transfer(t.Context(), &rewrite.Plan{}, l, true)
		return err
	})
	_, _ = user.Write([]byte{1})
	sessions.Wait()
	require.Zero(t, l.onLoops)
}
