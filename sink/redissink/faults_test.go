package redissink

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// numberedKeys returns plain keys in key order.
func numberedKeys(count int, value string) []binlog.Row {
	rows := make([]binlog.Row, count)
	for i := range rows {
		rows[i] = kv(fmt.Sprintf("k%07d", i), value)
	}
	return rows
}

func (r *rig) wantError(err error, text string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		r.Errorf("got %v, want an error with %q", err, text)
	}
}

// reload returns the checkpoint that the running target finds after a failure.
func (r *rig) reload() binlog.Checkpoint {
	r.Helper()
	at, err := r.target.Checkpoint(r.Context())
	if err != nil {
		r.Fatal(err)
	}
	return at
}

// copyExpiringKeys fills Redis with 10 MB of keys that volatile-lru may evict.
func (r *rig) copyExpiringKeys() {
	rows := numberedKeys(1000, strings.Repeat("v", 10_000))
	for i := range rows {
		rows[i].Deadline = time.Now().Add(time.Hour).UnixMilli()
	}
	r.resume("")
	r.apply(eventtest.CopyBatch(rows...))
}

// evict lowers maxmemory, and waits until Redis has dropped keys.
func (r *rig) evict() {
	before := r.client.DBSize(r.Context()).Val()
	r.do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	r.do("CONFIG", "SET", "maxmemory", "6mb")
	testkit.Eventually(r, func() string {
		return testkit.Unless(r.client.DBSize(r.Context()).Val() < before, "Redis has evicted nothing")
	})
}

func (r *rig) stopEvicting() {
	r.do("CONFIG", "SET", "maxmemory", "0")
	r.do("CONFIG", "SET", "maxmemory-policy", "noeviction")
}

func TestEvictionThatIsSwitchedOnLater(t *testing.T) {
	r := newRig(t)
	r.copyExpiringKeys()
	r.evict()
	r.wantError(r.target.Probe(t.Context()), "maxmemory-policy is volatile-lru")
	r.stopEvicting()
	if at := r.reload(); at.Complete() {
		t.Errorf("the sink goes on from %+v", at)
	}
}

func TestEvictionBetweenTwoLooks(t *testing.T) {
	for name, hide := range map[string]func(*rig){
		"is counted": func(r *rig) { r.wantError(r.target.Probe(r.Context()), "maxmemory-policy") },
		"is hidden by a reset": func(r *rig) {
			r.do("CONFIG", "RESETSTAT")
			r.wantError(r.target.Probe(r.Context()), "statistics")
		},
		"comes while the sink is down": func(r *rig) {
			r.do("CONFIG", "RESETSTAT")
			r.open("")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.copyExpiringKeys()
			if err := r.target.Probe(t.Context()); err != nil {
				t.Fatal(err)
			}
			r.evict()
			r.stopEvicting()
			hide(r)
			if at := r.reload(); at.Complete() {
				t.Fatalf("the sink goes on from %+v", at)
			}
			r.apply(eventtest.CopyBatch(kv("k", "v")))
			if err := r.target.Probe(t.Context()); err != nil || !r.reload().Complete() {
				t.Errorf("a new COPY did not mend it: %v", err)
			}
		})
	}
}

func TestCopyDoesNotEndOverEvictedKeys(t *testing.T) {
	r := newRig(t)
	r.copyExpiringKeys()
	r.evict()
	r.stopEvicting()
	end := eventtest.CopyBatch()
	end.Reset = false
	r.wantError(r.target.Apply(t.Context(), end), "evicted")
}

func TestKeysThatExpireCostNoCopy(t *testing.T) {
	r := newRig(t)
	r.resume("")
	brief := kv("brief", "v")
	brief.Deadline = time.Now().UnixMilli() + 100
	r.apply(eventtest.CopyBatch(field("h", "f", "v"), brief, kv("k", "v"), item(1, "a"), member("z", "m", "1")))
	testkit.Eventually(t, func() string {
		return testkit.Unless(r.client.Exists(t.Context(), "brief").Val() == 0, "the key lives")
	})
	r.do("CONFIG", "RESETSTAT")
	if !r.reload().Complete() || !r.resume("").Complete() {
		t.Error("a whole copy is made again")
	}
}

