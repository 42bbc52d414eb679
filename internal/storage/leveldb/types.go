package leveldb

import (
	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/util"
)

// Range is the keys from Start up to but not including Limit. A nil bound leaves
// that side open.
type Range = util.Range

// PrefixRange returns the Range of the keys that begin with prefix.
func PrefixRange(prefix []byte) *Range { return util.BytesPrefix(prefix) }

// Stats is LevelDB's account of its levels, compactions and write delays.
type Stats = leveldb.DBStats
