package testkit

import (
	"encoding/binary"
	"path/filepath"
	"testing"

	"github.com/syndtr/goleveldb/leveldb"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// This file writes SSDB's LevelDB directly. Tests use it to build the inconsistent
// data that an old SSDB or ssdb-repair can leave behind.

// SSDBFolder returns a work folder for SSDB whose LevelDB holds exactly the given
// keys and values.
func SSDBFolder(t testing.TB, stored map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	db, err := leveldb.OpenFile(filepath.Join(dir, "data"), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	for key, value := range stored {
		if err := db.Put([]byte(key), []byte(value), nil); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// An SSDBQueue is a queue as SSDB stores it. SSDB keeps the items, the two end
// pointers and the size under separate keys, and a test may make them disagree.
// Offsets count from the index that SSDB gives a queue's first item.
type SSDBQueue struct {
	// Items has the item at each offset. An empty string leaves a gap.
	Items []string
	// Front and Back are the offsets of the two ends. If Size is 0, none of these
	// three fields is stored.
	Front, Back, Size uint64
}

// AddTo adds the queue's LevelDB keys to stored, for SSDBFolder.
func (q SSDBQueue) AddTo(stored map[string]string, name string) {
	put := func(index uint64, value []byte) {
		stored[string(format.AppendItemKey(nil, []byte(name), index))] = string(value)
	}
	for offset, item := range q.Items {
		if item != "" {
			put(format.FirstIndex+uint64(offset), []byte(item))
		}
	}
	if q.Size > 0 {
		put(format.FrontPointer, format.AppendNumber(nil, format.FirstIndex+q.Front))
		put(format.BackPointer, format.AppendNumber(nil, format.FirstIndex+q.Back))
		sizeKey := "Q" + name
		stored[sizeKey] = string(format.AppendNumber(nil, q.Size))
	}
}

// AddSSDBMember adds a member of a sorted set to stored, and increments the set's
// size. SSDB keeps a score twice: as the member's value, and in the key of an
// index. A test may make the two disagree.
func AddSSDBMember(stored map[string]string, name, member, score string, indexedScore int64) {
	memberKey := format.AppendMemberKey(nil, []byte(name), []byte(member))
	stored[string(memberKey)] = score
	indexKey := format.AppendScoreKey(nil, []byte(name), []byte(member), indexedScore)
	stored[string(indexKey)] = ""

	// A size that is not stored yet reads as zero.
	sizeKey := "Z" + name
	var encodedSize [8]byte
	copy(encodedSize[:], stored[sizeKey])
	size := binary.LittleEndian.Uint64(encodedSize[:])
	stored[sizeKey] = string(format.AppendNumber(nil, size+1))
}
