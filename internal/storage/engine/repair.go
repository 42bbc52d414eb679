package engine

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// Repair fixes the faults that an audit has found, in one durable write.
//
// The store may have changed since the audit's snapshot, so Repair derives each entry anew
// from the rows as they are now. A row that is still damaged is removed. That removal is
// not logged, so replicas keep their intact copy of the row.
func (e *Engine) Repair(faults []Fault) error {
	_, err := e.writeDurably(func(tx *Tx) error {
		for _, fault := range faults {
			tx.repair(fault)
		}
		return nil
	})
	return err
}

func (tx *Tx) repair(fault Fault) {
	switch fault.Kind {
	case FaultRow:
		tx.deleteIfDamaged(fault)
	case FaultContainerMeta:
		tx.rebuildContainerMeta(fault)
	case FaultScore, FaultExpiry:
		tx.repairIndexEntry(fault)
	case FaultDeadlineCount:
		tx.state.Deadlines -= fault.excessDeadlines
	}
}

// deleteIfDamaged deletes a row or a tombstone, unless a later write has replaced it with
// an intact one.
func (tx *Tx) deleteIfDamaged(fault Fault) {
	stored, _ := tx.get(fault.storedKey)
	var intact bool
	if fault.storedKey[0] == prefixTombstone {
		intact = isIntactTombstone(fault.Key, stored)
	} else {
		_, intact = parseIntactRow(fault.Key, stored)
	}
	if !intact {
		tx.overlay.delete(fault.storedKey)
	}
}

// rebuildContainerMeta replaces a container's metadata with what its intact rows imply.
func (tx *Tx) rebuildContainerMeta(fault Fault) {
	tx.overlay.delete(fault.storedKey)
	if fault.Key == nil {
		return // The stored key belongs to no possible container.
	}

	builder := metaBuilder{rowType: fault.Key.Type(), name: fault.Key.Name()}
	tx.walk(*leveldb.PrefixRange(fault.Key), false, func(key, state []byte) bool {
		if row, intact := parseIntactRow(key, state); intact {
			builder.addRow(row)
		}
		return true
	})
	tx.putMeta(builder.rowType, builder.name, builder.meta)
}

// repairIndexEntry adds an index entry if its row calls for it, and otherwise deletes it.
func (tx *Tx) repairIndexEntry(fault Fault) {
	row, intact := tx.StoredIfIntact(fault.Key)
	wanted := intact && bytes.Equal(expectedIndexKey(row), fault.storedKey)
	switch {
	case !wanted:
		tx.overlay.delete(fault.storedKey)
	case fault.Kind == FaultExpiry:
		tx.addToExpiryIndex(row.Key, row.Deadline)
	default:
		tx.overlay.put(fault.storedKey, nil)
	}
}
