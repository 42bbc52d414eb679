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
	// censusKeys is how many keys the filter takes before about one in twenty
	// others passes it too.
	censusKeys = 8 << 20
	// censusBytes is the largest store that is read through to fill the filter.
	censusBytes = 1 << 30
)

// census is a Bloom filter of all the keys that the store has had since it was
// opened. LevelDB asks one filter for each table, after a search of the write
// buffer; this one answers with a single load.
type census struct {
	words []atomic.Uint64
	added atomic.Int64
	// whole says that the keys from before the store was opened are in.
	whole atomic.Bool
}

func newCensus() *census { return &census{words: make([]atomic.Uint64, censusWords)} }

func (c *census) place(sum uint64) (word *atomic.Uint64, bits uint64) {
	return &c.words[sum%censusWords], 1<<(sum>>58) | 1<<(sum>>52&63) | 1<<(sum>>46&63) | 1<<(sum>>40&63)
}

func (c *census) full() bool { return c.added.Load() > censusKeys }

// add must return before the keys are written. It overwrites their hashes.
func (c *census) add(hashes ...uint64) {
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

func (c *census) passes(hash uint64) bool {
	word, bits := c.place(hash)
	return word.Load()&bits == bits
}

// lacks reports whether the store surely does not have the key.
func (c *census) lacks(hash uint64) bool {
	return c.whole.Load() && !c.full() && !c.passes(hash)
}

// take adds the stored keys that begin with one of firsts, unless they are too
// many, cannot be read, or stop is set.
func (c *census) take(db *goleveldb.DB, firsts string, stop *atomic.Bool) error {
	var ranges []util.Range
	for _, first := range []byte(firsts) {
		ranges = append(ranges, *util.BytesPrefix([]byte{first}))
	}
	if sizes, err := db.SizeOf(ranges); err != nil || sizes.Sum() > censusBytes {
		c.added.Store(censusKeys + 1)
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
	c.whole.Store(true)
	return nil
}
