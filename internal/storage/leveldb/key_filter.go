package leveldb

import (
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	goleveldb "github.com/syndtr/goleveldb/leveldb"
)

const (
	keyFilterWords = 1 << 20 // 8 MiB
	// keyFilterMaxKeys is the number of keys at which the filter's false-positive rate
	// reaches about 5%. Beyond it, the filter is no longer used.
	keyFilterMaxKeys = 8 << 20
	// keyFilterMaxScanBytes is the most data that is read to fill the filter when the store
	// is opened. A larger store does without the filter.
	keyFilterMaxScanBytes = 1 << 30
)

// keyFilter is a Bloom filter of all the keys that the store has held since it was opened.
// It makes the lookup of an absent key cheap. LevelDB would search the write buffer and then
// ask one filter for each table. This filter keeps all the bits of a key in one word, so it
// answers with a single memory load.
//
// Its methods take the hash of a key, and may be called concurrently.
type keyFilter struct {
	words []atomic.Uint64
	added atomic.Int64
	// complete says that fill has added the keys that were stored before the store was opened.
	complete atomic.Bool
}

func newKeyFilter() *keyFilter { return &keyFilter{words: make([]atomic.Uint64, keyFilterWords)} }

// locate returns the word and the bits in it that represent a key. The low bits of the hash
// choose the word, and four groups of six high bits each choose one bit.
func (f *keyFilter) locate(hash uint64) (word *atomic.Uint64, mask uint64) {
	mask = 1<<(hash>>58) | 1<<(hash>>52&63) | 1<<(hash>>46&63) | 1<<(hash>>40&63)
	return &f.words[hash%keyFilterWords], mask
}

func (f *keyFilter) isFull() bool { return f.added.Load() > keyFilterMaxKeys }

func (f *keyFilter) hasBits(hash uint64) bool {
	word, mask := f.locate(hash)
	return word.Load()&mask == mask
}

// excludes reports whether the store certainly does not have the key.
func (f *keyFilter) excludes(hash uint64) bool {
	return f.complete.Load() && !f.isFull() && !f.hasBits(hash)
}

// add adds keys, and must return before they are written to LevelDB. It overwrites the
// contents of hashes.
func (f *keyFilter) add(hashes ...uint64) {
	if f.isFull() {
		return
	}
	// All the loads come first, so that the processor can overlap their cache misses. An
	// atomic Or between them would prevent that.
	missing := slices.DeleteFunc(hashes, f.hasBits)
	for _, hash := range missing {
		word, mask := f.locate(hash)
		word.Or(mask)
	}
	f.added.Add(int64(len(missing)))
}

// fill adds the stored keys whose first byte is in prefixes. The filter stays unused if they
// are too many, if they cannot be read, or if stop is set before fill has finished.
func (f *keyFilter) fill(db *goleveldb.DB, prefixes string, stop *atomic.Bool) error {
	var ranges []Range
	for _, prefix := range []byte(prefixes) {
		ranges = append(ranges, *PrefixRange([]byte{prefix}))
	}
	sizes, err := db.SizeOf(ranges)
	if err != nil || sizes.Sum() > keyFilterMaxScanBytes {
		f.added.Store(keyFilterMaxKeys + 1) // A full filter costs writes nothing.
		return err
	}

	for _, keyRange := range ranges {
		keys := db.NewIterator(&keyRange, &ReadOptions{DontFillCache: true})
		for !stop.Load() && !f.isFull() && keys.Next() {
			f.add(xxhash.Sum64(keys.Key()))
		}
		err := keys.Error()
		keys.Release()
		if err != nil || stop.Load() {
			return err
		}
	}
	f.complete.Store(true)
	return nil
}
