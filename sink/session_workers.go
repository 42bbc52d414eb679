package sink

import (
	"context"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file has a session's two workers. One requests the chunks of a COPY, and the other
// reads the stream. Both read ahead while the target stores a batch.

// These say how many values a worker may read ahead.
const (
	chunkReadAhead = 8
	groupReadAhead = 4
)

// delivery is a worker's next value, or the error that ended the worker.
type delivery[T any] struct {
	value T
	err   error
}

// deliver sends a value or an error to the session, and reports whether the worker is to go on.
func deliver[T any](ctx context.Context, to chan<- delivery[T], value T, err error) bool {
	select {
	case to <- delivery[T]{value, err}:
		return err == nil
	case <-ctx.Done():
		return false
	}
}

// streamGroup is a commit group with the number of its message in the stream.
type streamGroup struct {
	wire.CommitGroup
	streamSeq uint64
}

// startCopying starts the worker that requests the chunks above a key.
func (s *session) startCopying(subjects transport.Subjects, after binlog.Key) {
	client := &chunk.Client{Conn: s.conn, Subject: subjects.Copy(), Sink: s.config.ID}
	if scanner, ok := s.config.Target.(Scanner); ok {
		client.Scan = scanner.Scan
	}

	s.chunks = make(chan delivery[chunk.Chunk], chunkReadAhead)
	s.workers.Go(func() {
		err := client.Run(s.ctx, after, func(c chunk.Chunk) bool { return deliver(s.ctx, s.chunks, c, nil) })
		if err != nil {
			deliver(s.ctx, s.chunks, chunk.Chunk{}, err)
		}
	})
}

// readTail opens the stream, and reads its tail as it is now.
func (s *session) readTail() (*transport.Stream, transport.Tail, error) {
	stream, err := s.conn.OpenStream(s.ctx)
	if err != nil {
		return nil, transport.Tail{}, err
	}
	tail, hasTail, err := stream.Tail(s.ctx)
	if err == nil && (!hasTail || tail.Dataset != s.machine.checkpoint.Dataset) {
		err = errRestartSession // The start of a session handles both cases.
	}
	return stream, tail, err
}

func (s *session) startReadingAtCurrentTail() error {
	stream, tail, err := s.readTail()
	if err != nil {
		return err
	}
	return s.startReading(stream, tail)
}

// startReading finds the target's position in the stream, and starts the worker that
// reads on from there. tail is the stream's present tail.
func (s *session) startReading(stream *transport.Stream, tail transport.Tail) error {
	if s.machine.isSuperseded(tail.Edition, tail.Base) {
		return errSuperseded
	}
	s.machine.takeTail(tail.Position)

	firstSeq, err := s.locate(stream, tail)
	if err != nil {
		return err
	}
	reader, err := stream.Read(s.ctx, firstSeq)
	if err != nil {
		return err
	}

	position := s.machine.checkpoint.Position
	s.groups = make(chan delivery[streamGroup], groupReadAhead)
	s.initialTail = tail
	s.reachedInitialTail = tail.Position == position
	s.activeAt = time.Now()
	s.update(func(t *statusTracker) { t.tail = tail.Position })

	skippedBefore := s.skippedAt == position
	s.workers.Go(func() {
		defer reader.Close()
		s.readGroups(reader, position, skippedBefore)
	})
	return nil
}

// locate returns the message that continues from the target's position.
func (s *session) locate(stream *transport.Stream, tail transport.Tail) (streamSeq uint64, err error) {
	checkpoint := s.machine.checkpoint
	if tail.Position == checkpoint.Position {
		return tail.Next, nil
	}

	streamSeq, found, err := stream.Locate(s.ctx, checkpoint.Dataset, checkpoint.Position, checkpoint.StreamSeq)
	if err != nil {
		return 0, err
	}
	if !found {
		return 0, gapf("the feed, now at %v, does not hold this copy's position %v", tail.Position, checkpoint.Position)
	}
	return streamSeq, nil
}

// readGroups delivers the commit groups after start, until an error or the session's end.
//
// When the broker skips messages, the session ends, since they may only have been lost
// on their way and will then come at the second try. If they are skipped at the same
// position again, they are gone. With acceptSkips the reader therefore reads on until it
// gets past start, and the machine finds the gap if there is one.
func (s *session) readGroups(reader *transport.Reader, start binlog.Position, acceptSkips bool) {
	for {
		group, streamSeq, err := reader.Next(s.ctx)
		if acceptSkips && errors.Is(err, transport.ErrSkipped) {
			continue
		}
		if err == nil && group.End != start {
			acceptSkips = false
		}

		if errors.Is(err, codec.ErrDamaged) {
			// If the message held commits, the next group will not follow, which shows the gap.
			s.log.Warn("a damaged message is left out", "error", err)
			continue
		}
		if !deliver(s.ctx, s.groups, streamGroup{group, streamSeq}, err) {
			return
		}
	}
}
