// Package redissink is a sink.Target that keeps a Redis equal to a feed. Plain keys
// become strings, with their deadlines. Hashes, sorted sets and queues become hashes,
// sorted sets and lists. It needs Redis 6.2 or later, without cluster mode or eviction.
// docs/reference/events.md lists the ACL permissions that it needs.
//
// Give the result of [New] to sink.New, and call [Target.Close] after the sink has
// stopped. Other clients should only read the target's keys.
//
// One Lua script stores a batch together with its checkpoint, so each change is applied
// exactly once. The Target writes only to keys that it created. If Redis cannot hold a
// row, the Target refuses the entire batch with an error that names the key.
//
// To read the code, start with metadata.lua, which describes the keys in which the
// Target tracks its own state. Then follow Target.Apply through plan.go to apply.lua.
package redissink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/retryable"
)

// Config configures a Target.
type Config struct {
	// URL is redis[s]://[USER:PASSWORD@]HOST:PORT[/DB][?OPTIONS]. The options are
	// go-redis's, and:
	//
	//	prefix=TEXT        goes before every key
	//	typed=true         puts the row type before each name, as in hash:NAME
	//	round_scores=true  stores the nearest score that Redis can hold
	URL string
	// Feed is the feed's name. The Target keeps its own metadata in keys that begin with
	// the prefix and then "ssdbjet:FEED:".
	Feed string
	// Logger, if not nil, gets a warning when a lost key makes a new COPY necessary.
	Logger *slog.Logger
}

// Target writes a feed to Redis. It implements sink.Target and sink.Prober.
type Target struct {
	client *redis.Client
	layout layout
	name   string
	log    *slog.Logger

	// storedCheckpoint is the encoded checkpoint that this Target last read from or wrote
	// to Redis. Every script first checks that Redis still has it. That fences a second
	// sink, and detects a Redis that was emptied or has gone back to older data.
	storedCheckpoint string
	// lastStats are the server's statistics at the latest check.
	lastStats serverStats
	// audited says that every key was present at some time, and that the statistics have
	// shown no sign of lost keys since.
	audited bool
}

// New returns a Target. It does not connect until the sink first calls it.
func New(c Config) (*Target, error) {
	options, layout, err := parseURL(c.URL, c.Feed)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("redis://%s/%d", options.Addr, options.DB)
	if layout.prefix != "" {
		name += "?prefix=" + url.QueryEscape(layout.prefix)
	}
	log := cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return &Target{client: redis.NewClient(options), layout: layout, name: name, log: log}, nil
}

// Close closes the connection.
func (t *Target) Close() error { return t.client.Close() }

// String returns the server's address, the database and the prefix, without credentials.
func (t *Target) String() string { return t.name }

// Checkpoint returns the checkpoint that is stored in Redis. It first checks that the
// server is suitable, and finishes removing stale keys if a crash interrupted that.
//
// On its first call, and whenever Redis may have lost keys since, it also checks that
// every key is still there. If one is missing, it returns a checkpoint that leads to a
// new COPY. So it does if the URL's typed or round_scores option has changed.
func (t *Target) Checkpoint(ctx context.Context) (binlog.Checkpoint, error) {
	stats, err := t.checkServer(ctx)
	if err != nil {
		return binlog.Checkpoint{}, err
	}
	if stats.possibleLossSince(t.lastStats) != "" {
		t.audited = false
	}
	t.lastStats = stats

	state, err := t.readState(ctx)
	if err != nil {
		return binlog.Checkpoint{}, err
	}
	if state.checkpoint != t.storedCheckpoint {
		t.audited = false
	}
	t.storedCheckpoint = state.checkpoint
	if !state.exists {
		t.audited = true // Nothing has been stored, so nothing can be missing.
		return binlog.Checkpoint{}, nil
	}

	checkpoint, ok := state.decodeCheckpoint()
	if !ok {
		return checkpoint, fmt.Errorf("key %q in %s is not this release's checkpoint: "+
			"use the release that wrote it, or another ?prefix=", t.layout.stateKey(), t)
	}
	restartCopy := binlog.Checkpoint{Dataset: checkpoint.Dataset, Gaps: checkpoint.Gaps}
	if state.needsCopy || state.layout != t.layout.String() {
		return restartCopy, nil
	}

	err = t.auditAndSweep(ctx, state)
	if refusal, ok := errors.AsType[refusalError](err); ok {
		if !refusal.keyLost() {
			return checkpoint, retryable.Mark(err)
		}
		t.log.Warn(refusal.Error())
		return restartCopy, nil
	}
	return checkpoint, err
}

// auditAndSweep checks that no key is missing, unless that is known, and then finishes
// an interrupted sweep, if there is one.
func (t *Target) auditAndSweep(ctx context.Context, state storedState) error {
	if !t.audited {
		if err := t.runOverAllKeys(ctx, auditScript); err != nil {
			return err
		}
		t.audited = true
	}
	if state.needsSweep {
		return t.runOverAllKeys(ctx, sweepScript)
	}
	return nil
}

// Probe fails if Redis no longer has the checkpoint that was stored last, as after
// FLUSHALL. It also fails if Redis may have lost keys, as after an eviction or a restart.
// The sink then calls Checkpoint, which finds out whether a new COPY is needed.
func (t *Target) Probe(ctx context.Context) error {
	if err := t.confirmNoLoss(ctx); err != nil {
		return err
	}
	state, err := t.readState(ctx)
	if err != nil {
		return err
	}
	if state.checkpoint != t.storedCheckpoint || state.needsSweep {
		return refusalError{target: t, reason: refusedCheckpointMoved}
	}
	return nil
}

// Apply stores a batch and its checkpoint atomically.
//
// A new COPY does not empty Redis. Clients can read the old keys until the COPY replaces
// them, and the keys that it did not bring are removed at its end.
func (t *Target) Apply(ctx context.Context, b binlog.Batch) error {
	updates, err := t.layout.plan(b, time.Now().UnixMilli())
	if err != nil {
		return err
	}
	checkpoint, _ := b.Checkpoint.MarshalBinary() // This never fails.
	if _, err := t.runScript(ctx, applyScript, t.applyArguments(&b, checkpoint, updates)...); err != nil {
		return err
	}
	t.storedCheckpoint = string(checkpoint)
	if !b.Synced {
		return nil
	}

	if err := t.runOverAllKeys(ctx, sweepScript); err != nil {
		return err
	}
	// The sink reports SYNC as soon as Apply returns. So the check for keys that were
	// evicted during the COPY cannot wait for the next Probe.
	return t.confirmNoLoss(ctx)
}
