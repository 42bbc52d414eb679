package sink

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

const (
	// batchChanges is how many changes of a backlog share one batch, and
	// batchRuns from how many runs.
	batchChanges = 2048
	batchRuns    = 16
	// stallTime is how long the feed may be quiet before its tail is looked at.
	stallTime = time.Second
	// busyBytes is far more than heartbeats bring in that time.
	busyBytes = 32 << 10
)

// session moves runs and chunks from NATS into the machine, and batches from
// the machine into the target, for as long as nothing is in doubt.
type session struct {
	*follower
	ctx      context.Context
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	link     uint64
	subjects transport.Subjects

	runs   chan delivery[numberedRun] // nil until the feed is needed
	chunks chan delivery[chunk.Chunk] // nil if COPY is over
	// goal is the stream's tail when reading began. Short of it, the target may
	// be on a branch that the source has left.
	goal    transport.Tail
	arrived bool
	moved   time.Time
	probed  time.Time
	// received is the connection's count of bytes when it was last seen busy.
	received uint64
}

// delivery is a worker's next value, or its last word.
type delivery[T any] struct {
	value T
	err   error
}

func deliver[T any](ctx context.Context, to chan<- delivery[T], value T, err error) bool {
	select {
	case to <- delivery[T]{value, err}:
		return err == nil
	case <-ctx.Done():
		return false
	}
}

type numberedRun struct {
	wire.CommitGroup
	seq uint64
}

func newSession(ctx context.Context, f *follower, link uint64, subjects transport.Subjects) *session {
	s := &session{follower: f, link: link, subjects: subjects, moved: time.Now()}
	s.ctx, s.cancel = context.WithCancel(ctx)
	f.ask()
	if after := f.machine.nextChunk(); !after.IsEnd() {
		s.chunks = make(chan delivery[chunk.Chunk], 8)
		scanner, _ := f.config.Target.(Scanner)
		c := &chunk.Client{Conn: f.conn, Subject: subjects.Copy(), Sink: f.config.ID}
		if scanner != nil {
			c.Scan = scanner.Scan
		}
		s.workers.Go(func() {
			err := c.Run(s.ctx, after, func(c chunk.Chunk) bool { return deliver(s.ctx, s.chunks, c, nil) })
			if err != nil {
				deliver(s.ctx, s.chunks, chunk.Chunk{}, err)
			}
		})
	}
	return s
}

func (s *session) close() {
	s.cancel()
	s.workers.Wait()
}

// read finds the target's position in the stream, and reads on from there.
func (s *session) read(stream *transport.Stream, tail transport.Tail) error {
	if s.machine.isSuperseded(tail.Edition, tail.Base) {
		return errSuperseded
	}
	at := s.machine.checkpoint
	seq := tail.Next
	found := true
	s.machine.takeTail(tail.Position)
	if tail.Position != at.Position {
		var err error
		if seq, found, err = stream.Locate(s.ctx, at.Dataset, at.Position, at.StreamSeq); err != nil {
			return err
		}
	}
	if !found {
		return gapf("the feed, now at %v, does not hold this copy's position %v", tail.Position, at.Position)
	}
	reader, err := stream.Read(s.ctx, seq)
	if err != nil {
		return err
	}
	s.runs, s.goal, s.arrived, s.moved = make(chan delivery[numberedRun], 4), tail, tail.Position == at.Position, time.Now()
	s.update(func(g *statusTracker) { g.tail = tail.Position })
	// Messages that were lost on their way come at the second try. Those that are
	// skipped again are gone, and the run behind them shows the gap.
	again := s.skipped == at.Position
	s.workers.Go(func() {
		defer reader.Close()
		for {
			run, seq, err := reader.Next(s.ctx)
			if again && errors.Is(err, transport.ErrSkipped) {
				continue
			}
			again = again && (err != nil || run.End == at.Position)
			if errors.Is(err, codec.ErrDamaged) {
				// If it held commits, the next run will not follow.
				s.log.Warn("a damaged message is left out", "error", err)
			} else if !deliver(s.ctx, s.runs, numberedRun{run, seq}, err) {
				return
			}
		}
	})
	return nil
}

// look reads the stream's tail as it is now.
func (s *session) look() (*transport.Stream, transport.Tail, error) {
	stream, err := s.conn.OpenStream(s.ctx)
	if err != nil {
		return nil, transport.Tail{}, err
	}
	tail, ok, err := stream.Tail(s.ctx)
	if err == nil && (!ok || tail.Dataset != s.machine.checkpoint.Dataset) {
		err = errRestartSession
	}
	return stream, tail, err
}

