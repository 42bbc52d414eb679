package leveldb

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	storeFolder = "store"
	formatFile  = "FORMAT"
	format      = "ssdbjet 1"
	// raisedFormat marks a folder whose dataset may be above level 1.
	raisedFormat = "ssdbjet 2"
)

// Exists reports whether dir is a data folder of ssdbjet.
func Exists(dir string) bool { return exists(filepath.Join(dir, formatFile)) }

// claimFolder checks that dir holds the known format, or marks it as doing so.
// A folder that it refuses is left untouched.
func claimFolder(dir string) error {
	marker := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(marker)
	found := strings.TrimSpace(string(text))
	switch {
	case err == nil && (found == format || found == raisedFormat):
		return nil
	case err == nil && !strings.HasPrefix(found, "ssdbjet "):
		return fmt.Errorf("the file %s in %s is damaged, or another program's: copy it from another node of this dataset, or choose another --dir", formatFile, dir)
	case err == nil:
		return fmt.Errorf("%s holds format %.40q, and this ssdbjet knows %q: use the release that wrote it, or a later one", dir, found, raisedFormat)
	case !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot read the data folder: %w: mend that, or choose another --dir", err)
	case exists(filepath.Join(dir, "data", "CURRENT")):
		return fmt.Errorf("%s holds SSDB's data: convert it with `ssdbjet import ssdb %s --dir NEW`, then serve with --dir NEW", dir, dir)
	case exists(filepath.Join(dir, "CURRENT")):
		return fmt.Errorf("%s holds another program's LevelDB: load it with `ssdbjet import leveldb %s --dir NEW` (or `import ssdb`, if it is SSDB's), then serve with --dir NEW", dir, dir)
	case holdsStore(dir) && !beingMade(dir):
		return fmt.Errorf("%s holds a store, but its file %s is missing: copy that from another node of this dataset, or empty the folder to start a new node", dir, formatFile)
	}
	if err := beginMaking(dir); err != nil {
		return fmt.Errorf("cannot make the data folder: %w: mend that, or choose another --dir", err)
	}
	if err := writeMarker(marker, format); err != nil {
		return fmt.Errorf("cannot make the data folder: %w: mend that, or choose another --dir", err)
	}
	return nil
}

// RaiseFormat durably marks the folder as one that release 1 must not open.
func (d *DB) RaiseFormat() error {
	marker := filepath.Join(filepath.Dir(d.folder), formatFile)
	if err := writeMarker(marker, raisedFormat); err != nil {
		return fmt.Errorf("cannot raise the data folder's format: %w: mend that, and try again", err)
	}
	return nil
}

func writeMarker(path, format string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	_, err = file.WriteString(format + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}
