// Package redissink is a sink.Target that keeps a Redis equal to a feed: plain
// keys as strings with their deadlines, and hashes, sorted sets and queues as
// hashes, sorted sets and lists. It needs Redis 6.2 or later, without cluster mode.
//
// One script stores a batch and its checkpoint, so each change arrives exactly
// once. The Target writes only to keys that it created, and refuses by name what
// Redis cannot hold.
package redissink

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// stateVersion is that of the keys in which a Target keeps its books.
const stateVersion = "1"

var (
	//go:embed books.lua
	booksSource string
	//go:embed apply.lua
	applySource string
	//go:embed sweep.lua
	sweepSource string

	applyScript = redis.NewScript(booksSource + applySource)
	sweepScript = redis.NewScript(booksSource + sweepSource)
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
}

// Target writes to Redis.
type Target struct {
	client *redis.Client
	layout layout
	name   string
	// stored is the checkpoint as Redis has it. A script runs only if that is so.
	stored string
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
	return &Target{client: redis.NewClient(options), layout: layout, name: name}, nil
}

// Close closes the connection.
func (t *Target) Close() error { return t.client.Close() }

// String returns the server's address, the database and the prefix, without credentials.
func (t *Target) String() string { return t.name }

// Checkpoint checks that the server can keep a copy, finishes the removal of
// stale keys if a crash cut it short, and returns the checkpoint in Redis.
func (t *Target) Checkpoint(ctx context.Context) (at binlog.Checkpoint, err error) {
	if err := t.checkServer(ctx); err != nil {
		return at, err
	}
	state, err := t.client.HGetAll(ctx, t.layout.books+"state").Result()
	if err != nil {
		return at, t.explain(err)
	}
	if t.stored = state["checkpoint"]; len(state) == 0 {
		return at, nil
	}
	if state["version"] != stateVersion || t.stored != "" && at.UnmarshalBinary([]byte(t.stored)) != nil {
		return at, fmt.Errorf("key %q in %s is not this release's checkpoint: use the release that wrote it, or another ?prefix=", t.layout.books+"state", t)
	}
	if state["void"] != "" || state["layout"] != t.layout.String() {
		return binlog.Checkpoint{Dataset: at.Dataset, Gaps: at.Gaps}, nil
	}
	if state["sweep"] != "" {
		err = t.sweep(ctx)
	}
	return at, err
}

func (t *Target) checkServer(ctx context.Context) error {
	info := t.client.InfoMap(ctx)
	policy := info.Item("Memory", "maxmemory_policy")
	switch limit := info.Item("Memory", "maxmemory"); {
	case info.Err() != nil:
		return t.explain(info.Err())
	case info.Item("Cluster", "cluster_enabled") == "1":
		return fmt.Errorf("%s is in cluster mode, where one script cannot write a batch: use a Redis without it", t)
	case limit != "" && limit != "0" && policy != "noeviction":
		return fmt.Errorf("%s may drop keys without a word (maxmemory-policy is %s): set it to noeviction", t, policy)
	}
	return nil
}

// Probe fails if Redis no longer has the checkpoint last stored, as after
// FLUSHALL or a restart from an older snapshot.
func (t *Target) Probe(ctx context.Context) error {
	stored, err := t.client.HGet(ctx, t.layout.books+"state", "checkpoint").Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return t.explain(err)
	} else if stored != t.stored {
		return t.refusal([]string{"moved"})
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
	for _, g := range groups {
		args = append(args, g.key, g.kind, g.deadline, len(g.deletes), len(g.puts)/2)
		for _, part := range [...][][]byte{g.deletes, g.puts} {
			for _, arg := range part {
				args = append(args, arg)
			}
		}
	}
	reply, err := applyScript.Run(ctx, t.client, nil, args...).StringSlice()
	if err != nil {
		return t.explain(err)
	} else if reply[0] != "ok" {
		return t.refusal(reply)
	}
	if t.stored = string(stored); b.Synced {
		return t.sweep(ctx)
	}
	return nil
}

// sweep removes, in bounded steps, the keys that the last COPY did not bring.
func (t *Target) sweep(ctx context.Context) error {
	for cursor := "0"; ; {
		reply, err := sweepScript.Run(ctx, t.client, nil, t.layout.books, t.stored, cursor).StringSlice()
		if err != nil {
			return t.explain(err)
		} else if reply[0] != "ok" {
			return t.refusal(reply)
		}
		if cursor = reply[1]; cursor == "0" {
			return nil
		}
	}
}

// refusal words a script's reason not to write.
func (t *Target) refusal(reply []string) error {
	switch reply[0] {
	case "foreign":
		return fmt.Errorf("key %.200q in %s is not this sink's, and is left as it is: delete or rename it, or add ?prefix= to the URL", reply[1], t)
	case "clash":
		return clash(reply[1], reply[2], reply[3])
	case "altered":
		return fmt.Errorf("another client has changed key %.200q in %s, so a new COPY follows: let clients only read this sink's keys", reply[1], t)
	}
	return errors.New("the checkpoint in " + t.name + " has moved: Redis was emptied or restarted, or a second sink writes there")
}

func (t *Target) explain(err error) error {
	advice := "check the URL, and that Redis runs"
	switch code, _, _ := strings.Cut(err.Error(), " "); code {
	case "OOM":
		advice = "raise its maxmemory"
	case "NOAUTH", "WRONGPASS", "NOPERM":
		advice = "check the user and password in the URL, and the user's rights"
	case "READONLY":
		advice = "name its master, not a replica"
	case "WRONGTYPE":
		advice = fmt.Sprintf("keep other clients off the keys that begin with %q, or add ?prefix= to the URL", t.layout.books)
	}
	return fmt.Errorf("%s: %w: %s", t, err, advice)
}
