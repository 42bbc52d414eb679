package leveldb

import (
	goleveldb "github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/iterator"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/storage"
	"github.com/syndtr/goleveldb/leveldb/util"
)

// This file names the parts of goleveldb that the users of this package need, so
// that they do not import goleveldb themselves. The types are aliases and not
// wrappers, which means that they cost nothing at run time.

// Range is the keys from Start up to but not including Limit. A nil bound leaves
// that side open.
type Range = util.Range

// PrefixRange returns the Range of the keys that begin with prefix.
func PrefixRange(prefix []byte) *Range { return util.BytesPrefix(prefix) }

// Reader looks up keys and opens iterators. A Handle is a Reader of the latest
// data, and a snapshot is a Reader of the data as it was at one moment.
type Reader = goleveldb.Reader

// ReadOptions tune one lookup or iterator. A nil pointer means the defaults.
type ReadOptions = opt.ReadOptions

// Iterator steps through a Range in either direction. It must be released.
type Iterator = iterator.Iterator

// ErrNotFound is what a Reader's Get returns for a key that does not exist.
var ErrNotFound = goleveldb.ErrNotFound

// Batch is a list of puts and deletes that Handle.Write stores atomically.
type Batch = goleveldb.Batch

// NewBatch returns an empty Batch that has room for size bytes.
func NewBatch(size int) *Batch { return goleveldb.MakeBatch(size) }

// Stats is LevelDB's account of its levels, compactions and write delays.
type Stats = goleveldb.DBStats

// Tests use these types to put a faulty disk under a store. See Options.WrapFiles.
type (
	// Storage is the interface through which LevelDB reaches its files.
	Storage = storage.Storage
	// FileDesc identifies a file of a Storage by its type and number.
	FileDesc = storage.FileDesc
	// FileReader is a file of a Storage that is open for reading.
	FileReader = storage.Reader
)

// TypeTable is the FileDesc.Type of a table file.
const TypeTable = storage.TypeTable
