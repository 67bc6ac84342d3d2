package cql

import (
	"net"
	"syscall"
)

// acknowledge has the kernel acknowledge at once what it has received. A client
// with Nagle's algorithm on, such as the Python driver, holds back the rest of a
// large request until then, and the usual delay is 40 ms.
func acknowledge(socket net.Conn) {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		// A failure costs only the delay.
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
	}
}
