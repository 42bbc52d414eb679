package daemon

import (
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
)

// findings knows whether the store holds wrong data. It remembers the last verdict of verify,
// and keeps one that found differences across restarts, until a later run finds none.
// A node with such a finding, or with a damaged file, never says SYNC.
type findings struct {
	store    *engine.Engine
	metadata metadata
	view     *currentView
	log      *slog.Logger

	// last is nil until there is a verdict.
	last atomic.Pointer[Verdict]
}

// findingRecordName has no engine.NodeMetaPrefix, so a backup includes the record. The rows in
// the backup are just as wrong.
const findingRecordName = "verify"

// findingRecord is a stored verdict that found differences.
type findingRecord struct {
	Version int     `json:"version"`
	Verdict Verdict `json:"verdict"`
	// Inconsistent holds the unexported field of that name in Verdict.
	Inconsistent bool `json:"unsound,omitempty"`
}

// load reads what earlier runs of the node have found.
func (f *findings) load() error {
	_ = f.store.CheckLostWrites() // If writes were lost, this call makes Damage report it from now on.

	var record findingRecord
	found, err := f.metadata.load(findingRecordName, &record)
	if found {
		record.Verdict.inconsistent = record.Inconsistent
		f.last.Store(&record.Verdict)
	}
	return err
}

// record makes a verdict the last one. The caller must hold verifier.running.
func (f *findings) record(verdict Verdict) {
	verdict.Differences = nil

	var err error
	if verdict.Left > 0 {
		record := findingRecord{Version: recordVersion, Verdict: verdict, Inconsistent: verdict.inconsistent}
		err = f.metadata.save(findingRecordName, record)
	} else if f.differences() > 0 {
		err = f.metadata.delete(findingRecordName)
	}
	if err != nil {
		f.log.Error("cannot store the result of verify: verify again after a restart", "error", err)
	}

	// The verdict is shown only after it is stored, so that a finding that anyone has seen
	// outlives a crash.
	f.last.Store(&verdict)
}

// differences counts the differences that are known to be in the store.
func (f *findings) differences() int64 {
	if last := f.last.Load(); last != nil {
		return last.Left
	}
	return 0
}

// inconsistent reports whether the store is known to disagree with itself.
func (f *findings) inconsistent() bool {
	last := f.last.Load()
	return last != nil && last.inconsistent
}

// wrongData returns why the store is known to hold wrong data, or nil.
func (f *findings) wrongData() error {
	if err := f.store.Damage(); err != nil {
		return err
	}
	differences := f.differences()
	if differences == 0 {
		return nil
	}

	// A sidecar's follower keeps its own record of rows that differ from SSDB, and clears it
	// when the check after a resync passes. Only an inconsistent store is reported here.
	if f.view.Load().role == RoleSidecar && !f.inconsistent() {
		return nil
	}
	return fmt.Errorf("verify has found differences (%d): run `ssdbjet verify --repair`, "+
		"once `verify --local` has passed on what this node follows", differences)
}

// statusOf returns an upstream's status as the node shows it. A fault replaces the state SYNC
// with OUT_OF_SYNC, and a damaged file replaces every state.
func (f *findings) statusOf(u upstream) Link {
	status := u.Status()
	fault := f.wrongData()
	if fault != nil && (status.State == sink.Sync || f.store.Damage() != nil) {
		status.State = sink.OutOfSync
		status.Reason = fault.Error()
	}
	return status
}
