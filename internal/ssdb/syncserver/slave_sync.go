package syncserver

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file is the SYNC phase of sync140. It reads the store's binlog, and sends
// each change to the slave as SSDB's records.

// logReadBytes is about how much of the binlog is read at a time.
const logReadBytes = 256 << 10

// followLog sends every change as it is made, and noops while there is none, until
// the connection fails or ctx ends.
func (s *slaveSession) followLog(ctx context.Context) error {
	lastSent := time.Now()
	for {
		state, changed := s.server.store.Watch()
		if state.Incarnation != s.baseState.Incarnation {
			if !stillHolds(s.baseState, state, s.logPosition) || s.seq > state.Position.Seq {
				return errOutOfSync
			}
			s.baseState = state
		}

		var err error
		switch {
		case s.queues.anyStale():
			err = s.out.client.View(s.catchUpTo)
		case s.seq < state.Position.Seq:
			err = s.sendLog(state.Position)
			lastSent = time.Now()
		default:
			if time.Since(lastSent) >= noopInterval {
				s.sendNoop(s.seq)
				lastSent = time.Now()
			}
			s.setState(stateSync)
			if !s.out.flushAndWait(ctx, changed, noopInterval) {
				return nil
			}
		}
		if err := cmp.Or(err, s.out.err); err != nil {
			return err
		}
		s.setState(stateSync)
	}
}

// stillHolds reports whether a store in a new incarnation still holds everything
// that a slave was sent in an earlier one, up to the position sent.
//
// It does if it was reopened after a failed write and lost nothing. It does not if it
// has taken a COPY of its own, because a COPY changes rows without logging them.
func stillHolds(before, now engine.State, sent binlog.Position) bool {
	copied := !now.Complete() ||
		now.Dataset != before.Dataset ||
		now.Gaps != before.Gaps ||
		now.RelayEdition != before.RelayEdition
	return !copied && now.History.Contains(sent, now.Position)
}

// catchUpTo sends the binlog up to the snapshot v, and then resends the stale queues
// from that snapshot.
func (s *slaveSession) catchUpTo(v *engine.View) error {
	until := v.State().Position
	for s.seq < until.Seq {
		if err := s.sendLog(until); err != nil {
			return err
		}
	}
	s.resendStaleQueues(v)
	return s.out.err
}

// sendLog sends about logReadBytes of the next commits, and none past until.
func (s *slaveSession) sendLog(until binlog.Position) error {
	return s.out.client.ReadLog(s.logPosition, logReadBytes, func(encodedCommits [][]byte) error {
		for _, encoded := range encodedCommits {
			commit, err := binlog.ParseCommit(encoded)
			if err != nil {
				return fmt.Errorf("read the log: %w", err)
			}
			if commit.End.Seq > until.Seq {
				break
			}
			if err := s.sendCommit(commit); err != nil {
				return err
			}
		}
		return s.out.err
	})
}

// sendCommit sends those changes of a commit that the slave lacks.
func (s *slaveSession) sendCommit(commit binlog.Commit) error {
	for _, change := range commit.Changes {
		if change.Seq <= s.seq {
			continue // The slave has resumed in the middle of this commit.
		}
		if s.recordedEpoch != commit.End.Epoch {
			s.recordedEpoch = commit.End.Epoch
			s.server.sentSeqs.recordSent(change.Seq)
		}
		// A row past the cursor of a resumed COPY will be sent by that COPY.
		if s.copyCursor == nil || change.Row.Key.Compare(s.copyCursor) <= 0 {
			if err := s.sendChange(change, commit.Mirrored); err != nil {
				return err
			}
		}
		s.seq = change.Seq
	}
	s.logPosition = commit.End
	return nil
}

// sendChange sends the records for one change. mirrored says whether the dataset was
// mirrored when the change was made.
func (s *slaveSession) sendChange(change binlog.Change, mirrored bool) error {
	row := change.Row
	if err := checkStorable(row.Key); err != nil {
		// An SSDB slave exits when a replicated write fails, so this must not be sent.
		s.server.log.Error("cannot send a change to a slave", "slave", s.addr, "reason", err)
		return errOutOfSync
	}

	switch {
	case row.Key.Type() == binlog.Queue:
		s.sendQueueChange(change, mirrored)
	case row.Key.Type() == binlog.KV && (row.Deadline != 0 || s.mayHoldDeadlines):
		// Only the second record carries the change's seq. So a slave that disconnects
		// between the two is sent both again.
		s.sendRow(format.Sync, s.seq, row)
		s.seq = change.Seq
		s.sendDeadline(format.Sync, row)
	default:
		s.sendRow(format.Sync, change.Seq, row)
	}
	return nil
}
