// Package importer loads the folder of a stopped SSDB, or of any LevelDB, into
// a new store.
package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/ldbread"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	stepBytes = 1 << 20
	stepRows  = 8192
)

// Format is what a folder's keys mean.
type Format string

// The formats.
const (
	SSDB    Format = "ssdb"
	LevelDB Format = "leveldb"
)

// Counts is what an import has loaded.
type Counts struct {
	Keys      int64 `json:"keys"`
	Deadlines int64 `json:"deadlines"`
	Fields    int64 `json:"hash_fields"`
	Members   int64 `json:"zset_members"`
	Items     int64 `json:"queue_items"`
	// Warnings name what the store does not hold, or clients cannot use, exactly as
	// in the input. They are set once the import has finished.
	Warnings []string `json:"warnings,omitempty"`
}

// Rows returns the number of rows.
func (c Counts) Rows() int64 { return c.Keys + c.Fields + c.Members + c.Items }

func (c *Counts) add(row binlog.Row) {
	switch row.Key.Type() {
	case binlog.KV:
		c.Keys++
	case binlog.Hash:
		c.Fields++
	case binlog.ZSet:
		c.Members++
	case binlog.Queue:
		c.Items++
	}
	if row.Deadline != 0 {
		c.Deadlines++
	}
}

// Options say what to import, and where to.
type Options struct {
	Format      Format
	Folder, Dir string
	// Progress, if set, is called after each step, with the estimated part done.
	Progress func(c Counts, done float64)
}

// Run imports, or goes on with an import that was interrupted. Until it has
// returned nil, the store in Dir cannot be served.
func Run(ctx context.Context, o Options) (_ Counts, err error) {
	folder, err := locateInput(o)
	if err != nil {
		return Counts{}, err
	}
	db, err := ldbread.Open(folder)
	if err != nil {
		return Counts{}, err
	}
	defer db.Close()
	eng, err := engine.Open(o.Dir, engine.Options{})
	if err != nil {
		return Counts{}, err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	at, finished, err := loadProgress(eng, progress{Version: progressVersion, Format: o.Format, Input: db.Fingerprint()})
	if err != nil {
		return at.Counts, err
	}
	src := newRowReader(db, at)
	defer src.close()
	for last := finished; !last; {
		if err := ctx.Err(); err != nil {
			return at.Counts, fmt.Errorf("the import was interrupted; run it again to finish it: %w", err)
		}
		var rows []binlog.Row
		if rows, last, err = src.step(); err != nil {
			return at.Counts, fmt.Errorf("%s: %w", folder, err)
		}
		at.Cursor = bytes.Clone(src.cursor)
		at.Queue = src.queue
		at.Warnings = src.warnings
		for _, row := range rows {
			at.Counts.add(row)
		}
		err = eng.Load(last, func(tx *engine.Tx) error {
			for _, row := range rows {
				tx.Insert(row.Key, row.Value, row.Deadline)
			}
			if last {
				tx.CountImport()
			}
			return at.save(tx)
		})
		if err != nil {
			return at.Counts, err
		}
		if o.Progress != nil && !last {
			o.Progress(at.Counts, src.done())
		}
	}
	if o.Format == SSDB {
		err = eng.Read(func(v *engine.View) error { return compareSizes(db, v, &at.Warnings) })
	}
	at.Counts.Warnings = at.Warnings.list()
	return at.Counts, err
}

// locateInput returns the LevelDB folder that o means.
func locateInput(o Options) (string, error) {
	if o.Format != SSDB && o.Format != LevelDB {
		return "", fmt.Errorf("cannot import %q: say ssdb or leveldb", o.Format)
	}
	input, err := os.Stat(o.Folder)
	if err != nil {
		return "", err
	}
	if !input.IsDir() {
		return "", fmt.Errorf("%s is a file: name a folder, and unpack an archive first", o.Folder)
	}
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return "", err
	}
	for below := ""; dir != below; dir, below = filepath.Dir(dir), dir {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, input) {
			return "", fmt.Errorf("--dir lies in %s, which an import leaves untouched: name a folder outside it", o.Folder)
		}
	}
	data := filepath.Join(o.Folder, "data")
	switch {
	case o.Format == SSDB && ldbread.Exists(data):
		return data, nil
	case ldbread.Exists(o.Folder):
		return o.Folder, nil
	case ldbread.Exists(data):
		return "", fmt.Errorf("%s looks like SSDB's work folder: use `ssdbjet import ssdb`", o.Folder)
	case o.Format == SSDB:
		return "", fmt.Errorf("%s has no data/CURRENT: name SSDB's work_dir, or a backup by ssdb-dump", o.Folder)
	}
	return "", fmt.Errorf("%s has no file named CURRENT, so it is no LevelDB", o.Folder)
}
