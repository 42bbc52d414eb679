package engine

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// unreadableDisk fails every read of a table while failing is set.
type unreadableDisk struct {
	leveldb.Storage
	failing atomic.Bool
	// failed is signalled after a read has failed.
	failed chan struct{}
}

func (d *unreadableDisk) Open(file leveldb.FileDesc) (leveldb.FileReader, error) {
	reader, err := d.Storage.Open(file)
	if err != nil || file.Type != leveldb.TypeTable {
		return reader, err
	}
	return unreadableTable{FileReader: reader, disk: d}, nil
}

type unreadableTable struct {
	leveldb.FileReader
	disk *unreadableDisk
}

func (t unreadableTable) ReadAt(p []byte, offset int64) (int, error) {
	if t.disk.failing.Load() {
		select {
		case t.disk.failed <- struct{}{}:
		default:
		}
		return 0, errors.New("input/output error")
	}
	return t.FileReader.ReadAt(p, offset)
}

// Trimming reads the oldest commit. If that read fails with an I/O error, the outbox must not be
// dropped as damaged, because it may hold commits that have not been published.
func TestTransientReadErrorKeepsTheOutbox(t *testing.T) {
	const retention = 64 << 10
	disk := &unreadableDisk{failed: make(chan struct{}, 1)}
	wrap := func(files leveldb.Storage) leveldb.Storage {
		disk.Storage = files
		return disk
	}
	e := mustLead(t, Options{Retention: retention, Store: leveldb.Options{WrapFiles: wrap}}, LeadOptions{})
	random := rand.NewChaCha8([32]byte{})
	value := make([]byte, 10<<10)
	write := func() {
		_, _ = random.Read(value)
		mustWrite(t, e, func(tx *Tx) { tx.Set(binlog.KVKey([]byte("k")), value) })
	}

	// Fill the outbox almost to its retention, and move its records into a table.
	for range 5 {
		write()
	}
	if err := e.Compact(); err != nil {
		t.Fatal(err)
	}
	write() // This brings the row back into memory, so that only the trim reads a table.

	// The filter of keys with a deadline reads tables too, until it is filled.
	mustWrite(t, e, func(tx *Tx) {
		for tx.ttlKeys.fill(tx) {
		}
	})

	disk.failing.Store(true)
	unpublished := e.State().Position
	write()
	select {
	case <-disk.failed:
	case <-time.After(time.Minute):
		t.Fatal("the trim has read nothing")
	}
	disk.failing.Store(false)

	awaitState(t, e, func(s State) bool { return s.OutboxBytes <= retention })
	if records, err := e.ReadLog(unpublished, 1); err != nil || len(records) != 1 {
		t.Errorf("reading the newest commit gave %d records and %v", len(records), err)
	}
}
