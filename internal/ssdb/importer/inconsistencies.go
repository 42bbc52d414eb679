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

// This file finds the places where an SSDB's data contradict themselves, such as a
// hash whose stored size is not the number of its fields. Old versions of SSDB and the
// ssdb-repair tool can leave such data behind. None of it stops an import: each case
// becomes a warning.

// maxWarnings is the number of warnings that are kept. Any more are only counted.
const maxWarnings = 100

// warnings name the data that were not imported exactly as the input has them. They
// are stored with the import's progress.
type warnings struct {
	First []string `json:"first,omitempty"`
	More  int      `json:"more,omitempty"`
}

func (w *warnings) add(template string, args ...any) {
	if len(w.First) == maxWarnings {
		w.More++
		return
	}
	w.First = append(w.First, fmt.Sprintf(template, args...))
}

func (w warnings) list() []string {
	if w.More == 0 {
		return w.First
	}
	return append(slices.Clone(w.First), fmt.Sprintf("%d more warnings are not shown", w.More))
}

// numberBytes is the size of a seq, a container's size or a queue's pointer in SSDB.
const numberBytes = 8

// parseNumber reads a container's size or a queue's pointer. Like SSDB, it treats a
// malformed one as absent, and returns 0.
func parseNumber(value []byte) uint64 {
	if len(value) != numberBytes {
		return 0
	}
	return binary.LittleEndian.Uint64(value)
}

// ssdbContainerTypes are the types for which SSDB stores sizes.
var ssdbContainerTypes = []binlog.Type{binlog.Hash, binlog.Queue, binlog.ZSet}

// sizeKeyPrefix returns the byte that begins the keys of a type's sizes. The rest of
// such a key is the container's name.
func sizeKeyPrefix(t binlog.Type) byte { return format.AppendSizeKey(nil, t, nil)[0] }

// scanPrefix iterates over the keys that begin with the given byte.
func scanPrefix(input *ldbread.DB, prefix byte) *ldbread.Iterator {
	return input.Scan([]byte{prefix}, []byte{prefix + 1})
}

// looksLikeSSDB reports whether the input has a record of SSDB's binlog, or the size of
// a container. Such a folder is an SSDB even if some other key in it is malformed.
func looksLikeSSDB(input *ldbread.DB) bool {
	records := scanPrefix(input, binlogPrefix)
	defer records.Close()
	if records.Next() && len(records.Key) == 1+numberBytes {
		return true
	}

	return slices.ContainsFunc(ssdbContainerTypes, func(t binlog.Type) bool {
		sizes := scanPrefix(input, sizeKeyPrefix(t))
		defer sizes.Close()
		return sizes.Next() && len(sizes.Value) == numberBytes
	})
}

// queueEnds holds SSDB's pointers to the first and last item of the queue that is being
// read. Their keys sort just before the queue's items. It is stored with the import's
// progress, because a step can end in the middle of a queue.
type queueEnds struct {
	Name  []byte `json:"name,omitempty"`
	Front uint64 `json:"front,omitempty"`
	Back  uint64 `json:"back,omitempty"`
	// Warned says that an item outside the ends has been reported.
	Warned bool `json:"warned,omitempty"`
}

// observe is given each of SSDB's keys that is not a row, and keeps the queue pointers.
func (q *queueEnds) observe(rawKey, value []byte) {
	name, pointer, ok := format.ParsePointer(rawKey)
	switch {
	case ok && pointer == format.FrontPointer:
		*q = queueEnds{Name: bytes.Clone(name), Front: parseNumber(value)}
	case ok && bytes.Equal(name, q.Name):
		q.Back = parseNumber(value)
	}
}

// excludes reports whether an item lies outside its queue's ends, where no client of
// SSDB can get it. ssdb-repair can bring popped items back in this way. If the ends are
// missing or make no sense, no item is excluded.
func (q *queueEnds) excludes(item binlog.Key) bool {
	endsKnown := bytes.Equal(item.Name(), q.Name) && 0 < q.Front && q.Front <= q.Back
	return endsKnown && (item.Index() < q.Front || item.Index() > q.Back)
}

// compareSizes runs after all rows are imported. It warns of each container whose size
// in SSDB is not the number of its rows, and of each queue with a gap.
func compareSizes(input *ldbread.DB, v *engine.View, w *warnings) error {
	for _, t := range ssdbContainerTypes {
		if err := compareSizesOf(t, input, v, w); err != nil {
			return err
		}
	}
	return nil
}

// compareSizesOf walks SSDB's sizes and the store's containers of one type side by
// side. Both are sorted by name. A name that one side lacks has the size 0 there.
func compareSizesOf(t binlog.Type, input *ldbread.DB, v *engine.View, w *warnings) error {
	compare := func(name []byte, sizeInSSDB uint64, rows int64) {
		switch {
		case t == binlog.ZSet && string(name) == format.ExpirySet:
			// Its members were imported as deadlines, and not as a sorted set.
		case t == binlog.Queue && rows > 0 && hasGap(v, name, rows):
			w.add("queue %.100q has a gap, which SSDB cannot pop past; its %d items were imported in order", name, rows)
		case sizeInSSDB != uint64(rows):
			w.add("%v %.100q has the size %d in SSDB, but %d rows; the rows were imported",
				t, name, int64(sizeInSSDB), rows)
		}
	}

	sizes := scanPrefix(input, sizeKeyPrefix(t))
	defer sizes.Close()
	nameInSSDB := func() []byte { return sizes.Key[1:] }
	more := sizes.Next()

	v.ScanNames(t, engine.Range{}, func(name []byte, rows int64) bool {
		for more && bytes.Compare(nameInSSDB(), name) < 0 {
			compare(nameInSSDB(), parseNumber(sizes.Value), 0)
			more = sizes.Next()
		}
		var sizeInSSDB uint64
		if more && bytes.Equal(nameInSSDB(), name) {
			sizeInSSDB = parseNumber(sizes.Value)
			more = sizes.Next()
		}
		compare(name, sizeInSSDB, rows)
		return true
	})
	for more {
		compare(nameInSSDB(), parseNumber(sizes.Value), 0)
		more = sizes.Next()
	}
	return sizes.Err()
}

// hasGap reports whether the indexes of a queue with this many items are not consecutive.
func hasGap(v *engine.View, queue []byte, items int64) bool {
	first, last, _ := v.QueueEnds(queue)
	return last-first+1 != uint64(items)
}
