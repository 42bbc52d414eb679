// Package redissink is a sink.Target that keeps a Redis equal to a feed: plain
// keys as strings with their deadlines, and hashes, sorted sets and queues as
// hashes, sorted sets and lists. It needs Redis 6.2 or later, without cluster mode.
//
// One script stores a batch and its checkpoint, so each change arrives exactly
// once. The Target writes only to keys that it created, and refuses by name what
// Redis cannot hold.
package redissink

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/retryable"
)

// stateVersion is that of the keys in which a Target keeps its books.
const stateVersion = "1"

var (
	//go:embed metadata.lua
	booksSource string
	//go:embed apply.lua
	applySource string
	//go:embed sweep.lua
	sweepSource string
	//go:embed audit.lua
	auditSource string

	applyScript = redis.NewScript(booksSource + applySource)
	sweepScript = redis.NewScript(booksSource + sweepSource)
	auditScript = redis.NewScript(booksSource + auditSource)
)

// Config configures a Target.
type Config struct {
	// URL is redis[s]://[USER:PASSWORD@]HOST:PORT[/DB][?OPTIONS]. The options are
	// go-redis's, and:
	//
	//	prefix=TEXT        goes before every key
	//	typed=true         puts kv:, hash:, zset: or queue: before each name
	//	round_scores=true  stores the nearest score that Redis can hold
	URL string
	// Feed is the feed's name, which the keys of the Target's books carry.
	Feed string
	// Logger, if not nil, is told why a copy is made again.
	Logger *slog.Logger
}

// Target writes to Redis.
type Target struct {
	client *redis.Client
	layout layout
	name   string
	log    *slog.Logger
	// stored is the checkpoint as Redis has it. A script runs only if that is so.
	stored string
	// seen is Redis's history at the latest look. audited says that no key was
	// missing at some time, and that the history gives no cause for doubt since.
	seen    history
	audited bool
}

// New returns a Target. It connects when the sink first calls it.
func New(c Config) (*Target, error) {
	options, layout, err := parseURL(c)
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

// Checkpoint checks that the server can keep a copy, finishes the removal of
// stale keys if a crash cut it short, and returns the checkpoint in Redis.
//
// At its first call, and whenever Redis may have dropped keys since, it checks
// that every key is still there. If one is not, the checkpoint leads to a new COPY.
func (t *Target) Checkpoint(ctx context.Context) (at binlog.Checkpoint, err error) {
	seen, err := t.look(ctx)
	if err != nil {
		return at, err
	}
	if seen.doubtSince(t.seen) != "" {
		t.audited = false
	}
	t.seen = seen
	state, err := t.readState(ctx)
	if err != nil {
		return at, err
	}
	if state["checkpoint"] != t.stored {
		t.audited = false
	}
	t.stored = state["checkpoint"]
	if len(state) == 0 {
		t.audited = true
		return at, nil
	}
	if state["version"] != stateVersion || t.stored != "" && at.UnmarshalBinary([]byte(t.stored)) != nil {
		return at, fmt.Errorf("key %q in %s is not this release's checkpoint: use the release that wrote it, or another ?prefix=", t.layout.books+"state", t)
	}
	anew := binlog.Checkpoint{Dataset: at.Dataset, Gaps: at.Gaps}
	if state["void"] != "" || state["layout"] != t.layout.String() {
		return anew, nil
	}
	if !t.audited {
		err = t.scan(ctx, auditScript)
		t.audited = err == nil
	}
	if err == nil && state["sweep"] != "" {
		err = t.scan(ctx, sweepScript)
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		if !refused.lostKeys() {
			return at, retryable.Mark(err)
		}
		t.log.Warn(refused.Error())
		return anew, nil
	}
	return at, err
}

func (t *Target) readState(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	state, err := t.client.HGetAll(ctx, t.layout.books+"state").Result()
	if err != nil {
		return nil, t.explain(err)
	}
	return state, nil
}

// Probe fails if Redis no longer has the checkpoint last stored, as after
// FLUSHALL, or may have lost keys, as after an eviction or a restart.
func (t *Target) Probe(ctx context.Context) error {
	if err := t.confirm(ctx); err != nil {
		return err
	}
	state, err := t.readState(ctx)
	if err != nil {
		return err
	}
	if state["checkpoint"] != t.stored || state["sweep"] != "" {
		return refusal{t, []string{"moved"}}
	}
	return nil
}

// Apply stores a batch and its checkpoint in one script. Keys from before a COPY
// are served until it replaces them, and those that it did not are removed at
// its end.
func (t *Target) Apply(ctx context.Context, b binlog.Batch) error {
	groups, err := t.layout.plan(b, time.Now().UnixMilli())
	if err != nil {
		return err
	}
	stored, _ := b.Checkpoint.MarshalBinary()
	args := []any{t.layout.books, t.stored, stored, stateVersion, t.layout.String(), b.Reset, b.Synced, rand.Text()}
	if _, err := t.run(ctx, applyScript, appendGroups(args, groups)...); err != nil {
		return err
	}
	t.stored = string(stored)
	if !b.Synced {
		return nil
	}
	if err := t.scan(ctx, sweepScript); err != nil {
		return err
	}
	// SYNC follows at once, so it cannot wait for the next Probe.
	return t.confirm(ctx)
}

// scan runs a script over all keys in the books, in bounded steps.
func (t *Target) scan(ctx context.Context, script *redis.Script) error {
	for cursor := "0"; ; {
		reply, err := t.run(ctx, script, t.layout.books, t.stored, cursor)
		if err != nil {
			return err
		}
		cursor = reply[1]
		if cursor == "0" {
			return nil
		}
	}
}

// run runs a script, and fails unless its reply begins with "ok".
func (t *Target) run(ctx context.Context, script *redis.Script, args ...any) ([]string, error) {
	reply, err := script.Run(ctx, t.client, nil, args...).StringSlice()
	if err != nil {
		return nil, t.explain(err)
	}
	if reply[0] != "ok" {
		return nil, refusal{t, reply}
	}
	return reply, nil
}
