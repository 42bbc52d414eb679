package leveldb

import (
	"errors"
	"syscall"
)

// outOfFiles reports whether err comes from a limit on open files.
func outOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// WriteErrorHint says what the operator can do about a write that failed with err.
func WriteErrorHint(err error) string {
	switch {
	case outOfFiles(err):
		return "close some connections or raise the limit on open files (`ulimit -n`, or LimitNOFILE under systemd), and it recovers by itself"
	case IsDamage(err):
		return rebuild
	}
	return "free space or mend the disk, and it recovers by itself"
}
