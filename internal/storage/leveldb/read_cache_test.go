package leveldb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
)

func openWithSmallCache(t *testing.T, dir string) (*DB, *Handle) {
	t.Helper()
	db, err := Open(dir, Options{CacheSize: 1 << 20, PointReadPrefixes: "k"}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return db, db.current.Load()
}

// The keys share a few hashes, so they compete for slots. Some values are large, so the ring wraps
// around, and some are too large to be cached.
func TestValueCacheNeverReturnsAnOlderValue(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	cache := newValueCache(minValueCacheSize)
	model := map[int][]byte{}
	hits := 0
	for step := range 100_000 {
		n := rng.IntN(60)
		key := fmt.Append(nil, n)
		hash := uint64(n%3)<<48 | uint64(n%5)<<8
		shard := cache.lockShard(hash)
		switch pick := rng.IntN(10); {
		case pick < 4:
			size := []int{0, 8, 8, rng.IntN(300), rng.IntN(maxCachedEntry + 500)}[rng.IntN(5)]
			model[n] = bytes.Repeat(fmt.Append(nil, step), size)[:size]
			shard.put(hash, key, model[n])
		case pick < 5:
			delete(model, n)
			shard.delete(hash, key)
		default:
			got, ok := shard.get(hash, key)
			if !ok {
				break
			}
			hits++
			if want, exists := model[n]; !exists || !bytes.Equal(got, want) {
				t.Fatalf("step %d: key %d has %.20q, not %.20q", step, n, got, want)
			}
		}
		shard.Unlock()
		if step%20_000 == 0 {
			cache.clear()
		}
	}
	if hits < 10_000 {
		t.Errorf("only %d hits", hits)
	}
}

// Half of the keys are covered by the read cache. The store is reopened twice, so that the key filter
// must also be filled from stored keys.
func TestGetAgreesWithLevelDB(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	dir := t.TempDir()
	key := func() []byte { return fmt.Appendf(nil, "%c%d", "kx"[rng.IntN(2)], rng.IntN(2000)) }
	for range 3 {
		db, h := openWithSmallCache(t, dir)
		for step := range 400 {
			if step == 200 {
				h.filling.Wait()
				if !h.cache.keys.complete.Load() {
					t.Fatal("the key filter has not been filled")
				}
			}
			batch := new(Batch)
			for range 4 {
				batch.Put(key(), bytes.Repeat([]byte{byte(step)}, []int{0, 5, 2 * maxCachedEntry}[rng.IntN(3)]))
				batch.Delete(key())
			}
			if err := h.Write(batch, WriteOptions{Bulk: step%100 == 50}); err != nil {
				t.Fatal(err)
			}
			for range 40 {
				k := key()
				got, err := h.Get(k, nil)
				if want, wantErr := h.db.Get(k, nil); !errors.Is(err, wantErr) || !bytes.Equal(got, want) {
					t.Fatalf("%s is %.9q (%v), and in LevelDB %.9q (%v)", k, got, err, want, wantErr)
				}
			}
		}
		if err := db.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

// The value of one key only ever rises. A reader that has seen a value in LevelDB must never get a
// lower one from the cache afterwards.
func TestGetIsNeverBehindLevelDB(t *testing.T) {
	db, h := openWithSmallCache(t, t.TempDir())
	defer db.Close()
	key := []byte("k")
	var readers sync.WaitGroup
	var done atomic.Bool
	for range 3 {
		readers.Go(func() {
			for !done.Load() {
				before, _ := h.db.Get(key, nil) // It is nil until the first write.
				if got, _ := h.Get(key, nil); bytes.Compare(got, before) < 0 {
					t.Errorf("read %x after %x", got, before)
					return
				}
			}
		})
	}
	for i := range uint64(5000) {
		batch := new(Batch)
		batch.Put(key, binary.BigEndian.AppendUint64(nil, i))
		// A bulk write clears the cache, so the readers race to fill it.
		if err := h.Write(batch, WriteOptions{Bulk: i%2 == 0}); err != nil {
			t.Error(err)
		}
	}
	done.Store(true)
	readers.Wait()
}

func TestAFullKeyFilterExcludesNoKey(t *testing.T) {
	filter := newKeyFilter()
	filter.complete.Store(true)
	if !filter.excludes(7) {
		t.Fatal("an empty key filter holds a key")
	}
	filter.added.Store(keyFilterMaxKeys + 1)
	filter.add(7)
	if filter.excludes(7) {
		t.Error("a key that was added is missing")
	}
}
