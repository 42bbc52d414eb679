package importer

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/ldbread"
)

// locateInput checks the options, and returns the LevelDB folder to read. For an SSDB
// the user may name either its work_dir or the data folder inside that. Each error
// names the likely mistake.
func locateInput(options Options) (string, error) {
	if options.Format != SSDB && options.Format != LevelDB {
		return "", fmt.Errorf("cannot import %q: say ssdb or leveldb", options.Format)
	}

	folder := options.Folder
	info, err := os.Stat(folder)
	if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return "", fmt.Errorf("%s is a file: name a folder, and unpack an archive first", folder)
	}

	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return "", err
	}
	if isWithin(dir, info) {
		return "", fmt.Errorf("--dir lies in %s, which an import leaves untouched: name a folder outside it", folder)
	}

	data := filepath.Join(folder, "data")
	switch {
	case options.Format == SSDB && ldbread.Exists(data):
		return data, nil
	case ldbread.Exists(folder):
		return folder, nil
	case ldbread.Exists(data):
		return "", fmt.Errorf("%s looks like SSDB's work folder: use `ssdbjet import ssdb`", folder)
	case options.Format == SSDB:
		return "", fmt.Errorf("%s has no data/CURRENT: name SSDB's work_dir, or a backup by ssdb-dump", folder)
	default:
		return "", fmt.Errorf("%s has no file named CURRENT, so it is not a LevelDB", folder)
	}
}

// isWithin reports whether an absolute path is the given folder or lies below it. It
// compares files and not names, because one folder can have several names.
func isWithin(path string, folder os.FileInfo) bool {
	for {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, folder) {
			return true
		}
		parent := filepath.Dir(path)
		if parent == path {
			return false
		}
		path = parent
	}
}
