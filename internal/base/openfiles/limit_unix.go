//go:build unix

package openfiles

import "syscall"

// Limit returns how many files the process may have open. Go has raised the
// soft limit to the hard one at the start.
func Limit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return unlimited
	}
	return int(min(limit.Cur, unlimited))
}
