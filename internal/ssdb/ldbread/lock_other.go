//go:build !unix

package ldbread

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// lockShared opens the lock file, which a LevelDB on Windows shares with no one.
func lockShared(path string) (io.Closer, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(nil), nil
	} else if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrInUse, err)
	}
	return f, nil
}
