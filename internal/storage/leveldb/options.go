package leveldb

import (
	"cmp"

	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/opt"
)

// The defaults of Options.
const (
	DefaultCache       = 160 << 20
	DefaultWriteBuffer = 16 << 20
)

// New tables go to level 0, where every read must search all of them. These are the
// numbers of level-0 tables at which the store reacts, in rising order.
const (
	// compactAtTables starts a compaction.
	compactAtTables = 8
	// unthrottleAtTables lifts the limit of Options.CompactionSpeed.
	unthrottleAtTables = compactAtTables * 3 / 2
	// slowdownAtTables makes goleveldb delay each write.
	slowdownAtTables = 2 * compactAtTables
	// pauseAtTables makes goleveldb stop writes until a compaction has finished.
	pauseAtTables = 3 * compactAtTables
)

const (
	bloomBitsPerKey      = 10
	tableSize            = 8 << 20
	blockRestartInterval = 4
)

// Options tune a store. The zero value gives the defaults.
type Options struct {
	// CacheSize is the memory in bytes for cached values and cached blocks together.
	CacheSize int
	// WriteBuffer and BlockSize are in bytes.
	WriteBuffer, BlockSize int
	// MaxOpenFiles limits how many tables are kept open.
	MaxOpenFiles  int
	NoCompression bool
	// CompactionSpeed limits how many bytes a second compactions write. Zero means no limit.
	CompactionSpeed int64
	// PointReadPrefixes lists the first bytes of the keys for which Get must be fast. Only
	// those keys are put in the value cache and the key filter.
	PointReadPrefixes string
	// WrapFiles lets a test put a faulty disk under the store.
	WrapFiles func(Storage) Storage
}

func (o Options) cacheSize() int { return cmp.Or(o.CacheSize, DefaultCache) }

func (o Options) writeBufferSize() int { return cmp.Or(o.WriteBuffer, DefaultWriteBuffer) }

// valueCacheSize returns the share of the cache that holds single values. It is the larger
// share, because a value takes far less work to find there than in a cached block.
func (o Options) valueCacheSize() int { return o.cacheSize() / 4 * 3 }

// goleveldbOptions translates o for goleveldb.
func (o Options) goleveldbOptions() *opt.Options {
	compression := opt.SnappyCompression
	if o.NoCompression {
		compression = opt.NoCompression
	}
	return &opt.Options{
		BlockCacheCapacity:     o.cacheSize() - o.valueCacheSize(),
		WriteBuffer:            o.writeBufferSize(),
		BlockSize:              o.BlockSize,
		OpenFilesCacheCapacity: o.MaxOpenFiles,
		Compression:            compression,
		Filter:                 filter.NewBloomFilter(bloomBitsPerKey),
		CompactionTableSize:    tableSize,
		BlockRestartInterval:   blockRestartInterval,
		CompactionL0Trigger:    compactAtTables,
		WriteL0SlowdownTrigger: slowdownAtTables,
		WriteL0PauseTrigger:    pauseAtTables,
		DisableSeeksCompaction: true,

		// Only one goroutine writes, so there are never writes to merge.
		NoWriteMerge: true,
		// The pool mixes table-sized buffers with those for large blocks. A block above
		// 16 KiB could therefore take 8 MiB, both of memory and of the cache.
		DisableBufferPool: true,
		// With large-batch transactions, a full disk makes Write and Close hang.
		DisableLargeBatchTransaction: true,
		// The inspection has already cut off what is damaged. Without StrictJournal,
		// goleveldb would skip a bad record and apply the later ones, so the store would
		// lack writes from before its position.
		Strict: opt.DefaultStrict | opt.StrictJournal,
	}
}
