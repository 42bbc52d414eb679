package sidecar

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	pollInterval = 250 * time.Millisecond
	// maxPendingBatches is how far receiving may run ahead of applying.
	maxPendingBatches = 8
)

// A session is one replication stream from SSDB, together with the goroutines that
// apply it, poll SSDB and check the copy. When any of them fails, all of them end.
//
// A session keeps its stream for as long as it can, and uses other connections for
// reads. Opening a stream races inside SSDB, and on rare occasions crashes it.
type session struct {
	ctx context.Context
	// end ends the session. The first cause that it is given is the one reported.
	end context.CancelCauseFunc
	// checkSlot is a semaphore that lets one check run at a time.
	checkSlot chan struct{}
	// startStoreSeq is the store's own seq before the session applied any record.
	startStoreSeq uint64
	// incarnation and unloggedCalls are the store's incarnation and SSDB's count of
	// unloggedCommands when the session began. The session ends if either changes.
	incarnation   engine.Incarnation
	unloggedCalls uint64

	// Follower.mu guards the fields below.

	// verified says that this session has compared the copy with SSDB, either in
	// full or, where that is enough, by a sample.
	verified bool
	// fullyCompared says that every row has been compared with the very SSDB process
	// that this session reaches, by this session or by an earlier one.
	fullyCompared bool
	// checkStatus tells an operator what the check is doing, or why it failed.
	checkStatus string
	// aliveAt is a time at which SSDB is known to have been reachable: the time of
	// sending the latest request that it has answered.
	aliveAt time.Time
}

// runSession connects to SSDB and follows it. It returns why the session ended.
func (f *Follower) runSession(runCtx context.Context) error {
	ctx, end := context.WithCancelCause(runCtx)
	defer end(nil)

	pollConn, _, err := f.upstream.dial(ctx)
	if err != nil {
		return err
	}
	defer pollConn.close()
	if err := f.admit(pollConn); err != nil {
		return err
	}

	streamConn, maxSeq, err := f.upstream.dial(ctx)
	if err != nil {
		return err
	}
	defer streamConn.close()

	s := &session{
		ctx:         ctx,
		end:         end,
		checkSlot:   make(chan struct{}, 1),
		incarnation: f.eng.State().Incarnation,
		checkStatus: statusChecking,
		aliveAt:     time.Now(),
	}
	counters, err := pollConn.readCounters(ctx, dialTimeout)
	if err != nil {
		return err
	}
	s.unloggedCalls = counters.unloggedCalls

	s.fullyCompared = f.confirmSameProcess(runCtx, s, streamConn, pollConn)
	defer func() {
		// The detector may outlive the session only if a full check has ended since
		// it connected. Otherwise the next session would skip a check that is due.
		if !s.fullyCompared {
			f.closeRestartDetector()
		}
	}()

	if err := f.withLock(func() error { return f.attach(s, streamConn, maxSeq) }); err != nil {
		return err
	}

	batches := make(chan recordBatch, maxPendingBatches)
	var wg sync.WaitGroup
	wg.Go(func() { end(receiveRecords(ctx, streamConn, batches)) })
	wg.Go(func() { end(f.applyBatches(ctx, batches)) })
	wg.Go(func() { end(f.poll(s, pollConn)) })
	wg.Go(func() { end(f.watchBrokenQueues(s)) })
	wg.Go(func() { end(f.runRequiredChecks(s)) })
	wg.Wait()

	// Verify and Promote run their checks on their callers' goroutines. Take the slot
	// and keep it, so that no check of this session runs after this point.
	s.checkSlot <- struct{}{}
	return context.Cause(ctx)
}

// attach makes s the current session, and buffers the request that opens the
// stream. maxSeq is SSDB's max_seq from just before. f.mu must be held.
func (f *Follower) attach(s *session, streamConn *ssdbConn, maxSeq uint64) error {
	a := f.applier
	if a.Promoted {
		return errPromoted
	}
	if a.incarnation != s.incarnation {
		return engine.ErrNewIncarnation
	}

	// SSDB resumes a COPY only if it is given a cursor, and resumes its log only if it
	// is given a seq above 0. Without the one that we need, the COPY must start over.
	canResume := len(a.Cursor) > 0
	if a.Copied {
		canResume = a.Seq > 0
	}
	if !canResume {
		a.restartCopy()
	}
	// SSDB ignores the last argument. It makes an ssdbjet send its real queue indexes.
	streamConn.Send("sync140", strconv.FormatUint(a.Seq, 10), string(a.Cursor), "sync", format.OwnIndexes)

	f.session = s
	f.allowReplace = false
	a.maxSeqAtAttach = maxSeq
	s.startStoreSeq = a.StoreSeq
	f.log.Info("following SSDB", "seq", a.Seq, "copy", !a.Copied, "full_check", !s.fullyCompared)
	return nil
}

// poll asks SSDB for its max_seq at regular intervals, which gives the lag and shows
// that SSDB is alive. It also ends the session for the faults that no record would
// reveal: the store was reopened, SSDB's log is off, or SSDB ran an unlogged command.
func (f *Follower) poll(s *session, conn *ssdbConn) error {
	for {
		select {
		case <-s.ctx.Done():
			return nil
		case <-f.pollNow:
		case <-time.After(pollInterval):
		}

		if err := f.eng.State().RequireIncarnation(s.incarnation); err != nil {
			return err
		}

		sentAt := time.Now()
		counters, err := conn.readCounters(s.ctx, readTimeout)
		if err == nil && counters.maxSeq == 0 {
			counters.maxSeq, err = conn.requireBinlog()
		}
		if err != nil {
			return err
		}
		if counters.unloggedCalls != s.unloggedCalls {
			return errUnloggedCommand
		}

		f.mu.Lock()
		s.aliveAt = sentAt
		f.observeMaxSeq(counters.maxSeq)
		f.mu.Unlock()
	}
}

// observeMaxSeq records how far SSDB's log has come. f.mu must be held.
func (f *Follower) observeMaxSeq(maxSeq uint64) {
	f.lag.observe(maxSeq, f.applier.Seq)
	f.updateStatus()
}
