package redissink

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

type rig struct {
	*testing.T
	addr   string
	client *redis.Client
	target *Target
	last   binlog.Batch
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, addr: testkit.StartRedis(t)}
	r.client = redis.NewClient(&redis.Options{Addr: r.addr})
	t.Cleanup(func() { r.client.Close() })
	return r
}

func (r *rig) do(args ...any) {
	r.Helper()
	if err := r.client.Do(r.Context(), args...).Err(); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open(options string) *Target {
	target, err := New(Config{URL: "redis://" + r.addr + options, Feed: "main"})
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { target.Close() })
	r.target = target
	return target
}

// resume returns the checkpoint that a new target finds.
func (r *rig) resume(options string) binlog.Checkpoint {
	r.Helper()
	at, err := r.open(options).Checkpoint(r.Context())
	if err != nil {
		r.Fatal(err)
	}
	return at
}

func (r *rig) apply(b binlog.Batch) {
	r.Helper()
	if err := r.target.Apply(r.Context(), b); err != nil {
		r.Fatal(err)
	}
	r.last = b
}

func (r *rig) commit(rows ...binlog.Row) {
	r.Helper()
	r.apply(eventtest.CommitBatch(r.last, rows...))
}

// refuses wants a commit to fail for a reason, and to leave the data as it was.
func (r *rig) refuses(reason string, rows ...binlog.Row) {
	r.Helper()
	before := r.held()
	err := r.target.Apply(r.Context(), eventtest.CommitBatch(r.last, append(rows, field("0 first", "f", "v"), kv("~last", "v"))...))
	if !strings.Contains(fmt.Sprint(err), reason) {
		r.Fatalf("got %v, want a refusal with %q", err, reason)
	}
	r.holds(before)
}