// probe asks a Prober whether it still holds the last batch, at most once a second.
func (s *session) probe() error {
	prober, ok := s.config.Target.(Prober)
	if !ok || s.machine.needsReset || time.Since(s.probed) < time.Second {
		return nil
	}
	s.probed = time.Now()
	if err := prober.Probe(s.ctx); err != nil {
		return s.refused(err)
	}
	return nil
}

func (s *session) run() error {
	// The checkpoint may have been read long ago, while the feed was away.
	if err := s.probe(); err != nil {
		return err
	}
	ticker := time.NewTicker(stallTime / 4)
	defer ticker.Stop()
	for m := &s.machine; ; {
		if s.ordered() {
			return errRestartSession
		}
		batch, ok, broken := m.step()
		if broken != nil {
			return broken
		}
		if ok {
			if err := s.apply(s.ctx, batch); err != nil {
				return err
			}
			s.moved = time.Now()
			s.settle(batch)
			continue
		}
		runs := s.runs
		chunks := s.chunks
		if !m.needsFeed() {
			runs = nil
		} else if chunks = nil; runs == nil {
			stream, tail, err := s.look()
			if err == nil {
				err = s.read(stream, tail)
			}
			if err != nil {
				return err
			}
			continue
		}
		s.settle(binlog.Batch{})
		var err error
		select {
		case d := <-runs:
			err = s.takeRuns(d)
		case d := <-chunks:
			err = s.takeChunk(d)
		case <-ticker.C:
			err = s.check()
		case <-s.wake:
		case <-s.ctx.Done():
			err = s.ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// settle shows the state that the session has earned.
func (s *session) settle(b binlog.Batch) {
	m := &s.machine
	s.arrived = s.arrived || s.runs != nil && (m.checkpoint.Position == s.goal.Position || len(b.Commits) > 0 && m.checkpoint.StreamSeq >= s.goal.Next)
	switch {
	case m.needsReset, s.unreadable && !s.arrived:
	case !m.checkpoint.Complete():
		s.proceed(Copy, s.link)
	case s.arrived && m.pendingGap == nil:
		s.proceed(Sync, s.link)
	case len(b.Commits) > 0:
		s.proceed(Init, s.link)
	}
}

// takeRuns takes a run, and those that wait behind it.
func (s *session) takeRuns(d delivery[numberedRun]) error {
	for changes, runs := 0, 1; d.err == nil; runs++ {
		s.machine.takeGroup(d.value.CommitGroup, d.value.seq)
		s.moved = time.Now()
		s.stalls = 0
		changes += int(d.value.End.Seq - d.value.Prev.Seq)
		if len(s.runs) == 0 || changes >= batchChanges || runs >= batchRuns || d.value.Bytes > wire.MaxMessage {
			break
		}
		d = <-s.runs
	}
	return d.err
}

func (s *session) takeChunk(d delivery[chunk.Chunk]) error {
	if d.err != nil {
		return d.err
	}
	if s.machine.needsReset {
		if err := s.accept(s.ctx, d.value.Dataset); err != nil {
			return err
		}
	}
	s.machine.takeChunk(d.value)
	s.moved = time.Now()
	s.update(func(g *statusTracker) { g.recordChunk(d.value) })
	return nil
}

// check ends a session whose feed has fallen quiet although it has more. That is
// how a gap is noticed when nothing more is written.
func (s *session) check() error {
	if err := s.conn.Unavailable(); err != nil {
		return err
	} else if s.conn.ConnectionID() != s.link {
		return errRestartSession
	}
	if err := s.probe(); err != nil {
		return err
	}
	// On a slow link one run may take minutes, and a look would queue behind it.
	if received := s.conn.BytesReceived(); received-s.received > busyBytes {
		s.received, s.moved = received, time.Now()
	}
	m := &s.machine
	if !m.needsFeed() || len(s.runs) > 0 || time.Since(s.moved) < stallTime<<min(s.stalls, 5) {
		return nil
	}
	s.mu.Lock()
	idle := m.checkpoint.Complete() && s.tracker.confirmedAtTail(time.Now())
	delayed := s.tracker.replyOverdue(time.Now())
	s.mu.Unlock()
	// Beyond a leaf link no bytes show until a message is whole, but a look would
	// queue where the source's answers do.
	if delayed && time.Since(s.moved) < silentAfter {
		return nil
	}
	s.moved = time.Now()
	if idle {
		return nil
	}
	_, tail, err := s.look()
	m.takeTail(tail.Position)
	if err == nil && tail.Position != m.checkpoint.Position && len(s.runs) == 0 {
		s.stalls++ // on a slow link the next message may only be slow
		return errRestartSession
	}
	return err
}