// An allkeys policy may evict any key, the sink's own too.
func TestEveryLostKeyIsNoticed(t *testing.T) {
	r := newRig(t)
	for _, key := range []string{"h", "k", "q", "z", "ssdbjet:main:items:q", "ssdbjet:main:keys", "ssdbjet:main:state"} {
		r.do("FLUSHALL")
		r.resume("")
		r.apply(eventtest.CopyBatch(field("h", "f", "v"), kv("k", "v"), item(1, "a"), member("z", "m", "1")))
		r.do("DEL", key)
		// This write must not cover the loss up, whether it is taken or not.
		_ = r.target.Apply(t.Context(), eventtest.CommitBatch(r.last, kv("new", "v")))
		if at := r.resume(""); at.Complete() {
			t.Errorf("without %s the sink goes on from %+v", key, at)
		}
	}
}

func TestCopyAfterALostCheckpointLeavesNothingStale(t *testing.T) {
	r := newRig(t)
	r.resume("")
	r.apply(eventtest.CopyBatch(field("h", "stale", "v"), kv("stale", "v")))
	r.do("DEL", "ssdbjet:main:state")
	r.resume("")
	r.apply(eventtest.CopyBatch(field("h", "fresh", "v")))
	r.holds("h.fresh=v")
}

func TestEmptiedOrSwappedDatabase(t *testing.T) {
	r := newRig(t)
	for _, command := range [][]any{{"FLUSHALL"}, {"FLUSHDB", "ASYNC"}, {"SWAPDB", 0, 1}} {
		r.resume("")
		r.apply(eventtest.CopyBatch(kv("k", "v")))
		r.do(command...)
		r.wantError(r.target.Probe(t.Context()), "has moved")
		if at := r.reload(); at.Complete() {
			t.Errorf("after %v the sink goes on from %+v", command, at)
		}
	}
}

func TestFlushedScriptsAreLoadedAgain(t *testing.T) {
	r := newRig(t)
	r.resume("")
	r.apply(eventtest.CopyBatch(kv("k", "1")))
	r.do("SCRIPT", "FLUSH")
	r.commit(kv("k", "2"))
	r.holds("k=2")
}

// restartFromSnapshot starts another Redis from what this one has saved. To a
// target that is sent there, it is a restart or a failover.
func (r *rig) restartFromSnapshot() {
	dir := r.client.ConfigGet(r.Context(), "dir").Val()["dir"]
	r.addr = testkit.StartRedis(r, "--dir", dir)
	r.client = redis.NewClient(&redis.Options{Addr: r.addr})
	r.Cleanup(func() { r.client.Close() })
	testkit.Eventually(r, func() string { return testkit.Unless(r.client.DBSize(r.Context()).Err() == nil, "Redis is loading") })
	r.target.client.Close()
	r.target.client = redis.NewClient(&redis.Options{Addr: r.addr, Protocol: 2})
}

func TestOlderSnapshotIsCaughtUpWithoutCopy(t *testing.T) {
	r := newRig(t)
	r.resume("")
	r.apply(eventtest.CopyBatch(item(1, "a")))
	saved := r.last
	r.do("SAVE")
	r.commit(item(2, "b"))
	r.restartFromSnapshot()
	if r.target.Probe(t.Context()) == nil {
		t.Error("older data went unnoticed")
	}
	if at := r.reload(); at.Position != saved.Checkpoint.Position || !at.Complete() {
		t.Fatalf("the sink goes on from %+v", at)
	}
	r.last = saved
	r.commit(item(2, "b"))
	r.holds("q.=a q.=b")
}

func TestRestartDoesNotHideAnEviction(t *testing.T) {
	r := newRig(t)
	r.copyExpiringKeys()
	r.evict()
	r.stopEvicting()
	r.do("SAVE")
	r.restartFromSnapshot()
	if r.target.Probe(t.Context()) == nil || r.reload().Complete() {
		t.Error("the sink goes on over evicted keys")
	}
}

