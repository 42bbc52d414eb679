package source

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

const (
	chunkBytes = 256 << 10
	maxBudget  = 32 << 20
	// maxResponseTime ends an answer, which bounds the work done for a sink that has died.
	maxResponseTime = time.Second
	// chunkAckTimeout is how long a chunk waits for its position to reach the stream.
	chunkAckTimeout = 30 * time.Second
	// creditTimeout is how long a large chunk waits for the sink to take a part.
	creditTimeout = time.Minute
)

// serveCopy sends chunks for one request. Each comes from a fresh snapshot, so the
// source holds nothing for a sink between them.
func (s *Source) serveCopy(ctx context.Context, r chunk.Request, send func([]byte) error, credits <-chan struct{}) error {
	ctx, cancel := context.WithCancel(ctx)
	var keepAlive sync.WaitGroup
	defer keepAlive.Wait()
	defer cancel()
	keepAlive.Go(func() {
		for transport.Sleep(ctx, time.Second) && send(chunk.KeepaliveMessage()) == nil {
		}
	})

	size := chunkBytes
	if speed := s.config.CopySpeed; speed > 0 {
		size = int(min(chunkBytes, max(speed/4, 4096)))
	}
	var cutter chunk.Builder
	budget := int(min(r.Budget, maxBudget))
	began := time.Now()
	for last := false; !last; {
		cutter.Reset(r.After, r.Digests, size)
		store, err := s.config.Log.Scan(r.After, func(row binlog.Row) bool {
			return r.Live && !row.Exists() || cutter.Add(row)
		})
		if err != nil {
			return fmt.Errorf("the source cannot read its store: %w", err)
		} else if !store.Complete() {
			return errors.New("the source's own COPY is not finished")
		}
		origin := chunk.SnapshotInfo{Dataset: store.Dataset, Edition: store.Edition, Node: store.Node, Position: store.Position, Mirrored: store.Mirrored, Level: store.Level}
		if len(r.After) == 0 {
			origin.History = store.History
		}
		var used int
		r.After, r.Digests, used = cutter.Finish()
		budget -= used
		last = len(r.Digests) == 0 || budget <= 0 || time.Since(began) > maxResponseTime
		origin.Last, origin.Permille = last, uint64(1000*s.config.Log.Progress(r.After))
		if origin.StreamSeq, err = s.awaitChunkAck(ctx, store.Position); err != nil {
			return err
		}
		for i, msg := range cutter.Messages(origin) {
			if i >= chunk.Window {
				select {
				case <-credits:
				case <-time.After(creditTimeout):
					return errors.New("the sink does not take the parts of a large row")
				case <-ctx.Done():
				}
			}
			if err := s.throttle(ctx, len(msg)); err != nil {
				return err
			}
			if err := send(msg); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Source) awaitChunkAck(ctx context.Context, p binlog.Position) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, chunkAckTimeout)
	defer cancel()
	seq, err := s.awaitAck(ctx, p)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the source's stream is far behind its store: see the source's status")
	}
	return seq, err
}

func (s *Source) throttle(ctx context.Context, bytes int) error {
	for ; s.limiter != nil && bytes > 0; bytes -= s.limiter.Burst() {
		if err := s.limiter.WaitN(ctx, min(bytes, s.limiter.Burst())); err != nil {
			return err
		}
	}
	return ctx.Err()
}
