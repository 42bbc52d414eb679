//go:build unix

package ldbread

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// lockShared takes both locks that a LevelDB may hold: C++ uses fcntl and Go
// uses flock, and neither sees the other.
func lockShared(path string) (io.Closer, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(nil), nil
	} else if err != nil {
		return nil, err
	}
	err = syscall.FcntlFlock(f.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_RDLCK})
	if err == nil {
		err = syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	}
	if err == nil {
		return f, nil
	}
	f.Close()
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		return nil, ErrInUse
	}
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}
