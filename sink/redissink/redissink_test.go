package redissink

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

func TestConformance(t *testing.T) {
	server := newTestEnv(t)
	sinktest.Run(t, func(t *testing.T) sinktest.Store {
		env := &testEnv{T: t, addr: server.addr, client: server.client}
		env.do("FLUSHALL")
		env.do("SET", "theirs", "v")
		return sinktest.Store{
			Open: func() sink.Target { return env.newTarget("?prefix=p:") },
			Rows: env.rowsWithCheckedMetadata,
		}
	})
}

// rowsWithCheckedMetadata returns the rows under the prefix "p:". It also checks that the
// metadata matches them, and that the foreign key "theirs" is untouched.
func (env *testEnv) rowsWithCheckedMetadata() []sinktest.Row {
	ctx := env.Context()
	var dataKeys, lists, itemIDSets int64
	rows := eventtest.RedisRows(env, env.client, func(key string) (string, bool) {
		name, hasPrefix := strings.CutPrefix(key, "p:")
		if strings.HasPrefix(name, "ssdbjet:main:items:") {
			itemIDSets++
		} else if env.client.Type(ctx, key).Val() == "list" {
			lists++
		}
		isData := hasPrefix && !strings.HasPrefix(name, "ssdbjet:")
		if isData {
			dataKeys++
		}
		return name, isData
	})

	registered := env.client.HLen(ctx, "p:ssdbjet:main:keys").Val()
	if registered != dataKeys || itemIDSets != lists || env.client.Get(ctx, "theirs").Val() != "v" {
		env.Fatalf("the metadata lists %d of %d keys and %d of %d lists, or a foreign key is gone",
			registered, dataKeys, itemIDSets, lists)
	}
	return rows
}

func TestForeignKeysAreNeverTouched(t *testing.T) {
	env := newTestEnv(t)
	env.do("SET", "theirs", "1")
	env.restartTarget("")
	shortLived := kv("expiring", "ours")
	shortLived.Deadline = time.Now().UnixMilli() + 100
	env.apply(eventtest.CopyBatch(shortLived, kv("retyped", "ours")))
	testkit.Eventually(t, func() string {
		expired := time.Now().UnixMilli() > shortLived.Deadline+2
		replaced := expired && env.client.SetNX(t.Context(), "expiring", "2", 0).Val()
		return testkit.Unless(replaced, "the key has not expired")
	})
	env.do("DEL", "retyped")
	env.do("HSET", "retyped", "f", "3")
	for _, key := range []string{"theirs", "expiring", "retyped"} {
		env.wantRefusal(fmt.Sprintf("%q in %s is not this sink's", key, env.target), kv(key, "ours"))
	}
	env.wantRefusal("keeps its metadata", kv("ssdbjet:main:state", "v"))
	env.commit(kv("theirs", ""), kv("expiring", ""))
	env.apply(eventtest.CopyBatch())
	env.wantContents("expiring=2 retyped.f=3 theirs=1")
}

func TestOneNameWithTwoTypes(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	env.apply(eventtest.CopyBatch(field("n", "a", "1"), field("n", "b", "2")))
	env.wantRefusal(`"n" for a hash and for a string`, kv("n", "v"))
	env.wantRefusal(`"n" for a hash and for a string`, field("n", "a", ""), field("n", "c", ""), kv("n", "v"))
	env.wantRefusal(`"m" for a string and for a zset`, kv("m", "v"), member("m", "a", "1"))
	env.commit(kv("n", ""))
	env.wantContents("n.a=1 n.b=2")
	// A name that one type gives up is free, also within a batch.
	env.commit(field("n", "a", ""), field("n", "b", ""), kv("n", "v"))
	env.wantContents("n=v")
	env.commit(kv("n", ""), field("n", "c", "3"))
	env.wantContents("n.c=3")

	checkpoint := env.restartTarget("?typed=true")
	if checkpoint.Position != (binlog.Position{}) || checkpoint.Dataset != 1 {
		t.Fatalf("another layout resumes from %+v", checkpoint)
	}
	env.apply(eventtest.CopyBatch(field("n", "c", "3"), kv("n", "v"), member("n", "m", "1")))
	env.wantContents("hash:n.c=3 kv:n=v zset:n.m=1")
}

