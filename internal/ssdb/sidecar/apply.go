package sidecar

import (
	"cmp"
	"fmt"
	"log/slog"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// stepRows and stepBytes bound one step of work: a write to the store, or one page
// of rows in a check.
const (
	stepRows  = 4096
	stepBytes = 1 << 20
)

// An applier applies SSDB's records to the store. It is read from the store anew
// after every session, and Follower.mu guards it.
//
// Most records carry the row's current value, so they can be applied at any time,
// even twice. Pops are the exception, which apply_queue.go explains.
type applier struct {
	// Progress and quirks are saved with each write. The other fields are not stored.
	Progress
	quirks        ssdbQuirks
	quirksChanged bool
	// uncopyable is quirks.describeUncopyable as of the last save.
	uncopyable string
	// incarnation is that of the store from which the applier was read.
	incarnation engine.Incarnation
	// writeErr is set once nothing more may be written with this applier: a write has
	// failed and left it ahead of the store, or Resync or Promote has ended the session.
	writeErr error

	log      *slog.Logger
	warnings int

	// sweptThrough is the key up to which the COPY has removed the rows that SSDB did
	// not send. unsweptKeys caches the keys of the next local rows after that.
	sweptThrough binlog.Key
	unsweptKeys  []binlog.Key

	// needsRepair says that the next check must repair what differs, as after a COPY.
	// Meanwhile pops are applied only to queues with names up to popsAllowedThrough,
	// which that check has reached. While it is empty, that is no queue at all.
	needsRepair        bool
	popsAllowedThrough string
	// probes has a probe for each queue that is being compared with SSDB, by name.
	probes map[string]*queueProbe
	// watched has the stored keys of the rows that a check is reading from SSDB. The
	// value becomes true when a record changes that row.
	watched map[string]bool

	// maxSeqAtAttach is SSDB's max_seq from just before the stream was opened. While
	// its log is cleared, SSDB gives every record the seq 0, and we use this instead.
	maxSeqAtAttach uint64
	// streaming says that this session has received the end of a COPY. SSDB also sends
	// that record first when it resumes a stream whose COPY ended earlier.
	streaming bool
	// upstreamIsSSDBJet says that the upstream is an ssdbjet and not a real SSDB. It
	// has no ExpirySet for us to read, and sends each deadline right after its key.
	upstreamIsSSDBJet bool

	// clientWrites counts the records of this session, except those that SSDB made by
	// expiring keys. Promote uses it to tell whether clients still write to SSDB.
	clientWrites uint64
	// copiedRows counts the rows that a COPY has brought in this session.
	copiedRows uint64
}

func loadApplier(eng *engine.Engine, log *slog.Logger) (*applier, error) {
	// Read the incarnation first. If the store is reopened during the reads below,
	// the applier then has the old incarnation, and its first write fails.
	incarnation := eng.State().Incarnation
	progress, err := ReadProgress(eng)
	if err != nil {
		return nil, err
	}
	quirks := newQuirks()
	if err := readMeta(eng, quirksMetaName, &quirks); err != nil {
		return nil, err
	}

	return &applier{
		Progress:     progress,
		quirks:       quirks,
		uncopyable:   quirks.describeUncopyable(),
		incarnation:  incarnation,
		log:          log,
		sweptThrough: copySortKey(progress.Cursor),
		needsRepair:  !progress.Checked,
		probes:       map[string]*queueProbe{},
	}, nil
}

// save writes the progress, and the quirks if they have changed.
func (a *applier) save(tx *engine.Tx) error {
	if a.quirksChanged {
		a.quirksChanged = false
		a.uncopyable = a.quirks.describeUncopyable()
		if err := writeMeta(tx, quirksMetaName, &a.quirks); err != nil {
			return err
		}
	}
	return a.Progress.save(tx)
}

// apply applies records until tx holds about stepBytes of changes. It returns the
// records that are left for the next write.
func (a *applier) apply(tx *engine.Tx, records []format.Record) (rest []format.Record, err error) {
	for len(records) > 0 && tx.LoggedBytes() < stepBytes {
		done, err := a.applyRecord(tx, records[0])
		if err != nil {
			return nil, err
		}
		if !done {
			break
		}

		// A record with the seq 0 says nothing about our position.
		a.Seq = cmp.Or(records[0].Seq, a.Seq)
		if a.Copied {
			a.Seq = cmp.Or(a.Seq, a.maxSeqAtAttach)
		}
		records = records[1:]
	}
	return records, nil
}

// applyRecord applies one record. If a COPY has too much to sweep before it, done is
// false, and the same record must be applied again in the next write.
func (a *applier) applyRecord(tx *engine.Tx, rec format.Record) (done bool, err error) {
	if rec.Command == format.Begin || rec.Command == format.End {
		a.upstreamIsSSDBJet = string(rec.Key) == format.OwnIndexes
	}
	if rec.Command == format.ZSet {
		a.normalizeScore(&rec)
	}

	switch {
	case rec.Type == format.Control:
		return false, fmt.Errorf("SSDB says %.20q, as its log does not go on from seq %d: %w",
			rec.Key, a.Seq, errCopyAgain)
	case rec.Type == format.Noop:
		return true, nil
	case rec.Command == format.Begin:
		a.beginCopy()
		return true, nil
	case rec.Command == format.End:
		return a.endCopy(tx), nil
	case rec.Type == format.Copy:
		return a.copyRow(tx, rec)
	case rec.Command.IsPop():
		a.clientWrites++
		return true, a.applyQueueOp(tx, rec.Key, queueOp{seq: rec.Seq, command: rec.Command}, nil)
	default:
		return true, a.applyToRow(tx, rec)
	}
}

// normalizeScore replaces a score such as "2.5", which old versions of SSDB stored,
// with the integer that SSDB sorts the member by.
func (a *applier) normalizeScore(rec *format.Record) {
	score, changed := format.CleanScore(rec.Value)
	if !changed {
		return
	}
	key, _, _ := format.ParseKey(rec.Key) // A malformed key is reported by applyToRow.
	a.warn("a score in SSDB is not an integer, and is read as SSDB reads it",
		"row", key.String(), "stored", fmt.Sprintf("%.40s", rec.Value), "read", string(score))
	rec.Value = score
}

// applyToRow applies a record that has a row's stored key, which is any change
// other than a pop.
func (a *applier) applyToRow(tx *engine.Tx, rec format.Record) error {
	key, kind, err := format.ParseKey(rec.Key)
	if err != nil {
		a.skipRecord(rec, err)
		return nil
	}
	if kind == format.Derived {
		return nil
	}

	isCopy := rec.Type == format.Copy
	if !a.Copied && kind == format.Row && !isCopy && key.Compare(a.sweptThrough) > 0 {
		// The change lies ahead of the sweep, so the cached keys may be out of date.
		a.unsweptKeys = nil
	}
	if _, isWatched := a.watched[string(rec.Key)]; isWatched {
		a.watched[string(rec.Key)] = true
	}

	switch {
	case kind == format.Deadline && rec.Command.HasValue():
		a.clientWrites++
		a.setDeadline(tx, key, format.ParseDeadline(rec.Value))

	case kind == format.Deadline:
		a.setDeadline(tx, key, 0)

	case !rec.Command.HasValue():
		old := a.delete(tx, key)
		if old.Exists() && !old.Expired(tx.Now()+maxClockSkewMillis) {
			a.clientWrites++
		}

	case key.Type() == binlog.Queue && !isCopy:
		a.clientWrites++
		op := queueOp{seq: rec.Seq, index: int64(key.Index()), command: rec.Command}
		return a.applyQueueOp(tx, key.Name(), op, rec.Value)

	default:
		a.clientWrites++
		a.put(tx, rec.Command.Op(), key, rec.Value)
		// A check cannot read an ssdbjet's deadlines, so it would not find a stale one.
		// Clear it here. If the key still has a deadline, the next record brings it.
		if a.upstreamIsSSDBJet && isCopy && key.Type() == binlog.KV && tx.State().Deadlines > 0 {
			a.setDeadline(tx, key, 0)
		}
	}
	return nil
}

// maxClockSkewMillis is how far SSDB's clock may be ahead of ours. The log does not
// say why a key was deleted, so we put a delete down to expiry if the key's deadline
// has passed here, or will pass within this time.
const maxClockSkewMillis = 2000
