package leveldb

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// This file checks and writes the FORMAT file. That file identifies a directory as a data folder
// of ssdbjet, and says which releases may open it. LevelDB's own files are in a subfolder.

const (
	storeFolder = "store"
	formatFile  = "FORMAT"

	// The FORMAT file holds one of these lines. A folder has raisedFormat if its dataset may be
	// above format level 1. Release 1 does not know that line, and so refuses the folder.
	formatPrefix = "ssdbjet "
	baseFormat   = formatPrefix + "1"
	raisedFormat = formatPrefix + "2"
)

// checkOrCreateFolder checks that dir is a data folder in a known format. If it is no data folder
// yet, it is made one. A folder that is refused is left unchanged.
func checkOrCreateFolder(dir string) error {
	contents, err := os.ReadFile(filepath.Join(dir, formatFile))
	if err == nil {
		return checkFormat(dir, strings.TrimSpace(string(contents)))
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read the data folder: %w: %s", err, folderHint)
	}

	if err := checkNoOtherDatabase(dir); err != nil {
		return err
	}
	err = beginCreating(dir)
	if err == nil {
		err = writeFormatFile(dir, baseFormat)
	}
	if err != nil {
		return fmt.Errorf("cannot make the data folder: %w: %s", err, folderHint)
	}
	return nil
}

// checkFormat returns an error unless this release knows the format that dir's FORMAT file names.
func checkFormat(dir, format string) error {
	switch {
	case format == baseFormat, format == raisedFormat:
		return nil
	case !strings.HasPrefix(format, formatPrefix):
		return fmt.Errorf("the file %s in %s is damaged, or another program's: "+
			"copy it from another node of this dataset, or choose another --dir", formatFile, dir)
	}
	return fmt.Errorf("%s holds format %.40q, and this ssdbjet knows %q: "+
		"use the release that wrote it, or a later one", dir, format, raisedFormat)
}

// checkNoOtherDatabase returns an error if a folder without a FORMAT file holds a database.
func checkNoOtherDatabase(dir string) error {
	switch {
	case exists(filepath.Join(dir, "data", "CURRENT")):
		return fmt.Errorf("%s holds SSDB's data: "+
			"convert it with `ssdbjet import ssdb %s --dir NEW`, then serve with --dir NEW", dir, dir)
	case exists(filepath.Join(dir, "CURRENT")):
		return fmt.Errorf("%s holds another program's LevelDB: load it with `ssdbjet import leveldb %s --dir NEW` "+
			"(or `import ssdb`, if it is SSDB's), then serve with --dir NEW", dir, dir)
	case hasStoreFiles(dir) && !isBeingCreated(dir):
		return fmt.Errorf("%s holds a store, but its file %s is missing: "+
			"copy that from another node of this dataset, or empty the folder to start a new node", dir, formatFile)
	}
	return nil
}

// hasStoreFiles reports whether dir has a store with a journal or a table.
func hasStoreFiles(dir string) bool {
	// If the store's folder cannot be read, opening it will report that later.
	entries, _ := os.ReadDir(filepath.Join(dir, storeFolder))
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		extension := filepath.Ext(entry.Name())
		return extension == ".log" || extension == ".ldb"
	})
}

// RaiseFormat durably changes the FORMAT file, so that release 1 no longer opens the folder.
func (d *DB) RaiseFormat() error {
	if err := writeFormatFile(filepath.Dir(d.storeDir), raisedFormat); err != nil {
		return fmt.Errorf("cannot raise the data folder's format: %w: fix that, and try again", err)
	}
	return nil
}

// writeFormatFile replaces dir's FORMAT file atomically and durably.
func writeFormatFile(dir, format string) error {
	path := filepath.Join(dir, formatFile)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}

	file, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	_, writeErr := file.WriteString(format + "\n")
	syncErr := file.Sync()
	if err := errors.Join(writeErr, syncErr, file.Close()); err != nil {
		return err
	}

	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

// syncFolder makes the directory entries in a folder durable.
func syncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a directory.
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
