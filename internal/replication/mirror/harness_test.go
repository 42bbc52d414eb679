package mirror_test

import (
	"errors"
	"fmt"
	"slices"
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

// cluster is masters on real engines, with a clock that only the test moves.
type cluster struct {
	t        testing.TB
	nowNanos atomic.Int64
	masters  []*master
}

func newCluster(t testing.TB, masters int) *cluster {
	c := &cluster{t: t}
	c.nowNanos.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	for i := range masters {
		c.masters = append(c.masters, &master{cluster: c, id: i, dir: t.TempDir(), disk: &disk{Storage: storage.NewMemStorage()}})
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
		// An idle engine looks at its clock only to begin its chores.
		testkit.Eventually(c.t, func() string { return testkit.Unless(m.clockReads.Load() > 0, "no chores are done") })
		m.write(func(*engine.Tx) {})
	}
}

// disk is a storage in memory whose journal can stop taking writes, as it does
// in effect some time before a power cut.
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
		w = lossyJournal{w, d}
	}
	return w, err
}

type master struct {
	*cluster
	id         int
	dir        string
	disk       *disk
	skew       atomic.Int64
	clockReads atomic.Int64 // at the clock
	store      *engine.Engine
	links      []*linkDriver // by the peer's id
	// peers are the ids of all the masters that this one mirrors. Without them it
	// never folds tallies.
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

func (m *master) open() {
	var err error
	m.store, err = engine.Open(m.dir, engine.Options{Now: m.now, TombstoneGrace: grace, Retention: 16 << 10, Store: leveldb.Options{
		WriteBuffer: 4 << 20,
		WrapFiles: func(files storage.Storage) storage.Storage {
			files.Close()
			return m.disk
		},
	}})
	m.must(err)
	_, err = m.store.Lead(engine.LeadOptions{Mirrored: true})
	m.must(err)
	var names []string
	for i := range m.masters {
		names = append(names, fmt.Sprint(i))
	}
	targets, err := mirror.Open(m.store, names, mirror.Options{Grace: grace, MaxSkew: maxSkew, Now: m.now})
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

// takeSnapshot marks the moment that putSnapshotBack returns to. The master must
// not restart in between.
func (m *master) takeSnapshot() { m.disk.dropsWrites.Store(true) }

func (m *master) restoreSnapshot() { m.restart(true) }

// restart closes the store and opens it again. A crash loses the close, and all
// that was written since the disk began to fail.
func (m *master) restart(crash bool) {
	m.disk.dropsWrites.Store(crash)
	m.must(m.store.Close())
	m.disk.dropsWrites.Store(false)
	m.open()
}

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

// rows returns the first rows above after.
func (m *master) rows(after binlog.Key, tombstones bool, most int) (rows []binlog.Row) {
	m.read(func(v *engine.View) {
		v.ScanRows(after, binlog.EndKey(), tombstones, func(row binlog.Row) bool {
			rows = append(rows, row.Clone())
			return len(rows) < most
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

// wantValue fails unless the row shows value, where "" stands for no row.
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

// linkDriver drives a mirror.Link as a sink does, straight from the peer's store.
type linkDriver struct {
	*mirror.Link
	to, from  *master
	startCopy bool // the next step opens a COPY
	copies    int
}

const chunkRows = 16

// step gives the link one batch, and reports whether there was any to give.
func (l *linkDriver) step() (moved bool, err error) {
	at, _ := l.Checkpoint(l.to.t.Context())
	peer := l.from.store.State()
	b := binlog.Batch{Node: peer.Node}
	limit := 400
	if !at.Complete() {
		limit = 1 << 30 // a chunk is installed at exactly its own position
	}
	records, err := l.from.store.ReadLog(at.Position, limit)
	if l.startCopy || at.Position == (binlog.Position{}) || at.Dataset != peer.Dataset || errors.Is(err, engine.ErrTrimmed) {
		b.Reset = true
		b.History = peer.History
		records = nil
		at = binlog.Checkpoint{Dataset: peer.Dataset, Position: peer.Position, Mirrored: peer.Mirrored}
	}
	for _, record := range records {
		c, err := binlog.ParseCommit(record)
		l.to.must(err)
		c.Changes = slices.DeleteFunc(c.Changes, func(c binlog.Change) bool { return c.Row.Key.Compare(at.Cursor) > 0 })
		b.Commits = append(b.Commits, c)
		at.Position = c.End
	}
	if !at.Complete() {
		span := binlog.Span{After: at.Cursor, Through: binlog.EndKey(), Rows: l.from.rows(at.Cursor, true, chunkRows)}
		if len(span.Rows) == chunkRows {
			span.Through = span.Rows[chunkRows-1].Key
		}
		b.Spans, at.Cursor, b.Synced = []binlog.Span{span}, span.Through, span.Through.IsEnd()
	} else if len(records) == 0 {
		return false, errors.Join(l.RecordCaughtUp(l.to.now()), l.to.allowTallyCompaction())
	}
	b.Checkpoint = at
	if err = l.Apply(l.to.t.Context(), b); err == nil && b.Reset {
		l.startCopy = false
		l.copies++
	}
	return true, err
}

// drain steps until the link has all of its peer's, or refuses.
func (l *linkDriver) drain() (moved bool, err error) {
	for {
		again, err := l.step()
		if !again || err != nil {
			return moved, err
		}
		moved = true
	}
}

// pull merges all that each peer has.
func (m *master) pull(peers ...*master) {
	m.t.Helper()
	for _, peer := range peers {
		_, err := m.links[peer.id].drain()
		m.must(err)
	}
}

// syncAll has every master merge every other, twice over.
func syncAll(masters ...*master) {
	for range 2 {
		for i, m := range masters {
			m.pull(slices.Delete(slices.Clone(masters), i, i+1)...)
		}
	}
}
