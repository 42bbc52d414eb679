package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/retryable"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/sink"
)

const (
	targetRetryInterval = 500 * time.Millisecond
	waitLogInterval     = 30 * time.Second
)

// waitingTarget is a target whose first Checkpoint waits for a server that is down.
// A sink retries after any later failure of its target, but it stops if that first
// call fails. Without this wait, the command could not start before its target.
type waitingTarget struct {
	sink.Prober
	log *slog.Logger
	// timeout bounds the wait, unless it is nil.
	timeout *time.Duration
	// reached says that the target has answered once.
	reached bool
}

func (t *waitingTarget) Checkpoint(ctx context.Context) (binlog.Checkpoint, error) {
	if t.reached {
		return t.Prober.Checkpoint(ctx)
	}
	began := time.Now()
	var logged time.Time
	for {
		at, err := t.Prober.Checkpoint(ctx)
		if !retryable.Is(err) || ctx.Err() != nil {
			t.reached = err == nil
			return at, err
		}
		if t.timeout != nil && time.Since(began) > *t.timeout {
			return at, fmt.Errorf("the target has not been ready for %v: %w", *t.timeout, err)
		}
		if time.Since(logged) >= waitLogInterval {
			logged = time.Now()
			t.log.Warn("waiting for the target", "reason", err)
		}
		if !transport.Sleep(ctx, targetRetryInterval) {
			return at, err
		}
	}
}
