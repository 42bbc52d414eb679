package importer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/ldbread"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// maxWarnings bounds the warnings that are kept. The rest are only counted.
const maxWarnings = 100

// warnings name what was not imported exactly as the input has it.
type warnings struct {
	First []string `json:"first,omitempty"`
	More  int      `json:"more,omitempty"`
}

func (w *warnings) add(format string, args ...any) {
	if len(w.First) == maxWarnings {
		w.More++
		return
	}
	w.First = append(w.First, fmt.Sprintf(format, args...))
}

func (w warnings) list() []string {
	if w.More == 0 {
		return w.First
	}
	return append(slices.Clone(w.First), fmt.Sprintf("%d more warnings are not shown", w.More))
}

// looksLikeSSDB reports whether a folder has a record of SSDB's log or the size of
// a container. One odd key does not make such a folder a plain LevelDB.
func looksLikeSSDB(db *ldbread.DB) bool {
	for _, letter := range []byte{1, 'H', 'Q', 'Z'} {
		keys := db.Scan([]byte{letter}, []byte{letter + 1})
		found := keys.Next() && (letter == 1 && len(keys.Key) == 9 || letter != 1 && len(keys.Value) == 8)
		keys.Close()
		if found {
			return true
		}
	}
	return false
}

// number reads a size or a queue's pointer. SSDB takes a malformed one for none.
func number(value []byte) uint64 {
	if len(value) != 8 {
		return 0
	}
	return binary.LittleEndian.Uint64(value)
}

// queueEnds are the pointers of the queue whose items are being read. They come
// just before those items.
type queueEnds struct {
	Name  []byte `json:"name,omitempty"`
	Front uint64 `json:"front,omitempty"`
	Back  uint64 `json:"back,omitempty"`
	// Warned says that an item outside them has been reported.
	Warned bool `json:"warned,omitempty"`
}

// see takes a stored key that is no row, which may be a pointer.
func (q *queueEnds) see(raw, value []byte) {
	name, pointer, ok := format.ParsePointer(raw)
	switch {
	case ok && pointer == format.FrontPointer:
		*q = queueEnds{Name: bytes.Clone(name), Front: number(value)}
	case ok && bytes.Equal(name, q.Name):
		q.Back = number(value)
	}
}

// excludes reports whether an item lies outside its queue's ends, where SSDB's
// clients never get it. ssdb-repair can bring such popped items back.
func (q *queueEnds) excludes(item binlog.Key) bool {
	known := bytes.Equal(item.Name(), q.Name) && 0 < q.Front && q.Front <= q.Back
	return known && (item.Index() < q.Front || item.Index() > q.Back)
}

// compareSizes warns of each container whose size in SSDB is not the number of its
// rows, and of each queue with a gap.
func compareSizes(db *ldbread.DB, v *engine.View, w *warnings) error {
	for _, t := range []binlog.Type{binlog.Hash, binlog.Queue, binlog.ZSet} {
		if err := compareSizesOf(t, db, v, w); err != nil {
			return err
		}
	}
	return nil
}

func compareSizesOf(t binlog.Type, db *ldbread.DB, v *engine.View, w *warnings) error {
	compare := func(name []byte, counted uint64, rows int64) {
		if t == binlog.ZSet && string(name) == format.ExpirySet {
			return
		}
		if t == binlog.Queue && rows > 0 {
			if first, last, _ := v.QueueEnds(name); last-first+1 != uint64(rows) {
				w.add("queue %.100q has a gap, which SSDB cannot pop past; its %d items were imported in order", name, rows)
				return
			}
		}
		if counted != uint64(rows) {
			w.add("%v %.100q has the size %d in SSDB, but %d rows; the rows were imported", t, name, int64(counted), rows)
		}
	}
	prefix := format.AppendSizeKey(nil, t, nil)
	sizes := db.Scan(prefix, []byte{prefix[0] + 1})
	defer sizes.Close()
	more := sizes.Next()
	v.ScanNames(t, engine.Range{}, func(name []byte, rows int64) bool {
		for ; more && bytes.Compare(sizes.Key[1:], name) < 0; more = sizes.Next() {
			compare(sizes.Key[1:], number(sizes.Value), 0)
		}
		var counted uint64
		if more && bytes.Equal(sizes.Key[1:], name) {
			counted = number(sizes.Value)
			more = sizes.Next()
		}
		compare(name, counted, rows)
		return true
	})
	for ; more; more = sizes.Next() {
		compare(sizes.Key[1:], number(sizes.Value), 0)
	}
	return sizes.Err()
}
