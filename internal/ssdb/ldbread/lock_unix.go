//go:build unix

package ldbread

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// lockShared takes a shared lock on LevelDB's lock file, and holds it until the result
// is closed. It returns ErrInUse if a program has the database open.
//
// It takes two locks, because C++ LevelDB locks with fcntl and goleveldb with flock, and
// neither kind sees the other. A folder without a lock file, such as a copy, is not in use.
func lockShared(path string) (io.Closer, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(nil), nil
	}
	if err != nil {
		return nil, err
	}

	err = syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_RDLCK})
	if err == nil {
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	}
	if err == nil {
		return file, nil
	}

	file.Close()
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		return nil, ErrInUse
	}
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}
