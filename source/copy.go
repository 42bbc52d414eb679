package source

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// This file answers one COPY request. The request has digests of the rows that the sink
// holds, and the answer is chunks with the ranges in which the store differs.

const (
	// Under a speed limit, a chunk is small enough for minChunksPerSecond of them.
	maxChunkBytes      = 256 << 10
	minChunkBytes      = 4 << 10
	minChunksPerSecond = 4
	// burstsPerSecond divides the speed limit into the bytes that may go out at once.
	burstsPerSecond = 10

	// An answer ends after maxResponseBytes or maxResponseTime, and the sink asks for
	// more. That bounds the work done for a sink that has died.
	maxResponseBytes = 32 << 20
	maxResponseTime  = time.Second

	// keepaliveInterval is how often the sink is told that its request is being worked on.
	keepaliveInterval = time.Second
	// chunkAckTimeout is how long a chunk waits for its position to reach the stream.
	chunkAckTimeout = 30 * time.Second
	// creditTimeout is how long a large chunk waits for the sink to take a part.
	creditTimeout = time.Minute
)

// serveCopy sends the chunks for one request. Each comes from a new snapshot, so the
// source keeps nothing open for a sink between chunks.
func (s *Source) serveCopy(
	ctx context.Context, request chunk.Request, send func([]byte) error, credits <-chan struct{},
) error {
	ctx, cancel := context.WithCancel(ctx)
	var keepalives sync.WaitGroup
	defer keepalives.Wait()
	defer cancel()
	keepalives.Go(func() { sendKeepalives(ctx, send) })

	var builder chunk.Builder
	budget := int(min(request.Budget, maxResponseBytes))
	began := time.Now()
	for {
		snapshot, err := s.scanChunk(&builder, request)
		if err != nil {
			return err
		}
		var used int
		request.After, request.Digests, used = builder.Finish()
		budget -= used

		snapshot.Last = len(request.Digests) == 0 || budget <= 0 || time.Since(began) > maxResponseTime
		snapshot.ProgressPermille = uint64(1000 * s.config.Log.Progress(request.After))
		snapshot.StreamSeq, err = s.awaitChunkAck(ctx, snapshot.Position)
		if err != nil {
			return err
		}

		if err := s.sendChunk(ctx, builder.Messages(snapshot), send, credits); err != nil {
			return err
		}
		if snapshot.Last {
			return nil
		}
	}
}

func sendKeepalives(ctx context.Context, send func([]byte) error) {
	for transport.Sleep(ctx, keepaliveInterval) {
		if send(chunk.KeepaliveMessage()) != nil {
			return
		}
	}
}

// scanChunk fills the builder with the next chunk of a request, and describes the
// snapshot that it came from.
func (s *Source) scanChunk(builder *chunk.Builder, request chunk.Request) (chunk.SnapshotInfo, error) {
	builder.Reset(request.After, request.Digests, chunkSize(s.config.CopySpeed))
	store, err := s.config.Log.Scan(request.After, func(row binlog.Row) bool {
		if request.SkipTombstones && !row.Exists() {
			return true // The sink does not want tombstones.
		}
		return builder.Add(row)
	})
	if err != nil {
		return chunk.SnapshotInfo{}, fmt.Errorf("the source cannot read its store: %w", err)
	}
	if !store.Complete() {
		return chunk.SnapshotInfo{}, errors.New("the source's own COPY is not finished")
	}

	snapshot := chunk.SnapshotInfo{
		Dataset:  store.Dataset,
		Edition:  store.Edition,
		Node:     store.Node,
		Position: store.Position,
		Mirrored: store.Mirrored,
		Level:    store.Level,
	}
	if len(request.After) == 0 {
		snapshot.History = store.History // Only the first chunk of a COPY needs it.
	}
	return snapshot, nil
}

func chunkSize(copySpeed int64) int {
	if copySpeed <= 0 {
		return maxChunkBytes
	}
	return int(min(maxChunkBytes, max(copySpeed/minChunksPerSecond, minChunkBytes)))
}

// awaitChunkAck returns the stream's message that reaches a chunk's position. The chunk
// must not be sent earlier, because the sink follows the stream up to that position and
// takes it for a gap if the stream does not get there.
func (s *Source) awaitChunkAck(ctx context.Context, p binlog.Position) (streamSeq uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, chunkAckTimeout)
	defer cancel()
	streamSeq, err = s.awaitAck(ctx, p)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the source's stream is far behind its store: see the source's status")
	}
	return streamSeq, err
}

// sendChunk sends the messages of one chunk. A chunk with a very large row has many,
// and each one beyond the first chunk.Window needs a credit from the sink.
func (s *Source) sendChunk(
	ctx context.Context, messages [][]byte, send func([]byte) error, credits <-chan struct{},
) error {
	for i, message := range messages {
		if i >= chunk.CreditWindow {
			select {
			case <-credits:
			case <-time.After(creditTimeout):
				return errors.New("the sink does not take the parts of a large row")
			case <-ctx.Done(): // throttle returns the error.
			}
		}
		if err := s.throttle(ctx, len(message)); err != nil {
			return err
		}
		if err := send(message); err != nil {
			return err
		}
	}
	return nil
}

// newCopyLimiter returns the limiter for Config.CopySpeed, or nil if there is no limit.
func newCopyLimiter(bytesPerSecond int64) *rate.Limiter {
	if bytesPerSecond <= 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(bytesPerSecond), int(bytesPerSecond/burstsPerSecond+1))
}

// throttle waits until the speed limit allows so many more bytes. It asks in steps,
// because the limiter refuses more than one burst at a time.
func (s *Source) throttle(ctx context.Context, bytes int) error {
	if s.copyLimiter == nil {
		return ctx.Err()
	}
	burst := s.copyLimiter.Burst()
	for ; bytes > 0; bytes -= burst {
		if err := s.copyLimiter.WaitN(ctx, min(bytes, burst)); err != nil {
			return err
		}
	}
	return ctx.Err()
}
