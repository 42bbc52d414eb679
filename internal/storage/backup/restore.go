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

// RewindMetaName marks a store that is to overrule its feed at its first start.
const RewindMetaName = engine.NodeMetaPrefix + "rewind/1"

// lostAndFound is all that a new file system holds.
const lostAndFound = "lost+found"

// Restore makes dir, which must be absent or empty, a data folder with the
// backup's rows and position, and a new node id. If it fails, dir is as it was.
// If it is killed, dir holds an unfinished COPY, which never leads.
func Restore(ctx context.Context, in io.Reader, dir string, rewind bool) (s Summary, err error) {
	undo, err := prepareDir(dir)
	if err != nil {
		return s, err
	}
	var r restorer
	s, err = read(in, func(h header) error { return r.begin(dir, h, rewind) }, func(rows []binlog.Row) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return r.install(rows, rows[len(rows)-1].Key)
	})
	if err == nil {
		err = r.install(nil, binlog.EndKey())
	}
	if r.store == nil {
		return s, err
	}
	if err = errors.Join(err, r.store.Close()); err != nil {
		return Summary{}, errors.Join(err, undo())
	}
	return s, nil
}

// restorer gives a store the backup as a replica gets a COPY.
type restorer struct {
	store *engine.Engine
	at    binlog.Checkpoint
}

func (r *restorer) begin(dir string, h header, rewind bool) (err error) {
	if r.store, err = engine.Open(dir, engine.Options{}); err != nil {
		return err
	}
	r.at, r.at.Cursor = h.at, nil
	if err := r.store.Apply(binlog.Batch{Reset: true, History: h.history, Checkpoint: r.at}); err != nil {
		return err
	}
	_, err = r.store.Write(func(tx *engine.Tx) error {
		for _, n := range h.notes {
			tx.SetLocalMeta(string(n.name), n.value)
		}
		if rewind {
			tx.SetLocalMeta(RewindMetaName, []byte{1})
		}
		return nil
	})
	return err
}

func (r *restorer) install(rows []binlog.Row, through binlog.Key) error {
	span := binlog.Span{After: r.at.Cursor, Through: through, Rows: rows}
	r.at.Cursor = through
	return r.store.Apply(binlog.Batch{Spans: []binlog.Span{span}, Checkpoint: r.at})
}

func listDir(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == lostAndFound }), err
}

// prepareDir checks that dir holds nothing, and returns what makes it so again.
func prepareDir(dir string) (undo func() error, err error) {
	if dir == "" {
		return nil, errors.New("give the folder to make with --dir")
	}
	if entries, err := listDir(dir); len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty, and restore overwrites nothing: move it away, or choose another --dir", dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: choose another --dir", err)
	}
	var missing []string
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); err == nil {
			break
		}
		missing = append(missing, path)
	}
	return func() error {
		entries, err := listDir(dir)
		for _, e := range entries {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, e.Name())))
		}
		for _, path := range missing {
			_ = os.Remove(path) // a parent that others have begun to use stays
		}
		return err
	}, nil
}
