package server

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// unsentBytes returns the bytes written to a socket that its peer has yet to take, or 0
// if that is unknown. It shows progress that a blocked write does not: Linux
// wakes one only when a third of the buffer, over a megabyte, is free.
func unsentBytes(socket net.Conn) int64 {
	withFile, ok := socket.(syscall.Conn)
	if !ok {
		return 0
	}
	raw, err := withFile.SyscallConn()
	if err != nil {
		return 0
	}
	var bytes int
	_ = raw.Control(func(fd uintptr) { // Both calls fail only on a closed socket.
		bytes, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
	})
	return int64(bytes)
}
