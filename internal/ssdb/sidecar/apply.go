package sidecar

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"log/slog"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// stepRows and stepBytes bound one write, and one page of a check.
const (
	stepRows  = 4096
	stepBytes = 1 << 20
)

// A replica applies SSDB's records to the store.
//
// A write carries the row's present value, and can be applied at any time. A
// pop does not name its item, and is right only on a queue that is exactly
// SSDB's at that place in the log. COPY gives no such queues, so pops are held
// back until a probe has found a queue's true ends.
type applier struct {
	Progress
	quirks      ssdbQuirks
	oddsChanged bool
	// flaws describes those in odds, as they were last stored.
	flaws string
	// incarnation is that of the store from which all this was read.
	incarnation engine.Incarnation

	log      *slog.Logger
	warnings int

	// swept is how far a COPY has removed the rows that SSDB did not send, and
	// old are the keys of our next rows after that.
	swept binlog.Key
	old   []binlog.Key

	// While unchecked, only the queues with names up to trusted take pops.
	needsRepair bool
	trusted     string
	probes      map[string]*queueProbe
	// touched has the rows that a check watches: true once a record names one.
	touched map[string]bool

	// attachedAt is max_seq just before sync140. It stands in for the seq 0 that
	// SSDB sends while its log is cleared.
	attachedAt uint64
	// streaming says that this connection is past COPY, or has resumed after it.
	streaming bool
	// native says that the upstream is an ssdbjet. It has no set of deadlines to
	// read, and sends each deadline right after its key.
	native bool

	// writes counts the records that SSDB's own expiry did not make.
	writes uint64
	copied uint64

	// writeErr is the failed write after which the replica is ahead of the store.
	writeErr error
}

func loadApplier(eng *engine.Engine, log *slog.Logger) (*applier, error) {
	// The incarnation is read first: if it ends meanwhile, the first write fails.
	incarnation := eng.State().Incarnation
	p, err := ReadProgress(eng)
	if err != nil {
		return nil, err
	}
	r := &applier{
		Progress: p, quirks: newOdds(), incarnation: incarnation, log: log,
		needsRepair: !p.Checked, probes: map[string]*queueProbe{}, swept: placeOf(p.Cursor),
	}
	if err := readNote(eng, oddsNote, &r.quirks); err != nil {
		return nil, err
	}
	r.flaws = r.quirks.describeFlaws()
	return r, nil
}

func (r *applier) save(tx *engine.Tx) error {
	if r.oddsChanged {
		r.oddsChanged = false
		r.flaws = r.quirks.describeFlaws()
		if err := writeNote(tx, oddsNote, &r.quirks); err != nil {
			return err
		}
	}
	return r.Progress.save(tx)
}

// apply applies records until it has written enough, and returns the rest.
func (r *applier) apply(tx *engine.Tx, records []format.Record) ([]format.Record, error) {
	for ; len(records) > 0 && tx.LoggedBytes() < stepBytes; records = records[1:] {
		rec := records[0]
		if rec.Command == format.Begin || rec.Command == format.End {
			r.native = string(rec.Key) == format.OwnIndexes
		}
		if rec.Command == format.ZSet {
			r.cleanScore(&rec)
		}
		var err error
		switch {
		case rec.Type == format.Control:
			return nil, fmt.Errorf("SSDB says %.20q, as its log does not go on from seq %d: %w", rec.Key, r.Seq, errCopyAgain)
		case rec.Type == format.Noop:
		case rec.Command == format.Begin:
			r.restart()
			r.quirks = newOdds()
			r.oddsChanged = true
			r.needsRepair = true
			r.streaming = false
			r.trusted = ""
			r.swept = nil
			r.old = nil
		case rec.Command == format.End:
			if !r.Copied {
				if done, _ := r.sweep(tx, binlog.EndKey()); !done {
					return records, nil
				}
			}
			r.Copied = true
			r.Cursor = nil
			r.streaming = true
		case rec.Type == format.Copy:
			var done bool
			if done, err = r.copyRow(tx, rec); !done {
				return records, err
			}
		case rec.Command.IsPop():
			r.writes++
			err = r.applyMove(tx, rec.Key, queueOp{seq: rec.Seq, command: rec.Command}, nil)
		default:
			err = r.write(tx, rec)
		}
		if err != nil {
			return nil, err
		}
		r.Seq = cmp.Or(rec.Seq, r.Seq)
		if r.Copied {
			r.Seq = cmp.Or(r.Seq, r.attachedAt)
		}
	}
	return records, nil
}

