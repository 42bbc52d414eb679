package syncserver

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// This file adds SSDB's expiry set to a dump. That is the sorted set in which SSDB
// keeps deadlines: each member is a plain key, and its score is the key's deadline.
// The store has no such set, so the dump builds it from the store's index of deadlines.

// expirySetEmitter puts the expiry set at the right place among the real sorted sets,
// in one section of a dump. Like a dumper's methods, its methods return false once the
// dump is over.
type expirySetEmitter struct {
	// pending says that the section includes the expiry set, and has not emitted it yet.
	pending bool
	emit    func() bool
}

// emitIf is called before each real entry of the section, with whether that entry
// sorts after the expiry set. It emits the set before the first such entry.
func (e *expirySetEmitter) emitIf(due bool) bool {
	if !e.pending || !due {
		return true
	}
	e.pending = false
	return e.emit()
}

// finish emits the set at the end of the section, if no real entry sorted after it.
func (e *expirySetEmitter) finish() bool { return e.emitIf(true) }

const (
	// deadlinesPerPass is how many deadlines one pass over the index yields.
	deadlinesPerPass = 1 << 19
	// keyDeadlineOverhead is the memory of one keyDeadline without the bytes of its
	// key. It is twice the struct's size, to allow for the spare capacity of the slice.
	keyDeadlineOverhead = 48
)

type keyDeadline struct {
	key      string
	deadline int64
}

// compareAsMembers orders keys as SSDB orders the members of a sorted set: shorter
// ones first, and then bytewise.
func compareAsMembers(a, b keyDeadline) int {
	return cmp.Or(len(a.key)-len(b.key), cmp.Compare(a.key, b.key))
}

// emitDeadlines emits the members of the expiry set.
//
// The store's index is sorted by deadline, but the members must come in the order of
// their keys. Sorting them all at once could take too much memory. So it makes several
// passes over the index, and each pass picks the next deadlinesPerPass keys.
func (d *dumper) emitDeadlines() bool {
	// On return, only the output buffer stays reserved.
	defer d.out.client.Reserve(bufferSize)

	var after keyDeadline
	for {
		entries := d.nextDeadlines(after)
		if d.err != nil {
			return false
		}
		for _, entry := range entries {
			if !d.emitDeadline(entry) {
				return false
			}
		}
		if len(entries) < deadlinesPerPass {
			return true
		}
		after = entries[len(entries)-1]
	}
}

func (d *dumper) emitDeadline(entry keyDeadline) bool {
	key := []byte(entry.key)
	if !d.requireStorable(binlog.KVKey(key)) {
		return false
	}
	score := strconv.AppendInt(nil, entry.deadline, 10)
	return d.emit(format.AppendMemberKey(d.keyBuffer[:0], expirySet, key), score)
}

// nextDeadlines makes one pass over the index. It returns the first deadlinesPerPass
// keys that sort after the given one, in order. Their memory is charged to the
// client, and it sets d.err if the budget refuses.
func (d *dumper) nextDeadlines(after keyDeadline) []keyDeadline {
	var entries []keyDeadline
	var heldBytes, reservedBytes int
	d.view.ScanDeadlines(func(key []byte, deadline int64) bool {
		entry := keyDeadline{key: string(key), deadline: deadline}
		if compareAsMembers(entry, after) > 0 {
			entries = append(entries, entry)
			heldBytes += keyDeadlineOverhead + len(key)
			if len(entries) == 2*deadlinesPerPass {
				entries, heldBytes = keepLowest(entries)
			}
		}

		if heldBytes > reservedBytes {
			// Reserving somewhat more than is held spares a call for every key.
			reservedBytes = heldBytes + bufferSize
			if !d.out.client.Reserve(bufferSize + reservedBytes) {
				d.err = errNoMemory
			}
		}
		return d.err == nil
	})
	if d.err != nil {
		return nil
	}
	entries, _ = keepLowest(entries)
	return entries
}

// keepLowest sorts entries, and keeps the first deadlinesPerPass of them. It also
// returns the memory that those take.
func keepLowest(entries []keyDeadline) (kept []keyDeadline, heldBytes int) {
	slices.SortFunc(entries, compareAsMembers)
	kept = entries[:min(len(entries), deadlinesPerPass)]
	clear(kept[len(kept):cap(kept)]) // This lets the dropped keys be garbage-collected.
	for _, entry := range kept {
		heldBytes += keyDeadlineOverhead + len(entry.key)
	}
	return kept, heldBytes
}
