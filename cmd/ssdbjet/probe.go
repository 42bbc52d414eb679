package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/event"
	"github.com/ssdbjet/ssdbjet/internal/feed"
	"github.com/ssdbjet/ssdbjet/sink"
)

// probed is a target that is looked at between batches. Without that, one that is
// emptied while the feed is idle would go on showing SYNC.
type probed struct {
	remoteTarget
	mu      sync.Mutex
	settled bool // the target's last call succeeded
}

func (p *probed) Checkpoint(ctx context.Context) (binlog.Checkpoint, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at, err := p.remoteTarget.Checkpoint(ctx)
	p.settled = err == nil
	return at, err
}

func (p *probed) Apply(ctx context.Context, b binlog.Batch) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.remoteTarget.Apply(ctx, b)
	p.settled = err == nil
	return err
}

func (p *probed) watch(ctx context.Context, s *sink.Sink, log *slog.Logger) {
	for feed.Pause(ctx, time.Second) {
		var lost event.LostError
		p.mu.Lock()
		if p.settled && errors.As(p.Probe(ctx), &lost) {
			p.settled = false
			log.Warn("copying again", "reason", lost.Error())
			s.Resync(false)
		}
		p.mu.Unlock()
	}
}
