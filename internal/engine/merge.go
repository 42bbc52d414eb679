package engine

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Merge folds a peer's change into a mirrored store, and returns the row or
// tombstone that was there before. A merge that alters the row is logged again,
// with c.Origin, which must be set; one that does not is not, so echoes die out.
func (tx *Tx) Merge(c binlog.Change) (old binlog.Row) {
	old = tx.current(c.Row.Key)
	row := binlog.Merge(old, c.Row)
	if row.Equal(old) {
		return old
	}
	// The op says what happened here, which may differ from what the peer did.
	switch onlyDeadline := c.Op == binlog.OpExpire || c.Op == binlog.OpPersist; {
	case row.Exists() != c.Row.Exists(),
		onlyDeadline && (!old.Exists() || row.Deadline != c.Row.Deadline || !bytes.Equal(old.Visible(), row.Visible())),
		c.Op == binlog.OpQSet && !old.Exists():
		c.Op = row.Op()
	case row.Key.Type() == binlog.Queue && old.Exists() && row.Exists():
		c.Op = binlog.OpQSet
	}
	tx.record(old, binlog.Change{Op: c.Op, Row: row, Origin: c.Origin})
	return old
}

// Adopt makes the spans' ranges hold exactly a peer's rows, whatever their
// stamps. Replicas and consumers follow each change; to other mirrors a row that
// is older than theirs is no news.
func (tx *Tx) Adopt(spans []binlog.Span, peer binlog.NodeID) {
	tx.install(spans, func(old, row binlog.Row) {
		tx.record(old, binlog.Change{Op: row.Op(), Row: row, Origin: peer})
	})
}

// Author returns the node in the stamps that this store makes.
func (s State) Author() binlog.NodeID { return s.author }