func (r *applier) write(tx *engine.Tx, rec format.Record) error {
	key, kind, err := format.ParseKey(rec.Key)
	if err != nil {
		r.skip(rec, err)
		return nil
	}
	if kind == format.Derived {
		return nil
	}
	if !r.Copied && kind == format.Row && rec.Type != format.Copy && key.Compare(r.swept) > 0 {
		r.old = nil
	}
	if _, watched := r.touched[string(rec.Key)]; watched {
		r.touched[string(rec.Key)] = true
	}
	switch {
	case kind == format.Deadline:
		var deadline int64
		if rec.Command.HasValue() {
			r.writes++
			deadline = format.ParseDeadline(rec.Value)
		}
		r.expire(tx, key, deadline)
	case !rec.Command.HasValue():
		if old := r.delete(tx, key); old.Exists() && !old.Expired(tx.Now()+clockSlack) {
			r.writes++
		}
	case key.Type() == binlog.Queue && rec.Type != format.Copy:
		r.writes++
		err = r.applyMove(tx, key.Name(), queueOp{rec.Seq, int64(key.Index()), rec.Command}, rec.Value)
	default:
		r.writes++
		r.put(tx, rec.Command.Op(), key, rec.Value)
		if r.native && rec.Type == format.Copy && key.Type() == binlog.KV && tx.State().Deadlines > 0 {
			r.expire(tx, key, 0)
		}
	}
	return err
}

// clockSlack is how far ahead of ours SSDB's clock may be, in milliseconds, for
// its deletes still to be taken for expiry.
const clockSlack = 2000

// put writes a value, unless the row has it already.
func (r *applier) put(tx *engine.Tx, op binlog.Op, key binlog.Key, value []byte) {
	r.noteSize(key, len(value))
	old, exists := tx.Stored(key)
	switch {
	case exists && bytes.Equal(old.Value, value):
		return
	case exists && key.Type() == binlog.Queue:
		op = binlog.OpQSet
	case !exists && key.Type() == binlog.KV:
		old.Deadline = r.setAside(key, 0)
	}
	tx.Put(op, key, value, old.Deadline)
}

func (r *applier) delete(tx *engine.Tx, key binlog.Key) binlog.Row {
	old, _ := tx.Stored(key)
	if old.Deadline != 0 {
		r.setAside(key, old.Deadline)
	}
	tx.Delete(key)
	return old
}

func (r *applier) expire(tx *engine.Tx, key binlog.Key, deadline int64) {
	switch old, exists := tx.Stored(key); {
	case !exists:
		r.setAside(key, deadline)
	case deadline == old.Deadline:
	case deadline == 0:
		tx.Put(binlog.OpPersist, key, old.Value, 0)
	default:
		tx.Put(binlog.OpExpire, key, old.Value, deadline)
	}
}

// setAside replaces the deadline of an absent key, and returns the old one.
func (r *applier) setAside(key binlog.Key, deadline int64) (old int64) {
	if deadline == 0 && len(r.quirks.Deadlines) == 0 {
		return 0
	}
	name := hex.EncodeToString(key.Field())
	old = r.quirks.Deadlines[name]
	delete(r.quirks.Deadlines, name)
	if deadline != 0 && len(r.quirks.Deadlines) < maxOdds {
		r.quirks.Deadlines[name] = deadline
	}
	r.oddsChanged = r.oddsChanged || old != deadline
	return old
}
