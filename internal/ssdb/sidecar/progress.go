package sidecar

import (
	"encoding/json"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	progressNote = "sidecar"
	oddsNote     = "sidecar.odds"
	noteVersion  = 1
	// maxOdds bounds each collection in odds, except the flaws.
	maxOdds = 1024
)

// Progress is how far a store has followed its SSDB. It is stored in the same
// atomic write as the rows that it describes. The zero value has not begun.
type Progress struct {
	Version int `json:"version"`
	// Addr is the SSDB that the copy was last checked against. It is empty when
	// a sample will not do.
	Addr string `json:"addr"`
	// Seq and Cursor are what sync140 resumes from.
	Seq    uint64 `json:"seq"`
	Cursor []byte `json:"cursor,omitempty"`
	// StoreSeq is the store's own seq. If the two part, rows have changed behind
	// the sidecar's back, as when its feed gives back what a power cut took.
	StoreSeq uint64 `json:"store_seq"`
	// Copied says that the latest COPY has ended, and Checked that the check
	// after it has too. Until then queues may hold items that SSDB has popped.
	Copied  bool `json:"copied"`
	Checked bool `json:"checked"`
	// Complete says that the store has been Checked at some time.
	Complete bool `json:"whole"`
	// Diverged is why the store is known to differ from SSDB, if it is.
	Diverged       string `json:"diverged,omitempty"`
	OutOfSyncCount uint64 `json:"out_of_sync"`
	// Emptied says that SSDB has been seen without its data or its log. Writes that
	// it takes later do not make it the store that was copied.
	Emptied bool `json:"emptied,omitempty"`
	// Promoted ends the link for good.
	Promoted bool `json:"promoted"`
	// PromotedFrom is the address of the SSDB at the promotion, if that is known.
	PromotedFrom string `json:"promoted_from,omitempty"`
}

// Started reports whether the store's rows came from an SSDB.
func (p Progress) Started() bool { return p.Version != 0 }

// ReadProgress returns a store's Progress.
func ReadProgress(eng *engine.Engine) (p Progress, err error) {
	err = readNote(eng, progressNote, &p)
	if p.Version > noteVersion {
		err = fmt.Errorf("this folder's sidecar state has version %d: upgrade ssdbjet", p.Version)
	}
	return p, err
}

// ResetProgress lets a store that has followed an SSDB begin anew.
func ResetProgress(tx *engine.Tx) {
	tx.SetLocalMeta(progressNote, nil)
	tx.SetLocalMeta(oddsNote, nil)
}

// DiscardPartialCopy removes the rows of a first COPY that has not ended. The engine must
// lead, and no Follower may run on it.
func DiscardPartialCopy(eng *engine.Engine) error {
	var after binlog.Key
	for more := true; more; {
		_, err := eng.Write(func(tx *engine.Tx) error {
			keys := keysAfter(&tx.View, after, binlog.EndKey())
			for _, key := range keys {
				remove(tx, key)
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

// EndLink ends a store's link for good, as a promotion does.
func EndLink(tx *engine.Tx) error { return (&Progress{Promoted: true}).save(tx) }

func (p *Progress) save(tx *engine.Tx) error {
	p.Version, p.StoreSeq = noteVersion, tx.Seq()
	return writeNote(tx, progressNote, p)
}

// restart makes the next sync140 a COPY.
func (p *Progress) restart() { *p = Progress{Complete: p.Complete, OutOfSyncCount: p.OutOfSyncCount} }

// ssdbQuirks are what SSDB's data imply and our rows cannot hold. Names are in hex.
type ssdbQuirks struct {
	// Deadlines belong to keys that do not exist. SSDB keeps the two apart, and
	// applies such a deadline if the key is set again.
	Deadlines map[string]int64 `json:"deadlines,omitempty"`
	// Guessed are the queues whose indexes may not be SSDB's. The empty name
	// stands for all.
	Guessed map[string]bool `json:"guessed,omitempty"`
	// Broken and LongKeys describe the flaws. A long key goes by its SHA-256.
	Broken   map[string]string `json:"broken,omitempty"`
	LongKeys map[string]string `json:"long_keys,omitempty"`
	// Large are the keys of the rows that have had a value above a client's limit.
	Large map[string]bool `json:"large,omitempty"`
}

func newOdds() ssdbQuirks {
	return ssdbQuirks{
		Deadlines: map[string]int64{}, Guessed: map[string]bool{},
		Broken: map[string]string{}, LongKeys: map[string]string{}, Large: map[string]bool{},
	}
}

func readNote[T Progress | ssdbQuirks](eng *engine.Engine, name string, into *T) error {
	return eng.ReadLatest(func(v *engine.View) error {
		if note := v.LocalMeta(name); note != nil {
			return json.Unmarshal(note, into)
		}
		return nil
	})
}

func writeNote[T Progress | ssdbQuirks](tx *engine.Tx, name string, from *T) error {
	note, err := json.Marshal(from)
	tx.SetLocalMeta(name, note)
	return err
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
