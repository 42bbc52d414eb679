package redissink

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/internal/base/retryable"
)

// This file uses Redis's INFO command to check that the server is suitable as a target,
// and that it has not lost any key by itself.

// checkTimeout limits a request that checks the server or the stored state. It is short,
// because a sink must not keep reporting SYNC for a Redis that it cannot check.
const checkTimeout = 4 * time.Second

// serverStats are the statistics that reveal an eviction or a restart. As long as they
// show neither of these, and have not been reset, Redis has not dropped a key by itself.
type serverStats struct {
	// runID changes when the server restarts.
	runID       string
	evictedKeys uint64
	// commands counts all commands. It only falls if CONFIG RESETSTAT has reset the
	// statistics, evictedKeys among them.
	commands uint64
}

// possibleLossSince returns why Redis may have lost keys since the earlier statistics, or
// "" if it cannot have. The text completes a sentence whose subject is the server.
func (s serverStats) possibleLossSince(earlier serverStats) string {
	switch {
	case s.runID != earlier.runID:
		return "has restarted, or is another server now"
	case s.commands < earlier.commands || s.evictedKeys < earlier.evictedKeys:
		return "has had its statistics reset, which may hide an eviction"
	case s.evictedKeys > earlier.evictedKeys:
		return fmt.Sprintf("has evicted %d keys (its maxmemory-policy must stay noeviction)",
			s.evictedKeys-earlier.evictedKeys)
	}
	return ""
}

// checkServer checks that the server is suitable as a target, and returns its statistics.
func (t *Target) checkServer(ctx context.Context) (serverStats, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	info := t.client.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return serverStats{}, t.explain(err)
	}
	if err := t.checkServerSettings(info); err != nil {
		return serverStats{}, err
	}

	// A counter that the server does not report stays 0.
	stats := serverStats{runID: info.Item("Server", "run_id")}
	stats.evictedKeys, _ = strconv.ParseUint(info.Item("Stats", "evicted_keys"), 10, 64)
	stats.commands, _ = strconv.ParseUint(info.Item("Stats", "total_commands_processed"), 10, 64)
	return stats, nil
}

func (t *Target) checkServerSettings(info *redis.InfoCmd) error {
	policy := info.Item("Memory", "maxmemory_policy")
	maxMemory := info.Item("Memory", "maxmemory")
	mayEvict := maxMemory != "" && maxMemory != "0" && policy != "noeviction"

	switch {
	case info.Item("Cluster", "cluster_enabled") == "1":
		return fmt.Errorf("%s is in cluster mode, where one script cannot write a batch: use a Redis without it", t)
	case info.Item("Server", "redis_mode") == "sentinel":
		return fmt.Errorf("%s is a Sentinel, which holds no data: name the master that it watches", t)
	case mayEvict:
		return fmt.Errorf("%s may silently evict keys (maxmemory-policy is %s): set it to noeviction", t, policy)
	case info.Item("Replication", "slave_read_only") == "1":
		// This is retryable, because a failover may yet make the server the master.
		return retryable.Mark(fmt.Errorf("%s is a read-only replica: name its master", t))
	}
	return nil
}

// confirmNoLoss fails unless the server is still suitable, and cannot have lost a key
// since the last check. If it may have, the next Checkpoint audits all keys.
func (t *Target) confirmNoLoss(ctx context.Context) error {
	stats, err := t.checkServer(ctx)
	if err != nil {
		return err
	}
	if reason := stats.possibleLossSince(t.lastStats); reason != "" {
		t.audited = false
		return fmt.Errorf("%s %s, so its keys are checked, and copied again if one is missing", t, reason)
	}
	t.lastStats = stats
	return nil
}
