package importer

import (
	"bytes"
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/ldbread"
)

// deadlineReader looks up the deadlines of an SSDB's plain keys, for a caller that
// goes through those keys in order.
//
// SSDB keeps deadlines apart from their keys, as the members of one sorted set. It
// sorts members by their length first, and only keys of one length come in the same
// order in both places. So the reader has one iterator for each length. Each moves
// only forward, and no lookup needs a seek.
type deadlineReader struct {
	input       *ldbread.DB
	byKeyLength map[int]*deadlineIterator
}

type deadlineIterator struct {
	*ldbread.Iterator
	// valid is the result of the last call of Next.
	valid bool
}

func newDeadlineReader(input *ldbread.DB) deadlineReader {
	return deadlineReader{input: input, byKeyLength: map[int]*deadlineIterator{}}
}

func (r deadlineReader) close() {
	for _, it := range r.byKeyLength {
		it.Close()
	}
}

// lookup returns the deadline of a key in Unix milliseconds, or 0 if it has none. The
// key must sort after those of earlier calls, and have at most format.MaxName bytes.
func (r deadlineReader) lookup(key []byte) (int64, error) {
	memberKey := format.AppendMemberKey(nil, []byte(format.ExpirySet), key)
	it := r.byKeyLength[len(key)]
	if it == nil {
		// The limit sorts after every member of this length, and before all longer ones.
		lengthPrefix := memberKey[:len(memberKey)-len(key)]
		limit := slices.Concat(lengthPrefix, bytes.Repeat([]byte{0xff}, len(key)+1))
		it = &deadlineIterator{Iterator: r.input.Scan(memberKey, limit)}
		it.valid = it.Next()
		r.byKeyLength[len(key)] = it
	}

	for it.valid && bytes.Compare(it.Key, memberKey) < 0 {
		it.valid = it.Next()
	}
	if !it.valid || !bytes.Equal(it.Key, memberKey) {
		return 0, it.Err()
	}
	return format.ParseDeadline(it.Value), nil
}
