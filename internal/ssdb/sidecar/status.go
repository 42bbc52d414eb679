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

// answerTime is how long an answer from SSDB counts as evidence for SYNC.
const answerTime = 5 * time.Second

// State is where a Follower stands, in the words of SSDB's info.
type State string

// The states.
const (
	Disconnected State = "DISCONNECTED"
	Init         State = "INIT"
	Copy         State = "COPY"
	Sync         State = "SYNC"
	OutOfSync    State = "OUT_OF_SYNC"
)

// Status is what a Follower shows of itself.
type Status struct {
	State  State
	Reason string
	// Seq is SSDB's last record that has been applied, and MaxSeq its newest.
	Seq, MaxSeq uint64
	// BehindSince is when the copy last had all that SSDB had; zero if it has now.
	BehindSince time.Time
	OutOfSync   uint64
	// Copied and Changes count the records on this connection. Cursor is the
	// last row of an unfinished COPY.
	Copied, Changes uint64
	Cursor          binlog.Key
	// Complete says that the store has been equal to SSDB at some time.
	Complete bool
	// Mixed says that a COPY, or the check after it, has yet to end.
	Mixed bool

	// flawed says that only flaws keep the state from SYNC.
	flawed bool
	// incarnation and askedAt are as in the replica and the link.
	incarnation engine.Incarnation
	askedAt     time.Time
}

// Lag returns the records that SSDB has logged and the copy has not reached.
func (s Status) Lag() uint64 { return max(s.MaxSeq, s.Seq) - s.Seq }

// Status returns the present status. It never waits for a write.
func (f *Follower) Status() Status { return f.confirm(*f.lastStatus.Load()) }

// Complete is Status().Whole, cheap enough for every command.
func (f *Follower) Complete() bool { return f.lastStatus.Load().Complete }

// AwaitComplete returns once the store has been equal to SSDB.
func (f *Follower) AwaitComplete(ctx context.Context) error {
	return f.await(ctx, func() bool { return f.applier.Complete && f.applier.writeErr == nil })
}

// statusLocked is Status for a caller that holds f.mu.
func (f *Follower) statusLocked() Status { return f.confirm(f.recorded()) }

// confirm takes back a SYNC whose evidence has lapsed since it was recorded.
func (f *Follower) confirm(s Status) Status {
	if s.State != Sync && !s.flawed {
		return s
	}
	trouble := cmp.Or(f.eng.WriteError(), f.eng.State().RequireIncarnation(s.incarnation))
	switch quiet := time.Since(s.askedAt); {
	case trouble != nil:
		s.State, s.Reason = OutOfSync, trouble.Error()
	case quiet > answerTime:
		s.State, s.Reason = Disconnected, fmt.Sprintf("there has been no answer from SSDB for %v", quiet.Round(time.Second))
	default:
		return s
	}
	s.flawed = false
	return s
}

// recorded returns the status as of the latest event.
func (f *Follower) recorded() Status {
	r := f.applier
	s := Status{Seq: r.Seq, MaxSeq: max(f.maxSeq, r.Seq), OutOfSync: r.OutOfSyncCount, Copied: r.copied, Changes: r.writes, Complete: r.Complete, Mixed: !r.Checked}
	s.incarnation = r.incarnation
	if f.session != nil {
		s.askedAt = f.session.askedAt
	}
	if !r.Copied {
		s.Cursor = r.swept
	}
	if len(f.marks) > 0 {
		s.BehindSince = f.marks[0].at
	}
	_, waits := errors.AsType[needsOperatorError](f.disconnectErr)
	switch {
	case r.Promoted:
		s.State, s.Reason = Disconnected, errPromoted.Error()
	case r.writeErr != nil:
		s.State, s.Reason = OutOfSync, r.writeErr.Error()
	case f.session == nil && f.disconnectErr == nil:
		s.State = Init
	case f.session == nil && (waits || errors.Is(f.disconnectErr, errCopyAgain)):
		s.State, s.Reason = OutOfSync, f.disconnectErr.Error()
	case f.session == nil:
		s.State, s.Reason = Disconnected, f.disconnectErr.Error()
	case !r.Copied:
		s.State = Copy
	case !r.Checked:
		s.State = Copy
		s.Reason = f.session.doing
	case r.Diverged != "":
		s.State = OutOfSync
		s.Reason = r.Diverged
	case !f.session.verified:
		s.State = Init
		s.Reason = f.session.doing
	case r.flaws != "":
		s.State, s.Reason = OutOfSync, r.flawReason()
		s.flawed = true
	default:
		s.State = Sync
	}
	return s
}

// A standstill is why a COPY waits for a person's word.
type needsOperatorError string

func (s needsOperatorError) Error() string { return string(s) }

func (s Status) refusal(action string) error {
	if s.Reason != "" {
		return fmt.Errorf("cannot %s in state %s: %s", action, s.State, s.Reason)
	}
	return fmt.Errorf("cannot %s in state %s: wait for SYNC", action, s.State)
}
