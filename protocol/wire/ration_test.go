package wire

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlySomeStrangersMaySendMuch(t *testing.T) {
	ration := NewRation(1)
	stranger := func() *Conn {
		near, far := net.Pipe()
		t.Cleanup(func() { _ = near.Close() })
		go func() { _, _ = far.Write(make([]byte, 1<<20)) }()
		c := NewConn(near)
		c.Ration(ration, time.Millisecond)
		return c
	}
	first, second := stranger(), stranger()
	require.NoError(t, first.Skip(1<<19))
	require.NoError(t, second.Skip(freeRation))
	require.ErrorIs(t, second.Skip(1<<18), errNoTicket)
	first.Ration(nil, 0)
	require.NoError(t, first.Skip(1<<19))
	require.NoError(t, stranger().Skip(1<<19))
}
