package testkit

import (
	"encoding/binary"
	"path/filepath"
	"testing"

	"github.com/syndtr/goleveldb/leveldb"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// SSDBFolder returns a work folder for SSDB that holds exactly these stored keys
// and values. It stands for what an old SSDB, or ssdb-repair, has left.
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

// An SSDBQueue is a queue as SSDB stores it, whose parts need not agree. Its
// places count from the number that SSDB gives a queue's first item.
type SSDBQueue struct {
	// Items has an item for each place, and "" for a gap.
	Items []string
	// Front and Back are the places of its ends. With a Size of 0, none of the
	// three is stored.
	Front, Back, Size uint64
}

// AddTo adds the queue's stored keys.
func (q SSDBQueue) AddTo(stored map[string]string, name string) {
	put := func(index uint64, value []byte) {
		stored[string(format.AppendItemKey(nil, []byte(name), index))] = string(value)
	}
	for place, item := range q.Items {
		if item != "" {
			put(format.FirstIndex+uint64(place), []byte(item))
		}
	}
	if q.Size > 0 {
		put(format.FrontPointer, format.AppendNumber(nil, format.FirstIndex+q.Front))
		put(format.BackPointer, format.AppendNumber(nil, format.FirstIndex+q.Back))
		stored["Q"+name] = string(format.AppendNumber(nil, q.Size))
	}
}

// AddSSDBMember adds a member of a sorted set, with its score as it is stored and
// as SSDB's index has it.
func AddSSDBMember(stored map[string]string, name, member, score string, indexed int64) {
	stored[string(format.AppendMemberKey(nil, []byte(name), []byte(member)))] = score
	stored[string(format.AppendScoreKey(nil, []byte(name), []byte(member), indexed))] = ""
	size := make([]byte, 8)
	copy(size, stored["Z"+name])
	stored["Z"+name] = string(format.AppendNumber(nil, binary.LittleEndian.Uint64(size)+1))
}
