//go:build unix

package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// isBrokenPipe reports whether out is a pipe that nobody reads any more.
func isBrokenPipe(out *os.File) bool {
	fds := []unix.PollFd{{Fd: int32(out.Fd())}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
