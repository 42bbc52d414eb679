package redissink

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests make Redis lose data or stop working, and check that the target notices.

// copyExpiringKeys fills Redis with 10 MB of keys that volatile-lru may evict.
func (env *testEnv) copyExpiringKeys() {
	rows := numberedKeys(1000, strings.Repeat("v", 10_000))
	for i := range rows {
		rows[i].Deadline = time.Now().Add(time.Hour).UnixMilli()
	}
	env.restartTarget("")
	env.apply(eventtest.CopyBatch(rows...))
}

// evict lowers maxmemory, and waits until Redis has dropped keys.
func (env *testEnv) evict() {
	before := env.client.DBSize(env.Context()).Val()
	env.do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	env.do("CONFIG", "SET", "maxmemory", "6mb")
	testkit.Eventually(env, func() string {
		return testkit.Unless(env.client.DBSize(env.Context()).Val() < before, "Redis has evicted nothing")
	})
}

func (env *testEnv) stopEvicting() {
	env.do("CONFIG", "SET", "maxmemory", "0")
	env.do("CONFIG", "SET", "maxmemory-policy", "noeviction")
}

func TestEvictionThatIsSwitchedOnLater(t *testing.T) {
	env := newTestEnv(t)
	env.copyExpiringKeys()
	env.evict()
	env.wantError(env.target.Probe(t.Context()), "maxmemory-policy is volatile-lru")
	env.stopEvicting()
	if checkpoint := env.reloadCheckpoint(); checkpoint.Complete() {
		t.Errorf("the sink resumes from %+v", checkpoint)
	}
}

func TestEvictionBetweenTwoChecks(t *testing.T) {
	for name, afterEviction := range map[string]func(*testEnv){
		"is counted": func(env *testEnv) { env.wantError(env.target.Probe(env.Context()), "maxmemory-policy") },
		"is hidden by a reset": func(env *testEnv) {
			env.do("CONFIG", "RESETSTAT")
			env.wantError(env.target.Probe(env.Context()), "statistics")
		},
		"comes while the sink is down": func(env *testEnv) {
			env.do("CONFIG", "RESETSTAT")
			env.newTarget("")
		},
	} {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			env.copyExpiringKeys()
			if err := env.target.Probe(t.Context()); err != nil {
				t.Fatal(err)
			}
			env.evict()
			env.stopEvicting()
			afterEviction(env)
			if checkpoint := env.reloadCheckpoint(); checkpoint.Complete() {
				t.Fatalf("the sink resumes from %+v", checkpoint)
			}
			env.apply(eventtest.CopyBatch(kv("k", "v")))
			if err := env.target.Probe(t.Context()); err != nil || !env.reloadCheckpoint().Complete() {
				t.Errorf("a new COPY did not repair it: %v", err)
			}
		})
	}
}

func TestCopyDoesNotEndIfKeysWereEvicted(t *testing.T) {
	env := newTestEnv(t)
	env.copyExpiringKeys()
	env.evict()
	env.stopEvicting()
	end := eventtest.CopyBatch()
	end.Reset = false
	env.wantError(env.target.Apply(t.Context(), end), "evicted")
}

func TestKeysThatExpireCostNoCopy(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	shortLived := kv("expiring", "v")
	shortLived.Deadline = time.Now().UnixMilli() + 100
	env.apply(eventtest.CopyBatch(field("h", "f", "v"), shortLived, kv("k", "v"), item(1, "a"), member("z", "m", "1")))
	testkit.Eventually(t, func() string {
		return testkit.Unless(env.client.Exists(t.Context(), "expiring").Val() == 0, "the key has not expired")
	})
	env.do("CONFIG", "RESETSTAT")
	if !env.reloadCheckpoint().Complete() || !env.restartTarget("").Complete() {
		t.Error("an intact copy is made again")
	}
}

// An allkeys policy may evict any key, the sink's own too.
func TestEveryLostKeyIsNoticed(t *testing.T) {
	env := newTestEnv(t)
	keys := []string{"h", "k", "q", "z", "ssdbjet:main:items:q", "ssdbjet:main:keys", "ssdbjet:main:state"}
	for _, key := range keys {
		env.do("FLUSHALL")
		env.restartTarget("")
		env.apply(eventtest.CopyBatch(field("h", "f", "v"), kv("k", "v"), item(1, "a"), member("z", "m", "1")))
		env.do("DEL", key)
		// Whether or not this write succeeds, it must not hide the loss.
		_ = env.target.Apply(t.Context(), eventtest.CommitBatch(env.last, kv("new", "v")))
		if checkpoint := env.restartTarget(""); checkpoint.Complete() {
			t.Errorf("without %s the sink resumes from %+v", key, checkpoint)
		}
	}
}

