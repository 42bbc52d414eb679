package store

import (
	"errors"
	"syscall"

	"github.com/syndtr/goleveldb/leveldb/opt"
)

// otherFiles allows for the lock, the log, the manifest, two journals, a table
// that is being written, and the tables that a compaction or a scan holds open
// after the cache of open tables has let them go.
const otherFiles = 8 + 3*compactAtTables

// OpenFiles returns how many files a store with these options may hold open.
func (o Options) OpenFiles() int {
	tables := (&opt.Options{OpenFilesCacheCapacity: o.MaxOpenFiles}).GetOpenFilesCacheCapacity()
	return tables + otherFiles
}

// outOfFiles reports whether err comes from a limit on open files.
func outOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// Remedy says what the operator can do about a write that failed with err.
func Remedy(err error) string {
	switch {
	case outOfFiles(err):
		return "close some connections or raise the limit on open files (`ulimit -n`, or LimitNOFILE under systemd), and it recovers by itself"
	case IsDamage(err):
		return rebuild
	}
	return "free space or mend the disk, and it recovers by itself"
}
