package leveldb

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
)

// This file has the advice that errors give to the operator.

const (
	// rebuildHint is for a running store that is damaged. A COPY cannot repair such a store,
	// because LevelDB cannot rewrite a table that it cannot read.
	rebuildHint = "stop the node, promote a replica if it is the master, " +
		"and start it again as a replica with an empty --dir, or restore a backup"
	openFilesHint = "raise the limit on open files (`ulimit -n`, or LimitNOFILE under systemd)"
	// folderHint is for a data folder that the operating system cannot read or create.
	folderHint = "fix that, or choose another --dir"
)

// isOutOfFiles reports whether err comes from a limit on open files.
func isOutOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// WriteErrorHint says what the operator can do about a write that failed with err.
func WriteErrorHint(err error) string {
	switch {
	case isOutOfFiles(err):
		return "close some connections or " + openFilesHint + ", and it recovers by itself"
	case IsDamage(err):
		return rebuildHint
	}
	return "free space or repair the disk, and it recovers by itself"
}

// openError says why the store in dir does not open, and what to do about it.
func openError(dir string, cause error) error {
	hint := "fix that, and start again"
	switch {
	case errors.Is(cause, errNoStore):
		hint = fmt.Sprintf("put %s back, or empty %s to start a new node", filepath.Join(dir, storeFolder), dir)
	case IsDamage(cause):
		hint = "promote a replica if this is the master, " +
			"and start this node as a replica with an empty --dir, or restore a backup"
	case isOutOfFiles(cause):
		hint = openFilesHint
	}
	return fmt.Errorf("cannot open the store in %s: %w: %s", dir, cause, hint)
}

// damageError says that a running store is damaged, and what to do about it.
func damageError(cause error) error {
	if IsTransient(cause) {
		return fmt.Errorf("the disk may have damaged this store (%w): "+
			"restart the node and run `ssdbjet verify --local`; if either fails, %s", cause, rebuildHint)
	}
	return fmt.Errorf("the disk has damaged this store (%w): %s", cause, rebuildHint)
}
