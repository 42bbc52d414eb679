package engine

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// Fault is an inconsistency within a store. Engine.Audit finds faults, and Engine.Repair
// removes them.
type Fault struct {
	Kind FaultKind
	// Key is the key of the row concerned. For FaultContainerMeta it is the container's
	// binlog.Prefix. It is not Valid if the stored key is itself damaged.
	Key binlog.Key

	// storedKey is the key in LevelDB that is wrong, missing or left over.
	storedKey []byte
	// excessDeadlines is the amount by which State.Deadlines is too high.
	excessDeadlines int64
}

// FaultKind says what is wrong.
type FaultKind int

// The kinds of Fault.
const (
	// FaultRow is a row or a tombstone that cannot be decoded.
	FaultRow FaultKind = iota
	// FaultContainerMeta is a container whose stored size or bounds are wrong.
	FaultContainerMeta
	// FaultScore is an entry of the score index that is missing or left over.
	FaultScore
	// FaultExpiry is an entry of the expiry index that is missing or left over.
	FaultExpiry
	// FaultDeadlineCount is a wrong number of keys with a deadline in the store's State.
	FaultDeadlineCount
)

// rowFault returns the Fault for a damaged row or tombstone. It copies the keys.
func rowFault(rowKey, storedKey []byte) Fault {
	return Fault{Kind: FaultRow, Key: bytes.Clone(rowKey), storedKey: bytes.Clone(storedKey)}
}

// derivedKeyFault returns the Fault for a wrong key of the derived data. It works out from
// that key which row or container is concerned.
func derivedKeyFault(storedKey []byte) Fault {
	fault := Fault{storedKey: storedKey}
	switch storedKey[0] {
	case prefixExpiry:
		fault.Kind = FaultExpiry
		fault.Key = skipSortableInt(storedKey[1:])
	case prefixScore:
		fault.Kind = FaultScore
		fault.Key = rowKeyOfScoreEntry(storedKey)
	default:
		fault.Kind = FaultContainerMeta
		fault.Key = containerOfMetaKey(storedKey)
	}
	return fault
}

// containerOfMetaKey returns the binlog.Prefix of the container whose metadata is stored
// at metaKey. It returns nil if the key is too damaged to tell.
func containerOfMetaKey(metaKey []byte) binlog.Key {
	for _, rowType := range rowtype.Containers[binlog.Type]() {
		name, found := bytes.CutPrefix(metaKey, containerMetaKey(rowType, nil))
		if found && len(name) <= binlog.MaxName {
			return binlog.Prefix(rowType, name)
		}
	}
	return nil
}
