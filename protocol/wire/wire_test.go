package wire

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "sluice/internal/seeded"
)

// dribble gives its bytes in reads of the drawn sizes.
type dribble struct {
	data  []byte
	sizes []int
	calls int
}

func (d *dribble) Read(p []byte) (int, error) {
	if len(d.data) == 0 {
		return 0, io.EOF
	}
	d.calls++
	n := copy(p[:min(len(p), d.sizes[d.calls%len(d.sizes)])], d.data)
	d.data = d.data[n:]
	return n, nil
}

func TestRelayPassesExactlyWhatIsConsumed(t *testing.T) {
	data := make([]byte, 8*bulkSize)
	for i := range data {
		data[i] = byte(i * i >> 7)
	}
	size := rapid.OneOf(rapid.IntRange(1, 9), rapid.IntRange(smallSize-1, smallSize+1), rapid.IntRange(bulkSize-1, bulkSize+9))
	rapid.Check(t, func(t *rapid.T) {
		r := NewReader(&dribble{data: data, sizes: append(rapid.SliceOfN(size, 1, 4).Draw(t, "reads"), bulkSize)})
		var want, got bytes.Buffer
		at := 0
		for _, n := range rapid.SliceOfN(size, 1, 7).Draw(t, "steps") {
			switch rapid.IntRange(0, 2).Draw(t, "how") {
			case 0:
				require.NoError(t, r.Relay(&got, func() error { return r.Skip(uint64(n)) }))
				want.Write(data[at : at+n])
			case 1:
				b, err := r.Next(n)
				require.NoError(t, err)
				require.True(t, bytes.Equal(data[at:at+n], b))
			default:
				require.NoError(t, r.Skip(uint64(n)))
				r.Shrink()
			}
			at += n
		}
		require.True(t, bytes.Equal(want.Bytes(), got.Bytes()))
	})
}

func TestFalseLengthCostsNothing(t *testing.T) {
	r := NewReader(bytes.NewReader([]byte("short")))
	_, err := r.Peek(1 << 40)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Len(t, r.buf, smallSize)
}

func tcpPair(t require.TestingT) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	far, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	near, err = listener.Accept()
	require.NoError(t, err)
	return near, far
}

func TestAwait(t *testing.T) {
	tcp := func() (net.Conn, net.Conn) { return tcpPair(t) }
	// A pipe is no TCP socket, so it takes the portable path.
	for _, connect := range []func() (net.Conn, net.Conn){tcp, net.Pipe} {
		near, far := connect()
		peerNear, peerFar := connect()
		c, peer := NewConn(near), NewConn(peerNear)
		later := func(do func()) { time.AfterFunc(3*patience, do) }

		go func() { _, _ = peerFar.Write([]byte("early")) }()
		later(func() { _, _ = far.Write([]byte("a")) })
		require.NoError(t, c.Await(peer))
		early, err := peer.Next(5)
		require.NoError(t, err)
		require.Equal(t, "early", string(early), "what the peer says meanwhile is kept")

		c.Advance(1)
		go func() { _, _ = far.Write([]byte("b")) }()
		require.NoError(t, c.Await(peer))
		later(func() { _, _ = far.Write([]byte("c")) })
		both, err := c.Next(2)
		require.NoError(t, err, "other reads do not see Await's deadline")
		require.Equal(t, "bc", string(both))

		later(func() { _ = peerFar.Close() })
		require.ErrorIs(t, c.Await(peer), ErrPeerGone)
	}
}
