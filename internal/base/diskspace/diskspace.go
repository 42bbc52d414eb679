// Package diskspace checks whether a folder can be written to. The store and the
// broker use it to learn when a full or failing disk has recovered.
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
	_, writeErr := file.Write(make([]byte, 64<<10))
	syncErr := file.Sync()
	closeErr := file.Close()
	removeErr := os.Remove(file.Name())
	return errors.Join(writeErr, syncErr, closeErr, removeErr)
}
