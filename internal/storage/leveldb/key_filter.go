package leveldb

import (
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	goleveldb "github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/util"
)

const (
	censusWords = 1 << 20 // 8 MiB
	// keyFilterMaxKeys is how many keys the filter takes before about one in twenty
	// others passes it too.
	keyFilterMaxKeys = 8 << 20
	// censusBytes is the largest store that is read through to fill the filter.
	censusBytes = 1 << 30
)

// keyFilter is a Bloom filter of all the keys that the store has had since it was
// opened. LevelDB asks one filter for each table, after a search of the write
// buffer; this one answers with a single load.
type keyFilter struct {
	words []atomic.Uint64
	added atomic.Int64
	// complete says that the keys from before the store was opened are in.
	complete atomic.Bool
}

func newKeyFilter() *keyFilter { return &keyFilter{words: make([]atomic.Uint64, censusWords)} }

func (c *keyFilter) place(sum uint64) (word *atomic.Uint64, bits uint64) {
	return &c.words[sum%censusWords], 1<<(sum>>58) | 1<<(sum>>52&63) | 1<<(sum>>46&63) | 1<<(sum>>40&63)
}

func (c *keyFilter) full() bool { return c.added.Load() > keyFilterMaxKeys }

// add must return before the keys are written. It overwrites their hashes.
func (c *keyFilter) add(hashes ...uint64) {
	if c.full() {
		return
	}
	// All loads come first: their cache misses overlap, which an Or would prevent.
	hashes = slices.DeleteFunc(hashes, c.passes)
	for _, hash := range hashes {
		word, bits := c.place(hash)
		word.Or(bits)
	}
	c.added.Add(int64(len(hashes)))
}

func (c *keyFilter) passes(hash uint64) bool {
	word, bits := c.place(hash)
	return word.Load()&bits == bits
}

// excludes reports whether the store surely does not have the key.
func (c *keyFilter) excludes(hash uint64) bool {
	return c.complete.Load() && !c.full() && !c.passes(hash)
}

// take adds the stored keys that begin with one of firsts, unless they are too
// many, cannot be read, or stop is set.
func (c *keyFilter) take(db *goleveldb.DB, firsts string, stop *atomic.Bool) error {
	var ranges []util.Range
	for _, first := range []byte(firsts) {
		ranges = append(ranges, *util.BytesPrefix([]byte{first}))
	}
	if sizes, err := db.SizeOf(ranges); err != nil || sizes.Sum() > censusBytes {
		c.added.Store(keyFilterMaxKeys + 1)
		return err
	}
	for _, r := range ranges {
		keys := db.NewIterator(&r, &opt.ReadOptions{DontFillCache: true})
		for !stop.Load() && !c.full() && keys.Next() {
			c.add(xxhash.Sum64(keys.Key()))
		}
		err := keys.Error()
		keys.Release()
		if err != nil || stop.Load() {
			return err
		}
	}
	c.complete.Store(true)
	return nil
}
