package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file decides which state a Follower reports, and above all when that is SYNC.

// maxAnswerAge is how long an answer from SSDB counts as evidence for SYNC.
const maxAnswerAge = 5 * time.Second

// State is the replication state of a Follower, in the words of SSDB's info.
type State string

// The states.
const (
	// Disconnected means that there is no session, or that SSDB has stopped answering.
	Disconnected State = "DISCONNECTED"
	// Init means that the Follower is connecting for the first time, or has resumed
	// its stream and is comparing the copy with SSDB.
	Init State = "INIT"
	// Copy means that SSDB is sending its rows, or that a check is repairing them.
	Copy State = "COPY"
	// Sync means that the copy has been checked, and is following SSDB's log.
	Sync State = "SYNC"
	// OutOfSync means that the copy is known to differ from SSDB, or cannot be trusted.
	OutOfSync State = "OUT_OF_SYNC"
)

// Status is a snapshot of a Follower's state and counters.
type Status struct {
	State State
	// Reason explains a state other than Sync to an operator. It may be empty.
	Reason string
	// Seq is the last record of SSDB's log that has been applied, and MaxSeq is the
	// newest record that SSDB is known to have.
	Seq, MaxSeq uint64
	// BehindSince is when the copy last had everything that SSDB had. It is zero if
	// the copy has everything now.
	BehindSince time.Time
	// OutOfSyncCount is how often the copy has been found to be out of sync.
	OutOfSyncCount uint64
	// CopiedRows is the number of rows that a COPY has brought in this session.
	CopiedRows uint64
	// Changes is the number of writes by SSDB's clients that this session has applied.
	Changes uint64
	// Cursor is the last key of an unfinished COPY.
	Cursor binlog.Key
	// Complete says that the store has been equal to SSDB at some time.
	Complete bool
	// CopyPending says that a COPY, or the check after it, has yet to end. The store may
	// then hold old rows next to new ones.
	CopyPending bool

	// onlyUncopyable says that the state would be Sync, if SSDB held no uncopyable data.
	onlyUncopyable bool
	// incarnation is the applier's, and aliveAt is the session's. See revalidate.
	incarnation engine.Incarnation
	aliveAt     time.Time
}

// Lag returns the number of records that SSDB has logged and the copy has not reached.
func (s Status) Lag() uint64 { return max(s.MaxSeq, s.Seq) - s.Seq }

// refusal returns the error for an action that the state does not allow.
func (s Status) refusal(action string) error {
	return fmt.Errorf("cannot %s in state %s: %s", action, s.State, cmp.Or(s.Reason, "wait for SYNC"))
}

// Status returns the current status. It never waits for a write.
func (f *Follower) Status() Status { return f.revalidate(*f.lastStatus.Load()) }

// statusLocked is Status for a caller that holds f.mu.
func (f *Follower) statusLocked() Status { return f.revalidate(f.buildStatus()) }

// Complete returns Status().Complete, but is cheap enough to call for every command.
func (f *Follower) Complete() bool { return f.lastStatus.Load().Complete }

// AwaitComplete blocks until the store has been equal to SSDB, or ctx ends.
func (f *Follower) AwaitComplete(ctx context.Context) error {
	// After a failed write, Complete may be set in memory and not in the store.
	return f.await(ctx, func() bool { return f.applier.Complete && f.applier.writeErr == nil })
}

// revalidate withdraws a SYNC that is no longer justified. A status is built only
// after an event, and there is no event when SSDB falls silent, or when the store
// fails or is reopened while the stream is idle.
func (f *Follower) revalidate(s Status) Status {
	if s.State != Sync && !s.onlyUncopyable {
		return s
	}

	storeErr := cmp.Or(f.eng.WriteError(), f.eng.State().RequireIncarnation(s.incarnation))
	silentFor := time.Since(s.aliveAt)
	switch {
	case storeErr != nil:
		s.State = OutOfSync
		s.Reason = storeErr.Error()
	case silentFor > maxAnswerAge:
		s.State = Disconnected
		s.Reason = fmt.Sprintf("there has been no answer from SSDB for %v", silentFor.Round(time.Second))
	default:
		return s
	}
	s.onlyUncopyable = false
	return s
}

// buildStatus returns the status as of the latest event. f.mu must be held.
func (f *Follower) buildStatus() Status {
	a := f.applier
	s := Status{
		Seq:            a.Seq,
		MaxSeq:         max(f.lag.maxSeq, a.Seq),
		BehindSince:    f.lag.behindSince(),
		OutOfSyncCount: a.OutOfSyncCount,
		CopiedRows:     a.copiedRows,
		Changes:        a.clientWrites,
		Complete:       a.Complete,
		CopyPending:    !a.Checked,
		incarnation:    a.incarnation,
	}
	if f.session != nil {
		s.aliveAt = f.session.aliveAt
	}
	if !a.Copied {
		s.Cursor = a.sweptThrough
	}

	s.State, s.Reason = f.replicationState()
	if s.State == Sync && a.uncopyable != "" {
		s.State = OutOfSync
		s.Reason = a.uncopyableReason()
		s.onlyUncopyable = true
	}
	return s
}

// replicationState returns the state and its reason, leaving uncopyable data aside.
// The state is Sync only if none of the conditions before it applies.
func (f *Follower) replicationState() (state State, reason string) {
	a := f.applier
	switch {
	case a.Promoted:
		return Disconnected, errPromoted.Error()
	case a.writeErr != nil:
		return OutOfSync, a.writeErr.Error()
	case f.session == nil:
		return stateWithoutSession(f.disconnectErr)
	case !a.Copied:
		return Copy, ""
	case !a.Checked:
		return Copy, f.session.checkStatus
	case a.Diverged != "":
		return OutOfSync, a.Diverged
	case !f.session.verified:
		return Init, f.session.checkStatus
	default:
		return Sync, ""
	}
}

// stateWithoutSession returns the state after a session has ended with cause, which
// is nil before the first session.
func stateWithoutSession(cause error) (state State, reason string) {
	switch {
	case cause == nil:
		return Init, ""
	case needsOperator(cause) || errors.Is(cause, errCopyAgain):
		return OutOfSync, cause.Error()
	default:
		return Disconnected, cause.Error()
	}
}