func TestRedisThatBecomesAReadOnlyReplica(t *testing.T) {
	r := newRig(t)
	r.resume("")
	r.apply(eventtest.CopyBatch(kv("k", "1")))
	// The link keeps the master out of reach, so the data stays.
	master := testkit.StartNetworkLink(t, r.addr, 0)
	master.Cut()
	host, port, _ := net.SplitHostPort(master.Addr)
	r.do("REPLICAOF", host, port)
	r.wantError(r.target.Probe(t.Context()), "name its master")
	r.wantError(r.target.Apply(t.Context(), eventtest.CommitBatch(r.last, kv("k", "2"))), "name its master")
	r.do("REPLICAOF", "NO", "ONE")
	if !r.reload().Complete() {
		t.Error("a whole copy is made again")
	}
}

func TestRedisThatDoesNotAnswerFailsTheProbe(t *testing.T) {
	r := newRig(t)
	r.resume("")
	r.apply(eventtest.CopyBatch())
	r.do("CLIENT", "PAUSE", 30_000)
	r.wantError(r.target.Probe(t.Context()), "did not answer")
}

func TestMissingRightsAreNamed(t *testing.T) {
	r := newRig(t)
	r.do("ACL", "SETUSER", "sink", "on", ">pw", "~*", "+@all", "-@dangerous")
	r.addr = "sink:pw@" + r.addr
	_, err := r.open("").Checkpoint(t.Context())
	r.wantError(err, "+info")

	r.do("ACL", "SETUSER", "sink", "+info", "-zadd")
	r.resume("")
	r.wantError(r.target.Apply(t.Context(), eventtest.CopyBatch(member("z", "m", "1"))), "+zadd")
}

func TestDocumentedRightsAreEnough(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join("..", "..", "docs", "reference", "events.md"))
	if err != nil {
		t.Fatal(err)
	}
	documented := strings.Fields(regexp.MustCompile(`(?m)^ACL SETUSER [^\n]*`).FindString(string(manual)))
	if !strings.HasSuffix(strings.Join(documented, " "), requiredPermissions) {
		t.Fatalf("the manual's ACL SETUSER lacks the rights that the error names: %q", documented)
	}
	r := newRig(t)
	var command []any
	for _, word := range documented {
		command = append(command, word)
	}
	r.do(command...)
	r.addr = "ssdbjet:PASSWORD@" + r.addr
	r.resume("/1")
	r.apply(eventtest.CopyBatch(field("h", "f", "v"), kv("k", "v"), item(2, "b"), item(5, "e"), member("z", "m", "1")))
	r.commit(item(1, "a"), item(3, "c"), item(5, "E"), item(6, "f"))
	r.commit(item(1, ""), item(3, ""), field("h", "f", ""), member("z", "m", ""), kv("h", "v"), kv("z", "v"))
	if err := r.target.Probe(t.Context()); err != nil || !r.resume("/1").Complete() {
		t.Errorf("Probe gave %v, or the checkpoint is lost", err)
	}
}

// argumentLimit is a hook that fails a command with more arguments than Redis 6.2
// takes, so that the limit is tested with later versions too.
type argumentLimit struct{}

func (argumentLimit) DialHook(next redis.DialHook) redis.DialHook { return next }

func (argumentLimit) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (argumentLimit) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if len(cmd.Args()) > 1024*1024 {
			return fmt.Errorf("a command has %d arguments", len(cmd.Args()))
		}
		return next(ctx, cmd)
	}
}

func TestOneCommitOfVeryManyKeys(t *testing.T) {
	r := newRig(t)
	r.resume("")
	r.target.client.AddHook(argumentLimit{})
	r.apply(eventtest.CopyBatch(field("h", "gone", "v")))
	odd := "\x00\xff\r\n" + strings.Repeat("v", 2<<20)
	r.commit(append(numberedKeys(150_000, "v"), kv("odd", odd), field("h", "gone", ""), field("h", "", "v"))...)
	if keys := r.client.DBSize(t.Context()).Val(); keys != 150_004 {
		t.Errorf("Redis holds %d keys", keys)
	}
	if r.client.Get(t.Context(), "odd").Val() != odd || fmt.Sprint(r.client.HGetAll(t.Context(), "h").Val()) != "map[:v]" {
		t.Error("a value is wrong")
	}
}
