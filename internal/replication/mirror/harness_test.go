package mirror_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

const (
	grace   = 4 * time.Hour
	maxSkew = time.Minute
)

// cluster is a set of mirrored masters for a test. Each has a real engine, but there is
// no network: see linkDriver. They share a clock that only the test moves.
type cluster struct {
	t        testing.TB
	nowNanos atomic.Int64
	masters  []*master
}

func newCluster(t testing.TB, masters int) *cluster {
	c := &cluster{t: t}
	c.nowNanos.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	for i := range masters {
		m := &master{cluster: c, id: i, dir: t.TempDir(), disk: &disk{Storage: storage.NewMemStorage()}}
		c.masters = append(c.masters, m)
	}
	for _, m := range c.masters {
		m.open()
		t.Cleanup(func() { m.store.Close() })
	}
	return c
}

// advanceClock moves the clock on, and lets every engine expire and purge what is due.
func (c *cluster) advanceClock(d time.Duration) {
	c.nowNanos.Add(int64(d))
	for _, m := range c.masters {
		m.clockReads.Store(0)
	}
	for _, m := range c.masters {
		// An idle engine reads its clock only when it begins its periodic maintenance.
		testkit.Eventually(c.t, func() string {
			return testkit.Unless(m.clockReads.Load() > 0, "the engine has run no maintenance")
		})
		m.write(func(*engine.Tx) {})
	}
}

// disk is a LevelDB storage in memory. Its journal can be made to drop writes silently,
// which is what a power cut does to the writes just before it.
type disk struct {
	storage.Storage
	dropsWrites atomic.Bool
}

type lossyJournal struct {
	storage.Writer
	disk *disk
}

func (j lossyJournal) Write(p []byte) (int, error) {
	if j.disk.dropsWrites.Load() {
		return len(p), nil
	}
	return j.Writer.Write(p)
}

func (d *disk) Create(fd storage.FileDesc) (storage.Writer, error) {
	w, err := d.Storage.Create(fd)
	if fd.Type == storage.TypeJournal {
		w = lossyJournal{Writer: w, disk: d}
	}
	return w, err
}

// master is one mirror of a cluster.
type master struct {
	*cluster
	id   int
	dir  string
	disk *disk
	// skew is how far this master's clock is ahead of the cluster's, in nanoseconds.
	skew       atomic.Int64
	clockReads atomic.Int64
	store      *engine.Engine
	// links has a link to every master, by that master's id. A test drives those it needs.
	links []*linkDriver
	// peers are the ids of the masters whose links decide when tallies may be compacted.
	// A master without any never compacts tallies.
	peers []int
}

func (m *master) now() time.Time {
	m.clockReads.Add(1)
	return time.Unix(0, m.nowNanos.Load()+m.skew.Load())
}

func (m *master) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("master %d: %v", m.id, err)
	}
}

// open opens the store, makes it lead, and opens its links.
func (m *master) open() {
	inMemory := leveldb.Options{
		WriteBuffer: 4 << 20,
		WrapFiles: func(files storage.Storage) storage.Storage {
			files.Close()
			return m.disk
		},
	}
	store, err := engine.Open(m.dir, engine.Options{
		Now: m.now, TombstoneGrace: grace, Retention: 16 << 10, Store: inMemory,
	})
	m.must(err)
	m.store = store
	_, err = m.store.Lead(engine.LeadOptions{Mirrored: true})
	m.must(err)

	var names []string
	for i := range m.masters {
		names = append(names, fmt.Sprint(i))
	}
	targets, err := mirror.Open(m.store, names, mirror.Options{TombstoneGrace: grace, MaxClockSkew: maxSkew, Now: m.now})
	m.must(err)
	m.links = nil
	for i, target := range targets {
		m.links = append(m.links, &linkDriver{Link: target, to: m, from: m.masters[i]})
	}
}

func (m *master) allowTallyCompaction() error {
	var links []*mirror.Link
	for _, id := range m.peers {
		links = append(links, m.links[id].Link)
	}
	return mirror.AllowTallyCompaction(m.store, links)
}

// takeSnapshot sets the moment that restoreSnapshot returns to. The master must not
// restart in between.
func (m *master) takeSnapshot() { m.disk.dropsWrites.Store(true) }

func (m *master) restoreSnapshot() { m.restart(true) }

// restart closes the store and opens it again. With crash, the disk drops what Close
// writes, so all is lost that was written since dropsWrites was set.
func (m *master) restart(crash bool) {
	m.disk.dropsWrites.Store(crash)
	m.must(m.store.Close())
	m.disk.dropsWrites.Store(false)
	m.open()
}

// write runs fn as one write. It first moves the clock on, so that no two writes share a time.
func (m *master) write(fn func(*engine.Tx)) {
	m.t.Helper()
	m.nowNanos.Add(int64(time.Millisecond))
	_, err := m.store.Write(func(tx *engine.Tx) error {
		fn(tx)
		return nil
	})
	m.must(err)
}

func (m *master) read(fn func(*engine.View)) {
	m.must(m.store.Read(func(v *engine.View) error {
		fn(v)
		return nil
	}))
}

// rows returns up to limit rows whose keys sort after the given one.
func (m *master) rows(after binlog.Key, tombstones bool, limit int) (rows []binlog.Row) {
	m.read(func(v *engine.View) {
		v.ScanRows(after, binlog.EndKey(), tombstones, func(row binlog.Row) bool {
			rows = append(rows, row.Clone())
			return len(rows) < limit
		})
	})
	return rows
}

// row returns the row at key, even if it has expired.
func (m *master) row(key binlog.Key) (row binlog.Row) {
	m.read(func(v *engine.View) {
		stored, _ := v.Stored(key)
		row = stored.Clone()
	})
	return row
}

func kv(name string) binlog.Key { return binlog.KVKey([]byte(name)) }

func (m *master) set(key, value string) {
	m.write(func(tx *engine.Tx) { tx.Set(kv(key), []byte(value)) })
}

func (m *master) del(key string) { m.write(func(tx *engine.Tx) { tx.Delete(kv(key)) }) }

func (m *master) incr(key binlog.Key, by int64) {
	var err error
	m.write(func(tx *engine.Tx) { _, err = tx.Incr(key, by) })
	m.must(err)
}

// wantValue fails unless a client would read value at key. "" means that there is no row.
func (m *master) wantValue(key binlog.Key, value string) {
	m.t.Helper()
	var got string
	m.read(func(v *engine.View) {
		if shown, ok := v.Value(key); ok {
			got = string(shown)
		}
	})
	if got != value {
		m.t.Fatalf("%v on master %d = %q, want %q", key, m.id, got, value)
	}
}