func (r *rig) held() string {
	var lines []string
	for _, row := range eventtest.RedisRows(r, r.client, func(key string) (string, bool) { return key, !strings.HasPrefix(key, "ssdbjet:") }) {
		lines = append(lines, strings.TrimLeft(row.Name+"."+row.Key+"="+row.Value, "."))
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func (r *rig) holds(want string) {
	r.Helper()
	if got := r.held(); got != want {
		r.Fatalf("Redis holds %q, want %q", got, want)
	}
}

func kv(key, value string) binlog.Row       { return eventtest.Row(binlog.KV, key, "", value) }
func field(name, key, v string) binlog.Row  { return eventtest.Row(binlog.Hash, name, key, v) }
func member(name, key, v string) binlog.Row { return eventtest.Row(binlog.ZSet, name, key, v) }
func item(index uint64, v string) binlog.Row {
	return binlog.Row{Key: binlog.QueueKey([]byte("q"), index, binlog.Stamp{}), Value: []byte(v), Deleted: v == ""}
}

func TestConformance(t *testing.T) {
	server := newRig(t)
	sinktest.Run(t, func(t *testing.T) sinktest.Store {
		r := &rig{T: t, addr: server.addr, client: server.client}
		r.do("FLUSHALL")
		r.do("SET", "theirs", "v")
		return sinktest.Store{
			Open: func() sink.Target { return r.open("?prefix=p:") },
			Rows: func() []sinktest.Row {
				ours := 0
				lists := int64(0)
				books := int64(0)
				rows := eventtest.RedisRows(t, r.client, func(key string) (string, bool) {
					name, ok := strings.CutPrefix(key, "p:")
					if strings.HasPrefix(name, "ssdbjet:main:items:") {
						books++
					} else if r.client.Type(t.Context(), key).Val() == "list" {
						lists++
					}
					if ok = ok && !strings.HasPrefix(name, "ssdbjet:"); ok {
						ours++
					}
					return name, ok
				})
				if listed := r.client.HLen(t.Context(), "p:ssdbjet:main:keys").Val(); int(listed) != ours || lists != books || r.client.Get(t.Context(), "theirs").Val() != "v" {
					t.Fatalf("the books list %d of %d keys and %d of %d lists, or a foreign key is gone", listed, ours, books, lists)
				}
				return rows
			},
		}
	})
}

func TestForeignKeysAreNeverTouched(t *testing.T) {
	r := newRig(t)
	r.do("SET", "theirs", "1")
	r.resume("")
	brief := kv("brief", "ours")
	brief.Deadline = time.Now().UnixMilli() + 100
	r.apply(eventtest.CopyBatch(brief, kv("retyped", "ours")))
	testkit.Eventually(t, func() string {
		return testkit.Unless(time.Now().UnixMilli() > brief.Deadline+2 && r.client.SetNX(t.Context(), "brief", "2", 0).Val(), "the key lives")
	})
	r.do("DEL", "retyped")
	r.do("HSET", "retyped", "f", "3")
	for _, key := range []string{"theirs", "brief", "retyped"} {
		r.refuses(fmt.Sprintf("%q in %s is not this sink's", key, r.target), kv(key, "ours"))
	}
	r.refuses("keeps its metadata", kv("ssdbjet:main:state", "v"))
	r.commit(kv("theirs", ""), kv("brief", ""))
	r.apply(eventtest.CopyBatch())
	r.holds("brief=2 retyped.f=3 theirs=1")
}

func TestOneNameWithTwoTypes(t *testing.T) {
	r := newRig(t)
	r.resume("")
	r.apply(eventtest.CopyBatch(field("n", "a", "1"), field("n", "b", "2")))
	r.refuses(`"n" for a hash and for a string`, kv("n", "v"))
	r.refuses(`"n" for a hash and for a string`, field("n", "a", ""), field("n", "c", ""), kv("n", "v"))
	r.refuses(`"m" for a string and for a zset`, kv("m", "v"), member("m", "a", "1"))
	r.commit(kv("n", ""))
	r.holds("n.a=1 n.b=2")
	// A name that one type gives up is free, also within a batch.
	r.commit(field("n", "a", ""), field("n", "b", ""), kv("n", "v"))
	r.holds("n=v")
	r.commit(kv("n", ""), field("n", "c", "3"))
	r.holds("n.c=3")

	if at := r.resume("?typed=true"); at.Position != (binlog.Position{}) || at.Dataset != 1 {
		t.Fatalf("another layout goes on from %+v", at)
	}
	r.apply(eventtest.CopyBatch(field("n", "c", "3"), kv("n", "v"), member("n", "m", "1")))
	r.holds("hash:n.c=3 kv:n=v zset:n.m=1")
}

func TestScoresThatRedisWouldRound(t *testing.T) {
	r := newRig(t)
	r.resume("")
	r.apply(eventtest.CopyBatch(member("z", "a", "-9223372036854775808"), member("z", "b", "9007199254740994")))
	r.holds("z.a=-9223372036854775808 z.b=9007199254740994")
	for _, score := range []string{"9007199254740993", "-9007199254740993", "9223372036854775807"} {
		r.refuses(`zset "z" "m" has the score `+score, member("z", "m", score))
	}
	r.resume("?round_scores=true")
	r.apply(eventtest.CopyBatch(member("z", "m", "9007199254740993")))
	r.holds("z.m=9007199254740992")
}

func TestOldKeysAreServedThroughCopy(t *testing.T) {
	r := newRig(t)
	r.resume("")
	r.apply(eventtest.CopyBatch(kv("a", "old"), kv("b", "old"), kv("c", "old")))
	half := eventtest.CopyBatch(kv("a", "new"))
	half.Synced, half.Checkpoint.Cursor = false, kv("a", "").Key
	r.apply(half)
	r.holds("a=new b=old c=old")

	// The sink ends between COPY's last batch and the removal of what is stale.
	rest := eventtest.CopyBatch(kv("b", "new"))
	rest.Reset = false
	r.do("ACL", "SETUSER", "default", "-hscan")
	if err := r.target.Apply(t.Context(), rest); err == nil {
		t.Fatal("the sweep ran")
	}
	r.do("ACL", "SETUSER", "default", "+hscan")
	if !r.resume("").Complete() {
		t.Fatal("the last batch is lost")
	}
	r.holds("a=new b=new")
}

func TestBatchIsNeverAppliedTwice(t *testing.T) {
	r := newRig(t)
	r.resume("")
	r.apply(eventtest.CopyBatch(item(1, "a")))
	first := r.target
	before := r.last
	r.resume("")
	r.commit(item(2, "b"))
	if err := r.target.Probe(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.target = first
	r.last = before
	if first.Probe(t.Context()) == nil {
		t.Error("Probe missed that the checkpoint has moved")
	}
	r.refuses("has moved", item(2, "b"))
}

func TestDamageLeadsToCopy(t *testing.T) {
	r := newRig(t)
	for _, damage := range [][]any{{"LPOP", "q"}, {"DEL", "h"}, {"ACL", "SETUSER", "default", "-rpush"}} {
		r.resume("")
		r.apply(eventtest.CopyBatch(field("h", "a", "1"), item(1, "a"), item(2, "b")))
		r.holds("h.a=1 q.=a q.=b")
		r.do(damage...)
		err := r.target.Apply(t.Context(), eventtest.CommitBatch(r.last, field("h", "b", "2"), item(3, "c")))
		if at := r.resume(""); err == nil || at.Position != (binlog.Position{}) {
			t.Errorf("after %v, Apply gave %v and the checkpoint is %+v", damage, err, at)
		}
	}
}

func TestFullOrEvictingRedis(t *testing.T) {
	r := newRig(t)
	r.resume("")
	r.apply(eventtest.CopyBatch(kv("k", "v")))
	r.do("CONFIG", "SET", "maxmemory", "1")
	r.refuses("raise its maxmemory", kv("k", ""))
	if at := r.resume(""); !at.Complete() {
		t.Errorf("a full Redis cost the checkpoint: %+v", at)
	}
	r.do("CONFIG", "SET", "maxmemory", "1gb")
	r.do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	if _, err := r.target.Checkpoint(t.Context()); !strings.Contains(fmt.Sprint(err), "noeviction") {
		t.Errorf("a Redis that evicts gave %v", err)
	}
}