func TestScoresThatRedisWouldRound(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	env.apply(eventtest.CopyBatch(member("z", "a", "-9223372036854775808"), member("z", "b", "9007199254740994")))
	env.wantContents("z.a=-9223372036854775808 z.b=9007199254740994")
	for _, score := range []string{"9007199254740993", "-9007199254740993", "9223372036854775807"} {
		env.wantRefusal(`zset "z" "m" has the score `+score, member("z", "m", score))
	}
	env.restartTarget("?round_scores=true")
	env.apply(eventtest.CopyBatch(member("z", "m", "9007199254740993")))
	env.wantContents("z.m=9007199254740992")
}

func TestOldKeysAreServedThroughCopy(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	env.apply(eventtest.CopyBatch(kv("a", "old"), kv("b", "old"), kv("c", "old")))
	half := eventtest.CopyBatch(kv("a", "new"))
	half.Synced = false
	half.Checkpoint.Cursor = kv("a", "").Key
	env.apply(half)
	env.wantContents("a=new b=old c=old")

	// Without HSCAN the sweep fails, as if the sink had crashed between the COPY's last
	// batch and the sweep.
	rest := eventtest.CopyBatch(kv("b", "new"))
	rest.Reset = false
	env.do("ACL", "SETUSER", "default", "-hscan")
	if err := env.target.Apply(t.Context(), rest); err == nil {
		t.Fatal("the sweep ran")
	}
	env.do("ACL", "SETUSER", "default", "+hscan")
	if !env.restartTarget("").Complete() {
		t.Fatal("the last batch is lost")
	}
	env.wantContents("a=new b=new")
}

func TestBatchIsNeverAppliedTwice(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	env.apply(eventtest.CopyBatch(item(1, "a")))
	first := env.target
	before := env.last
	env.restartTarget("")
	env.commit(item(2, "b"))
	if err := env.target.Probe(t.Context()); err != nil {
		t.Fatal(err)
	}
	env.target = first
	env.last = before
	if first.Probe(t.Context()) == nil {
		t.Error("Probe missed that the checkpoint has moved")
	}
	env.wantRefusal("has moved", item(2, "b"))
}

func TestDamageLeadsToCopy(t *testing.T) {
	env := newTestEnv(t)
	for _, damage := range [][]any{{"LPOP", "q"}, {"DEL", "h"}, {"ACL", "SETUSER", "default", "-rpush"}} {
		env.restartTarget("")
		env.apply(eventtest.CopyBatch(field("h", "a", "1"), item(1, "a"), item(2, "b")))
		env.wantContents("h.a=1 q.=a q.=b")
		env.do(damage...)
		err := env.target.Apply(t.Context(), eventtest.CommitBatch(env.last, field("h", "b", "2"), item(3, "c")))
		if checkpoint := env.restartTarget(""); err == nil || checkpoint.Position != (binlog.Position{}) {
			t.Errorf("after %v, Apply gave %v and the checkpoint is %+v", damage, err, checkpoint)
		}
	}
}

func TestFullOrEvictingRedis(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	env.apply(eventtest.CopyBatch(kv("k", "v")))
	env.do("CONFIG", "SET", "maxmemory", "1")
	env.wantRefusal("raise its maxmemory", kv("k", ""))
	if checkpoint := env.restartTarget(""); !checkpoint.Complete() {
		t.Errorf("a full Redis cost the checkpoint: %+v", checkpoint)
	}
	env.do("CONFIG", "SET", "maxmemory", "1gb")
	env.do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	if _, err := env.target.Checkpoint(t.Context()); !strings.Contains(fmt.Sprint(err), "noeviction") {
		t.Errorf("a Redis that evicts gave %v", err)
	}
}
