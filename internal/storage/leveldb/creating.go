package leveldb

import (
	"os"
	"path/filepath"
)

// A data folder with a FORMAT file but no store can mean two things. Either its first start was
// interrupted, and it is safe to create the store. Or the store has been lost, and starting with
// an empty one would hide that. A marker file tells the two apart.

// creatingFile is that marker. It exists from before the FORMAT file is written until the store
// has been created.
const creatingFile = "CREATING"

func isBeingCreated(dir string) bool { return exists(filepath.Join(dir, creatingFile)) }

// beginCreating creates dir and the marker file durably.
func beginCreating(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, creatingFile), nil, 0o600); err != nil {
		return err
	}
	return syncFolder(dir)
}

// finishCreating removes the marker file, once the store's folder is sure to survive a power cut.
// If either step fails, the marker stays, and the next start tries again.
func finishCreating(dir string) {
	if !isBeingCreated(dir) {
		return
	}
	if err := syncFolder(dir); err == nil {
		_ = os.Remove(filepath.Join(dir, creatingFile))
	}
}