func TestCopyAfterALostCheckpointLeavesNothingStale(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	env.apply(eventtest.CopyBatch(field("h", "stale", "v"), kv("stale", "v")))
	env.do("DEL", "ssdbjet:main:state")
	env.restartTarget("")
	env.apply(eventtest.CopyBatch(field("h", "fresh", "v")))
	env.wantContents("h.fresh=v")
}

func TestEmptiedOrSwappedDatabase(t *testing.T) {
	env := newTestEnv(t)
	for _, command := range [][]any{{"FLUSHALL"}, {"FLUSHDB", "ASYNC"}, {"SWAPDB", 0, 1}} {
		env.restartTarget("")
		env.apply(eventtest.CopyBatch(kv("k", "v")))
		env.do(command...)
		env.wantError(env.target.Probe(t.Context()), "has moved")
		if checkpoint := env.reloadCheckpoint(); checkpoint.Complete() {
			t.Errorf("after %v the sink resumes from %+v", command, checkpoint)
		}
	}
}

func TestFlushedScriptsAreLoadedAgain(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	env.apply(eventtest.CopyBatch(kv("k", "1")))
	env.do("SCRIPT", "FLUSH")
	env.commit(kv("k", "2"))
	env.wantContents("k=2")
}

// restartFromSnapshot starts another Redis from what this one has saved. To a
// target that is sent there, it is a restart or a failover.
func (env *testEnv) restartFromSnapshot() {
	dir := env.client.ConfigGet(env.Context(), "dir").Val()["dir"]
	env.addr = testkit.StartRedis(env, "--dir", dir)
	env.client = redis.NewClient(&redis.Options{Addr: env.addr})
	env.Cleanup(func() { env.client.Close() })
	testkit.Eventually(env, func() string {
		return testkit.Unless(env.client.DBSize(env.Context()).Err() == nil, "Redis is loading")
	})
	env.target.client.Close()
	env.target.client = redis.NewClient(&redis.Options{Addr: env.addr, Protocol: 2})
}

func TestOlderSnapshotIsCaughtUpWithoutCopy(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	env.apply(eventtest.CopyBatch(item(1, "a")))
	saved := env.last
	env.do("SAVE")
	env.commit(item(2, "b"))
	env.restartFromSnapshot()
	if env.target.Probe(t.Context()) == nil {
		t.Error("older data went unnoticed")
	}
	checkpoint := env.reloadCheckpoint()
	if checkpoint.Position != saved.Checkpoint.Position || !checkpoint.Complete() {
		t.Fatalf("the sink resumes from %+v", checkpoint)
	}
	env.last = saved
	env.commit(item(2, "b"))
	env.wantContents("q.=a q.=b")
}

func TestRestartDoesNotHideAnEviction(t *testing.T) {
	env := newTestEnv(t)
	env.copyExpiringKeys()
	env.evict()
	env.stopEvicting()
	env.do("SAVE")
	env.restartFromSnapshot()
	if env.target.Probe(t.Context()) == nil || env.reloadCheckpoint().Complete() {
		t.Error("the sink continues despite evicted keys")
	}
}

func TestRedisThatBecomesAReadOnlyReplica(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	env.apply(eventtest.CopyBatch(kv("k", "1")))
	// The network to the master is cut, so the replica keeps its data.
	master := testkit.StartNetworkProxy(t, env.addr, 0)
	master.Cut()
	host, port, _ := net.SplitHostPort(master.Addr)
	env.do("REPLICAOF", host, port)
	env.wantError(env.target.Probe(t.Context()), "name its master")
	commit := eventtest.CommitBatch(env.last, kv("k", "2"))
	env.wantError(env.target.Apply(t.Context(), commit), "name its master")
	env.do("REPLICAOF", "NO", "ONE")
	if !env.reloadCheckpoint().Complete() {
		t.Error("an intact copy is made again")
	}
}

func TestRedisThatDoesNotAnswerFailsTheProbe(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	env.apply(eventtest.CopyBatch())
	env.do("CLIENT", "PAUSE", 30_000)
	env.wantError(env.target.Probe(t.Context()), "did not answer")
}
