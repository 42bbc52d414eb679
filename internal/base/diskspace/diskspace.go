// Package diskspace tells whether a folder can take writes again.
package diskspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
)

// Probe returns nil if dir has room for need bytes, and takes a synced write.
// It does not fill the disk to find out, which would fail others' writes.
func Probe(dir string, need uint64) error {
	if free, ok := Free(dir); ok && free < need {
		return fmt.Errorf("the disk of %s has %s free, and %s are needed to go on", dir, humanize.IBytes(free), humanize.IBytes(need))
	}
	file, err := os.Create(filepath.Join(dir, "PROBE"))
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, 64<<10))
	return errors.Join(err, file.Sync(), file.Close(), os.Remove(file.Name()))
}
