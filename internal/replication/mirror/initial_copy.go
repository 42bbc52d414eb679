package mirror

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file tracks whether a link is in an initial COPY, which is a COPY that began
// while the store was empty. Until it ends, the store lacks rows that its peers
// have. A read would miss those rows, and a delete of one would leave no tombstone,
// so the node refuses clients meanwhile.
//
// A COPY that begins while another link is in an initial COPY is an initial COPY
// too. The other link's peer may itself have been wiped, so the end of that link's
// COPY does not show that the store has every row.
//
// The fact is stored as local metadata, so it survives a restart.

// InInitialCopy reports whether this link is in an initial COPY.
func (l *Link) InInitialCopy() bool { return l.inInitialCopy.Load() }

// IsEmpty reports whether a store has neither rows nor tombstones.
func IsEmpty(v *engine.View) bool {
	empty := true
	v.ScanRows(nil, binlog.EndKey(), true, func(binlog.Row) bool {
		empty = false
		return false
	})
	return empty
}

// updateInitialCopy stores and returns whether the link will be in an initial COPY
// once the batch is merged. Call it before the merge, which may make an empty store
// non-empty.
func (l *Link) updateInitialCopy(tx *engine.Tx, batch binlog.Batch) bool {
	before := isInInitialCopy(&tx.View, l.name)
	after := before
	switch {
	case batch.Checkpoint.Complete():
		after = false
	case batch.Reset:
		after = l.anyLinkInInitialCopy(&tx.View) || IsEmpty(&tx.View) || mayHoldPartialData(&tx.View)
	}

	switch {
	case after && !before:
		tx.SetLocalMeta(initialCopyMetaName(l.name), []byte{metaVersion})
	case before && !after:
		tx.SetLocalMeta(initialCopyMetaName(l.name), nil)
	}
	return after
}

// mayHoldPartialData reports whether the store is a promoted replica that never
// learned its master's links. A replica learns them only in SYNC, so that master
// may have been in an initial COPY, and the replica then lacks the same rows.
func mayHoldPartialData(v *engine.View) bool {
	inheritance, _, _ := ReadInheritance(v) // The node checks for an error when it starts to lead.
	return inheritance.Unknown
}

func (l *Link) anyLinkInInitialCopy(v *engine.View) bool {
	for _, name := range l.allNames {
		if isInInitialCopy(v, name) {
			return true
		}
	}
	return false
}

func isInInitialCopy(v *engine.View, linkName string) bool {
	return v.LocalMeta(initialCopyMetaName(linkName)) != nil
}
