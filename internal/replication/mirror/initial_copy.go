package mirror

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A link is filling the store from the first batch of a COPY that found the store
// empty, until that COPY ends. Meanwhile the store lacks rows that its peers have,
// so a read would miss them and a delete would leave no tombstone. A COPY that
// opens while another link is filling the store is filling it too: the other
// link's peer may itself have been wiped.

// initialCopyMetaName is present while the link with this name is filling the store.
func initialCopyMetaName(name string) string { return engine.NodeMetaPrefix + "mirror/filling/" + name }

// InInitialCopy reports whether this link's COPY found the store empty, and has not ended.
func (l *Link) InInitialCopy() bool { return l.inInitialCopy.Load() }

// HasMerged reports whether the link has merged anything of its peer.
func (l *Link) HasMerged() bool { return l.Peer().Dataset != 0 }

// IsEmpty reports whether a store has neither rows nor tombstones.
func IsEmpty(v *engine.View) bool {
	empty := true
	v.ScanRows(nil, binlog.EndKey(), true, func(binlog.Row) bool {
		empty = false
		return false
	})
	return empty
}

// updateInitialCopy is called before a batch is merged. It stores and returns whether
// the link is filling the store after that batch.
func (l *Link) updateInitialCopy(tx *engine.Tx, b binlog.Batch) bool {
	was := tx.LocalMeta(initialCopyMetaName(l.name)) != nil
	filling := was
	switch {
	case b.Checkpoint.Complete():
		filling = false
	case b.Reset:
		filling = l.anyLinkInInitialCopy(&tx.View) || IsEmpty(&tx.View) || mayHoldPartialData(&tx.View)
	}
	switch {
	case filling && !was:
		tx.SetLocalMeta(initialCopyMetaName(l.name), []byte{metaVersion})
	case was && !filling:
		tx.SetLocalMeta(initialCopyMetaName(l.name), nil)
	}
	return filling
}

// mayHoldPartialData reports whether the store is a promoted replica that never learnt
// its master's links. It learns them only in SYNC, so that master may have been filling.
func mayHoldPartialData(v *engine.View) bool {
	in, _, _ := ReadInheritance(v) // the node checks this note when it starts to lead
	return in.Unknown
}

func (l *Link) anyLinkInInitialCopy(v *engine.View) bool {
	for _, name := range l.allNames {
		if v.LocalMeta(initialCopyMetaName(name)) != nil {
			return true
		}
	}
	return false
}
