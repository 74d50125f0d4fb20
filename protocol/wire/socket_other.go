//go:build !linux

package wire

import "net"

func fastSocket(socket net.Conn) net.Conn { return socket }

func ride(*Conn, *Conn, func() error, func() bool) (rest int, err error) { return 0, nil }
