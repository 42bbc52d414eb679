package redissink

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/retryable"
)

// lookPatience is how long Redis may take to say how it is. A copy that cannot be
// looked at must not count as in SYNC for long.
const lookPatience = 4 * time.Second

// history is what Redis tells of its past. While it shows no eviction, restart or
// reset, Redis has dropped no key by itself.
type history struct {
	runID   string
	evicted uint64
	// commands only grows, unless CONFIG RESETSTAT has set all counts back.
	commands uint64
}

// doubtSince says why keys may have gone since an earlier look, or returns "".
func (h history) doubtSince(before history) string {
	switch {
	case h.runID != before.runID:
		return "has restarted, or is another server now"
	case h.commands < before.commands || h.evicted < before.evicted:
		return "has had its statistics reset, which may hide an eviction"
	case h.evicted > before.evicted:
		return fmt.Sprintf("has evicted %d keys (its maxmemory-policy must stay noeviction)", h.evicted-before.evicted)
	}
	return ""
}

// look checks that the server can keep a copy, and returns its history.
func (t *Target) look(ctx context.Context) (history, error) {
	ctx, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	info := t.client.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return history{}, t.explain(err)
	}
	policy := info.Item("Memory", "maxmemory_policy")
	limit := info.Item("Memory", "maxmemory")
	switch {
	case info.Item("Cluster", "cluster_enabled") == "1":
		return history{}, fmt.Errorf("%s is in cluster mode, where one script cannot write a batch: use a Redis without it", t)
	case info.Item("Server", "redis_mode") == "sentinel":
		return history{}, fmt.Errorf("%s is a Sentinel, which holds no data: name the master that it watches", t)
	case limit != "" && limit != "0" && policy != "noeviction":
		return history{}, fmt.Errorf("%s may drop keys without a word (maxmemory-policy is %s): set it to noeviction", t, policy)
	case info.Item("Replication", "slave_read_only") == "1":
		// A failover may yet make it the master.
		return history{}, retryable.Mark(fmt.Errorf("%s is a read-only replica: name its master", t))
	}
	// A count that a server does not give stays 0.
	seen := history{runID: info.Item("Server", "run_id")}
	seen.evicted, _ = strconv.ParseUint(info.Item("Stats", "evicted_keys"), 10, 64)
	seen.commands, _ = strconv.ParseUint(info.Item("Stats", "total_commands_processed"), 10, 64)
	return seen, nil
}

// confirm fails unless Redis can keep a copy, and has dropped no key since the
// keys were last checked.
func (t *Target) confirm(ctx context.Context) error {
	seen, err := t.look(ctx)
	if err != nil {
		return err
	}
	if doubt := seen.doubtSince(t.seen); doubt != "" {
		t.audited = false
		return fmt.Errorf("%s %s, so its keys are checked, and copied again if one is missing", t, doubt)
	}
	t.seen = seen
	return nil
}
