package sink

import (
	"context"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// When there is a backlog, one batch takes commit groups until it has maxBatchChanges
// changes or maxBatchGroups groups.
const (
	maxBatchChanges = 2048
	maxBatchGroups  = 16
)

// session moves commit groups and chunks from NATS into the machine, and batches from
// the machine into the target, until something fails. It runs on the follower's goroutine.
// session_workers.go has the goroutines that read NATS for it, and session_checks.go what
// it does while nothing arrives.
type session struct {
	*follower
	ctx          context.Context
	cancel       context.CancelFunc
	workers      sync.WaitGroup
	connectionID uint64

	groups chan delivery[streamGroup] // It is nil until the machine needs the feed.
	chunks chan delivery[chunk.Chunk] // It is nil if COPY was over when the session began.

	// initialTail is the stream's tail when reading began. Until the target has reached
	// it, the target may be on a branch of history that the source has abandoned.
	initialTail        transport.Tail
	reachedInitialTail bool

	// activeAt is when something last arrived or was applied, or the stream was last checked.
	activeAt time.Time
	probedAt time.Time
	// bytesReceived is the connection's count when it was last seen to be busy.
	bytesReceived uint64
}

func newSession(ctx context.Context, f *follower, connectionID uint64, subjects transport.Subjects) *session {
	s := &session{follower: f, connectionID: connectionID, activeAt: time.Now()}
	s.ctx, s.cancel = context.WithCancel(ctx)

	f.requestHeartbeat() // SYNC needs a reply, so do not wait for the monitor to ask
	if after := f.machine.nextChunk(); !after.IsEnd() {
		s.startCopying(subjects, after)
	}
	return s
}

func (s *session) close() {
	s.cancel()
	s.workers.Wait()
}

// run returns why the session has to end.
func (s *session) run() error {
	// The checkpoint may have been read long ago, while the feed could not be reached.
	if err := s.probeTarget(); err != nil {
		return err
	}

	ticker := time.NewTicker(idleCheckInterval)
	defer ticker.Stop()
	for !s.resyncIsPending() {
		batch, ok, gap := s.machine.step()
		var err error
		switch {
		case gap != nil:
			err = gap
		case ok:
			err = s.applyBatch(batch)
		case s.machine.needsFeed() && s.groups == nil:
			err = s.startReadingAtCurrentTail()
		default:
			s.updateState(false)
			err = s.awaitInput(ticker.C)
		}
		if err != nil {
			return err
		}
	}
	return errRestartSession
}

func (s *session) applyBatch(batch binlog.Batch) error {
	if err := s.apply(s.ctx, batch); err != nil {
		return err
	}
	s.activeAt = time.Now()
	s.updateState(len(batch.Commits) > 0)
	return nil
}

// awaitInput waits for the one kind of input that the machine needs. The other kind stays
// in its channel, which bounds the memory that the machine's queues take.
func (s *session) awaitInput(idleChecks <-chan time.Time) error {
	groups := s.groups
	chunks := s.chunks
	if s.machine.needsFeed() {
		chunks = nil
	} else {
		groups = nil
	}

	select {
	case first := <-groups:
		return s.takeGroups(first)
	case next := <-chunks:
		return s.takeChunk(next)
	case <-idleChecks:
		return s.checkIdle()
	case <-s.wakeup:
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

// updateState shows the state that the session has reached. appliedCommits says that the
// target has just stored commits.
func (s *session) updateState(appliedCommits bool) {
	checkpoint := &s.machine.checkpoint
	if s.groups != nil && !s.reachedInitialTail {
		passedIt := appliedCommits && checkpoint.StreamSeq >= s.initialTail.Next
		s.reachedInitialTail = passedIt || checkpoint.Position == s.initialTail.Position
	}

	switch {
	case s.machine.needsReset, s.unreadable && !s.reachedInitialTail:
		// Nothing has improved yet, so the state keeps showing the failure.
	case !checkpoint.Complete():
		s.showProgress(Copy, s.connectionID)
	case s.reachedInitialTail && s.machine.pendingGap == nil:
		s.showProgress(Sync, s.connectionID)
	case appliedCommits:
		s.showProgress(Init, s.connectionID)
	}
}

// takeGroups gives the machine a commit group, and those that already wait behind it.
func (s *session) takeGroups(next delivery[streamGroup]) error {
	changes := 0
	for count := 1; next.err == nil; count++ {
		group := &next.value
		s.machine.takeGroup(group.CommitGroup, group.streamSeq)
		s.activeAt = time.Now()
		s.stalls = 0

		changes += int(group.End.Seq - group.Prev.Seq)
		batchIsFull := changes >= maxBatchChanges || count >= maxBatchGroups || group.Bytes > wire.MaxMessage
		if batchIsFull || len(s.groups) == 0 {
			return nil
		}
		next = <-s.groups
	}
	return next.err
}

func (s *session) takeChunk(next delivery[chunk.Chunk]) error {
	if next.err != nil {
		return next.err
	}
	// The source that answered may hold another dataset than the stream did.
	if s.machine.needsReset {
		if err := s.checkDataset(s.ctx, next.value.Dataset); err != nil {
			return err
		}
	}

	s.machine.takeChunk(next.value)
	s.activeAt = time.Now()
	s.update(func(t *statusTracker) { t.recordChunk(next.value) })
	return nil
}
