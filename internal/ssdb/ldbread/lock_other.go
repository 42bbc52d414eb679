//go:build !unix

package ldbread

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// lockShared opens LevelDB's lock file, and keeps it open until the result is closed.
//
// On Windows a running LevelDB shares that file with no other process, so a failure to
// open it means ErrInUse. A folder without a lock file, such as a copy, is not in use.
func lockShared(path string) (io.Closer, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(nil), nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrInUse, err)
	}
	return file, nil
}
