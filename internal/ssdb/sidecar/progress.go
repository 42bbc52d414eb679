package sidecar

import (
	"encoding/json"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// The sidecar keeps two JSON documents in the store's local metadata. Their names
// and JSON fields are part of the stored format, and metaVersion covers both.
const (
	progressMetaName = "sidecar"
	quirksMetaName   = "sidecar.odds"
	metaVersion      = 1
)

// Progress says how far a store has followed its SSDB. It is stored in the same
// atomic write as the rows that it describes, so a sidecar that is killed resumes at
// the right record. The zero value describes a store that has never followed an SSDB.
type Progress struct {
	Version int `json:"version"`
	// Addr is the address of the SSDB with which every row was last compared. It is
	// empty when the next check must compare every row, and a sample is not enough.
	Addr string `json:"addr"`
	// Seq is the position in SSDB's log that has been applied. Cursor is the last
	// stored key of an unfinished COPY. The stream resumes from these two.
	Seq    uint64 `json:"seq"`
	Cursor []byte `json:"cursor,omitempty"`
	// StoreSeq is the store's own seq when this was saved. If the store has another
	// seq later, something other than the sidecar has changed its rows. For example,
	// after a power cut the node takes its lost writes back from its own feed.
	StoreSeq uint64 `json:"store_seq"`
	// Copied says that the latest COPY has ended, and Checked that the check after it
	// has ended too. Until then, queues may hold items that SSDB has popped. Checked
	// is also cleared for as long as a single queue needs repair.
	Copied  bool `json:"copied"`
	Checked bool `json:"checked"`
	// Complete says that the store has been Checked at least once.
	Complete bool `json:"whole"`
	// Diverged describes a known difference between the store and SSDB, or is empty.
	Diverged string `json:"diverged,omitempty"`
	// OutOfSyncCount is how often the store has been found to be out of sync.
	OutOfSyncCount uint64 `json:"out_of_sync"`
	// Emptied says that SSDB has been seen with neither rows nor a log. It stays set
	// when SSDB takes writes again, since those do not bring back the data that we copied.
	Emptied bool `json:"emptied,omitempty"`
	// Promoted says that the store has become a master, and never follows SSDB again.
	Promoted bool `json:"promoted"`
	// PromotedFrom is the address of the SSDB at the promotion, if that is known.
	PromotedFrom string `json:"promoted_from,omitempty"`
}

// Started reports whether the store's rows came from an SSDB.
func (p Progress) Started() bool { return p.Version != 0 }

func (p *Progress) save(tx *engine.Tx) error {
	p.Version = metaVersion
	p.StoreSeq = tx.Seq()
	return writeMeta(tx, progressMetaName, p)
}

// restartCopy forgets the position, so that the next stream begins with a COPY.
func (p *Progress) restartCopy() {
	*p = Progress{Complete: p.Complete, OutOfSyncCount: p.OutOfSyncCount}
}

// ReadProgress returns a store's Progress.
func ReadProgress(eng *engine.Engine) (Progress, error) {
	var p Progress
	err := readMeta(eng, progressMetaName, &p)
	if p.Version > metaVersion {
		err = fmt.Errorf("this folder's sidecar state has version %d: upgrade ssdbjet", p.Version)
	}
	return p, err
}

// ResetProgress makes a store forget that it has followed an SSDB. Its rows stay.
func ResetProgress(tx *engine.Tx) {
	tx.SetLocalMeta(progressMetaName, nil)
	tx.SetLocalMeta(quirksMetaName, nil)
}

// RecordPromotion records that the store never follows SSDB again, as Promote does. It is
// for a node that must leave the sidecar's role while no Follower runs.
func RecordPromotion(tx *engine.Tx) error {
	promoted := Progress{Promoted: true}
	return promoted.save(tx)
}

// DiscardPartialCopy removes the rows of a first COPY that has not ended, which are
// all the rows in the store. The engine must lead, and no Follower may run on it.
func DiscardPartialCopy(eng *engine.Engine) error {
	var after binlog.Key
	for more := true; more; {
		_, err := eng.Write(func(tx *engine.Tx) error {
			keys := keysAfter(&tx.View, after, binlog.EndKey())
			for _, key := range keys {
				removeRow(tx, key)
				after = key
			}
			more = len(keys) == stepRows
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// HasRows reports whether a store holds any data.
func HasRows(eng *engine.Engine) (found bool, err error) {
	err = eng.Read(func(v *engine.View) error {
		v.ScanRows(nil, binlog.EndKey(), false, func(binlog.Row) bool {
			found = true
			return false
		})
		return nil
	})
	return found, err
}

// readMeta decodes a document of the local metadata. If the store has none, it
// leaves into as it is.
func readMeta[T Progress | ssdbQuirks](eng *engine.Engine, name string, into *T) error {
	return eng.ReadLatest(func(v *engine.View) error {
		if encoded := v.LocalMeta(name); encoded != nil {
			return json.Unmarshal(encoded, into)
		}
		return nil
	})
}

func writeMeta[T Progress | ssdbQuirks](tx *engine.Tx, name string, from *T) error {
	encoded, err := json.Marshal(from)
	tx.SetLocalMeta(name, encoded)
	return err
}
