// Package importer loads the folder of a stopped SSDB, or of any other LevelDB, into
// a new store. It is the `ssdbjet import` command.
//
// An import goes in steps. Each step stores some rows together with the import's
// progress, so that an interrupted import resumes where it stopped. Start reading at
// Run. row_reader.go turns the input's keys into rows, and inconsistencies.go finds
// what is wrong in an SSDB's data.
package importer

import (
	"context"
	"errors"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/ldbread"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A step ends when it has read this many bytes or this many keys.
const (
	stepBytes = 1 << 20
	stepRows  = 8192
)

// Format says how to interpret the keys of the input.
type Format string

const (
	// SSDB reads the keys as SSDB's plain keys, hashes, sorted sets, queues and deadlines.
	SSDB Format = "ssdb"
	// LevelDB imports every key as a plain key.
	LevelDB Format = "leveldb"
)

// Options say what to import, and where to.
type Options struct {
	Format Format
	// Folder is the input, which is never changed.
	Folder string
	// Dir is the data folder of the new store.
	Dir string
	// Progress, if set, is called after each step but the last. done estimates the part
	// of the input that has been read, from 0 to 1.
	Progress func(counts Counts, done float64)
}

// Counts is what an import has loaded.
type Counts struct {
	Keys      int64 `json:"keys"`
	Deadlines int64 `json:"deadlines"`
	Fields    int64 `json:"hash_fields"`
	Members   int64 `json:"zset_members"`
	Items     int64 `json:"queue_items"`
	// Warnings name the data that the store does not hold, or that clients cannot use,
	// exactly as in the input. They are set once the import has finished.
	Warnings []string `json:"warnings,omitempty"`
}

// Rows returns the number of rows of all types.
func (c Counts) Rows() int64 { return c.Keys + c.Fields + c.Members + c.Items }

func (c *Counts) add(row binlog.Row) {
	switch t := row.Key.Type(); t {
	case binlog.KV:
		c.Keys++
	case binlog.Hash:
		c.Fields++
	case binlog.ZSet:
		c.Members++
	case binlog.Queue:
		c.Items++
	default:
		panic(fmt.Sprintf("importer: read a row of type %v, which SSDB does not have", t))
	}
	if row.Deadline != 0 {
		c.Deadlines++
	}
}

// Run imports a folder, or resumes an import that was interrupted. The store in Dir
// cannot be served until Run has returned nil. Running a finished import again
// changes nothing, and gives the same result.
func Run(ctx context.Context, options Options) (_ Counts, err error) {
	folder, err := locateInput(options)
	if err != nil {
		return Counts{}, err
	}
	input, err := ldbread.Open(folder)
	if err != nil {
		return Counts{}, err
	}
	defer input.Close()

	store, err := engine.Open(options.Dir, engine.Options{})
	if err != nil {
		return Counts{}, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	initial := progress{Version: progressVersion, Format: options.Format, InputFingerprint: input.Fingerprint()}
	p, finished, err := loadProgress(store, initial)
	if err != nil {
		return p.Counts, err
	}

	reader := newRowReader(input, p)
	defer reader.close()
	for !finished {
		if err := ctx.Err(); err != nil {
			return p.Counts, fmt.Errorf("the import was interrupted; run it again to finish it: %w", err)
		}
		var rows []binlog.Row
		rows, finished, err = reader.readStep()
		if err != nil {
			return p.Counts, fmt.Errorf("%s: %w", folder, err)
		}
		p.advance(reader, rows)
		if err := storeStep(store, rows, p, finished); err != nil {
			return p.Counts, err
		}
		if options.Progress != nil && !finished {
			options.Progress(p.Counts, reader.fractionDone())
		}
	}

	if options.Format == SSDB {
		err = store.Read(func(v *engine.View) error { return compareSizes(input, v, &p.Warnings) })
	}
	p.Counts.Warnings = p.Warnings.list()
	return p.Counts, err
}

// storeStep stores the rows of one step and the progress after it, in one atomic write.
func storeStep(store *engine.Engine, rows []binlog.Row, p progress, last bool) error {
	return store.Load(last, func(tx *engine.Tx) error {
		for _, row := range rows {
			tx.Insert(row.Key, row.Value, row.Deadline)
		}
		if last {
			tx.CountImport()
		}
		return p.save(tx)
	})
}
