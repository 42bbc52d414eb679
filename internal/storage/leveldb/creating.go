package leveldb

import (
	"os"
	"path/filepath"
	"slices"
)

// makingFile is in a data folder from before its FORMAT file until its store is
// there. It tells a first start that was cut short from a store that is lost.
const makingFile = "CREATING"

func beingMade(dir string) bool { return exists(filepath.Join(dir, makingFile)) }

func beginMaking(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, makingFile), nil, 0o600); err != nil {
		return err
	}
	return syncFolder(dir)
}

func finishMaking(dir string) {
	// If the store's folder may not last, or the file stays, the next start tries again.
	if beingMade(dir) && syncFolder(dir) == nil {
		_ = os.Remove(filepath.Join(dir, makingFile))
	}
}

// holdsStore reports whether dir has a store with a journal or a table.
func holdsStore(dir string) bool {
	entries, _ := os.ReadDir(filepath.Join(dir, storeFolder)) // a folder that cannot be read fails to open later
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		kind := filepath.Ext(entry.Name())
		return kind == ".log" || kind == ".ldb"
	})
}
