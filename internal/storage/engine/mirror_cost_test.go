package engine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// recordingReader records the keys that are looked up in LevelDB.
type recordingReader struct {
	leveldb.Reader
	keys [][]byte
}

func (r *recordingReader) Get(key []byte, o *leveldb.ReadOptions) ([]byte, error) {
	r.keys = append(r.keys, key)
	return r.Reader.Get(key, o)
}

// Mirroring needs extra reads, tombstones and tallies. An ordinary store must have none of them.
func TestOnlyAMirroredStorePaysForMirrors(t *testing.T) {
	type cost struct{ setReads, tombstoneReads, tombstones, tallies int }
	wantByMirrored := map[bool]cost{
		false: {},
		true:  {setReads: 2, tombstoneReads: 4, tombstones: 1, tallies: 1},
	}
	for mirrored, want := range wantByMirrored {
		e := mustLead(t, Options{}, LeadOptions{Mirrored: mirrored})
		var got cost
		_, err := e.Write(func(tx *Tx) error {
			reads := &recordingReader{Reader: tx.db}
			name := []byte("name")
			tx.db = reads
			tx.Set(binlog.KVKey(name), name)
			got.setReads = len(reads.keys)

			tx.Set(binlog.HashKey(name, name), name)
			tx.Set(binlog.ZSetKey(name, name), []byte("1"))
			tx.Push(name, name, false)
			tx.Delete(binlog.KVKey(name))
			_, err := tx.Incr(binlog.KVKey([]byte("counter")), 1)

			for _, key := range reads.keys {
				if key[0] == prefixTombstone {
					got.tombstoneReads++
				}
			}
			tx.ScanRows(nil, binlog.EndKey(), true, func(row binlog.Row) bool {
				got.tallies += len(row.Tallies)
				if !row.Exists() {
					got.tombstones++
				}
				return true
			})
			return err
		})
		if err != nil || got != want {
			t.Errorf("mirrored %v: %+v, %v; want %+v", mirrored, got, err, want)
		}
	}
}

// BenchmarkMirroredWrites compares the speed of writes to a mirrored and an ordinary store,
// in write groups of 50 writes over 100,000 rows.
func BenchmarkMirroredWrites(b *testing.B) {
	value := []byte(strings.Repeat("v", 100))
	name := []byte("name")
	for _, c := range []struct {
		command string
		write   func(tx *Tx, key []byte)
	}{
		{"set", func(tx *Tx, key []byte) { tx.Set(binlog.KVKey(key), value) }},
		{"hset", func(tx *Tx, key []byte) { tx.Set(binlog.HashKey(name, key), value) }},
		{"incr", func(tx *Tx, key []byte) { _, _ = tx.Incr(binlog.KVKey(key), 1) }},
		{"qpush", func(tx *Tx, _ []byte) { tx.Push(name, value, false) }},
	} {
		for _, mirrored := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/mirrored=%v", c.command, mirrored), func(b *testing.B) {
				e := mustLead(b, Options{}, LeadOptions{Mirrored: mirrored})
				writes := 0
				for b.Loop() {
					_, err := e.Write(func(tx *Tx) error {
						for range 50 {
							writes++
							c.write(tx, fmt.Appendf(nil, "key%06d", writes*7919%100_000))
						}
						return nil
					})
					if err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(writes)/b.Elapsed().Seconds(), "writes/s")
			})
		}
	}
}
