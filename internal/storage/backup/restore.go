package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// RewindMetaName names the local metadata that `restore --rewind` leaves in a store.
// A master that finds it at its first start keeps the restored data and takes its
// feed over, although the feed has later writes.
const RewindMetaName = engine.NodeMetaPrefix + "rewind/1"

// Restore turns dir, which must be absent or empty, into a data folder with the
// backup's rows and position, and with a new node id. For rewind, see RewindMetaName.
//
// If Restore fails, it leaves dir as it was. If the process is killed, dir holds an
// unfinished COPY, and such a store never leads.
func Restore(ctx context.Context, in io.Reader, dir string, rewind bool) (Summary, error) {
	cleanUp, err := prepareDir(dir)
	if err != nil {
		return Summary{}, err
	}

	var r restorer
	onHeader := func(h header) error { return r.begin(dir, h, rewind) }
	onRows := func(rows []binlog.Row) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return r.applyRows(rows, rows[len(rows)-1].Key)
	}
	summary, err := read(in, onHeader, onRows)
	if err == nil {
		// The COPY ends only now that the whole file has been checked.
		err = r.applyRows(nil, binlog.EndKey())
	}
	if r.store == nil {
		return summary, err
	}

	if err := errors.Join(err, r.store.Close()); err != nil {
		return Summary{}, errors.Join(err, cleanUp())
	}
	return summary, nil
}

// restorer loads a backup into a new store in the way that a replica applies a COPY.
type restorer struct {
	store *engine.Engine
	// checkpoint is the backup's, but its Cursor is the last key restored so far.
	checkpoint binlog.Checkpoint
}

// begin creates the store, opens the COPY, and stores the backup's local metadata.
func (r *restorer) begin(dir string, h header, rewind bool) error {
	store, err := engine.Open(dir, engine.Options{})
	if err != nil {
		return err
	}
	r.store = store
	r.checkpoint = h.checkpoint
	r.checkpoint.Cursor = nil
	if err := store.Apply(binlog.Batch{Reset: true, History: h.history, Checkpoint: r.checkpoint}); err != nil {
		return err
	}

	_, err = store.Write(func(tx *engine.Tx) error {
		for _, entry := range h.localMeta {
			tx.SetLocalMeta(string(entry.name), entry.value)
		}
		if rewind {
			tx.SetLocalMeta(RewindMetaName, []byte{1})
		}
		return nil
	})
	return err
}

// applyRows stores the next rows, and moves the COPY's cursor to through.
func (r *restorer) applyRows(rows []binlog.Row, through binlog.Key) error {
	span := binlog.Span{After: r.checkpoint.Cursor, Through: through, Rows: rows}
	r.checkpoint.Cursor = through
	return r.store.Apply(binlog.Batch{Spans: []binlog.Span{span}, Checkpoint: r.checkpoint})
}

// prepareDir checks that dir is absent or empty. It returns a function that removes
// what a failed restore has created: the contents of dir, and the folders on its path
// that did not exist before.
func prepareDir(dir string) (cleanUp func() error, err error) {
	if dir == "" {
		return nil, errors.New("name the folder to create with --dir")
	}
	entries, err := listDir(dir)
	if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty, and restore overwrites nothing: "+
			"move it away, or choose another --dir", dir)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: choose another --dir", err)
	}

	missing := missingDirs(dir)
	return func() error {
		entries, err := listDir(dir)
		for _, entry := range entries {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
		for _, path := range missing {
			_ = os.Remove(path) // This fails, as it should, if others have put files there since.
		}
		return err
	}, nil
}

// missingDirs returns those of dir and its parents that do not exist, deepest first.
func missingDirs(dir string) []string {
	var missing []string
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); err == nil {
			break
		}
		missing = append(missing, path)
	}
	return missing
}

// lostAndFound is the folder that even a new file system has at its root.
const lostAndFound = "lost+found"

// listDir lists dir without lostAndFound, so that a newly mounted disk counts as empty.
func listDir(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == lostAndFound }), err
}
