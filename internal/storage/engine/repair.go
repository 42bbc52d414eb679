package engine

import (
	"bytes"
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// derivedFault names the row or container behind a derived key.
func derivedFault(stored []byte) Fault {
	f := Fault{stored: stored}
	switch rest := stored[1:]; stored[0] {
	case prefixExpiry:
		f.Kind, f.Key = FaultExpiry, rest[min(8, len(rest)):]
	case prefixScore:
		f.Kind = FaultScore
		if len(rest) >= 2 {
			end := 2 + int(binary.BigEndian.Uint16(rest))
			if member := len(rest) - end - 8; member >= 0 && member <= binlog.MaxName {
				f.Key = binlog.ZSetKey(rest[2:end], rest[end+8:])
			}
		}
	default:
		f.Kind = FaultContainerMeta
		for _, t := range rowtype.Containers[binlog.Type]() {
			if name, ok := bytes.CutPrefix(stored, containerMetaKey(t, nil)); ok && len(name) <= binlog.MaxName {
				f.Key = binlog.Prefix(t, name)
			}
		}
	}
	return f
}

// Repair sets right what an audit has found, going by the rows as they are now. A
// row that is still damaged is removed, and that is not logged.
func (e *Engine) Repair(faults []Fault) error {
	_, err := e.submit(func(tx *Tx) error {
		for _, f := range faults {
			tx.repair(f)
		}
		return nil
	}, true, true)
	return err
}

func (tx *Tx) repair(f Fault) {
	switch f.Kind {
	case FaultCount:
		tx.state.Deadlines -= f.excess
	case FaultRow:
		stored, _ := tx.get(f.stored)
		_, ok := parseIntactRow(f.Key, stored)
		if f.stored[0] == prefixTombstone {
			ok = soundTombstone(f.Key, stored)
		}
		if !ok {
			tx.overlay.delete(f.stored)
		}
	case FaultContainerMeta:
		tx.overlay.delete(f.stored)
		if f.Key == nil {
			return
		}
		c := metaBuilder{kind: f.Key.Type(), name: f.Key.Name()}
		tx.walk(*leveldb.PrefixRange(f.Key), false, func(key, state []byte) bool {
			if row, ok := parseIntactRow(key, state); ok {
				c.count(row)
			}
			return true
		})
		tx.putMeta(c.kind, c.name, c.containerMeta)
	default:
		switch row, ok := tx.StoredIfIntact(f.Key); {
		case !ok || !bytes.Equal(indexEntry(row), f.stored):
			tx.overlay.delete(f.stored)
		case f.Kind == FaultExpiry:
			tx.expiryIndex.add(tx, row.Deadline, row.Key)
			tx.ttlKeys.add(row.Key)
		default:
			tx.overlay.put(f.stored, nil)
		}
	}
}
