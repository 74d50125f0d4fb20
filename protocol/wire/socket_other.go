//go:build !linux

package wire

import "net"

func fastSocket(socket net.Conn) net.Conn { return socket }
