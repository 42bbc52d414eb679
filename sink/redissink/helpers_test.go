package redissink

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// testEnv is a Redis server, a client that reads and disturbs it, and the target under test.
type testEnv struct {
	*testing.T
	addr   string
	client *redis.Client
	target *Target
	// last is the latest batch that was applied. The next commit follows it.
	last binlog.Batch
}

func newTestEnv(t *testing.T) *testEnv {
	env := &testEnv{T: t, addr: testkit.StartRedis(t)}
	env.client = redis.NewClient(&redis.Options{Addr: env.addr})
	t.Cleanup(func() { env.client.Close() })
	return env
}

// do runs a Redis command as another client would.
func (env *testEnv) do(args ...any) {
	env.Helper()
	if err := env.client.Do(env.Context(), args...).Err(); err != nil {
		env.Fatal(err)
	}
}

// newTarget replaces the target with a new one. options is the end of its URL.
func (env *testEnv) newTarget(options string) *Target {
	target, err := New(Config{URL: "redis://" + env.addr + options, Feed: "main"})
	if err != nil {
		env.Fatal(err)
	}
	env.Cleanup(func() { target.Close() })
	env.target = target
	return target
}

// restartTarget replaces the target with a new one, and returns the checkpoint that it finds.
func (env *testEnv) restartTarget(options string) binlog.Checkpoint {
	env.Helper()
	checkpoint, err := env.newTarget(options).Checkpoint(env.Context())
	if err != nil {
		env.Fatal(err)
	}
	return checkpoint
}

func (env *testEnv) apply(b binlog.Batch) {
	env.Helper()
	if err := env.target.Apply(env.Context(), b); err != nil {
		env.Fatal(err)
	}
	env.last = b
}

func (env *testEnv) commit(rows ...binlog.Row) {
	env.Helper()
	env.apply(eventtest.CommitBatch(env.last, rows...))
}

// wantRefusal checks that a commit of rows fails with an error that contains reason, and
// changes nothing. It adds valid rows that sort before and after them, which must not be
// written either.
func (env *testEnv) wantRefusal(reason string, rows ...binlog.Row) {
	env.Helper()
	before := env.contents()
	rows = append(rows, field("0 first", "f", "v"), kv("~last", "v"))
	err := env.target.Apply(env.Context(), eventtest.CommitBatch(env.last, rows...))
	if !strings.Contains(fmt.Sprint(err), reason) {
		env.Fatalf("got %v, want a refusal with %q", err, reason)
	}
	env.wantContents(before)
}

// contents returns all rows in Redis, without the metadata, as in "hash.field=1 key=2".
func (env *testEnv) contents() string {
	skipMetadata := func(key string) (string, bool) { return key, !strings.HasPrefix(key, "ssdbjet:") }
	var lines []string
	for _, row := range eventtest.RedisRows(env, env.client, skipMetadata) {
		lines = append(lines, strings.TrimLeft(row.Name+"."+row.Key+"="+row.Value, "."))
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func (env *testEnv) wantContents(want string) {
	env.Helper()
	if got := env.contents(); got != want {
		env.Fatalf("Redis holds %q, want %q", got, want)
	}
}

// These return rows. An empty value gives a deleted row, and every item is in the queue q.

func kv(key, value string) binlog.Row       { return eventtest.Row(binlog.KV, key, "", value) }
func field(name, key, v string) binlog.Row  { return eventtest.Row(binlog.Hash, name, key, v) }
func member(name, key, v string) binlog.Row { return eventtest.Row(binlog.ZSet, name, key, v) }
func item(index uint64, v string) binlog.Row {
	return binlog.Row{Key: binlog.QueueKey([]byte("q"), index, binlog.Stamp{}), Value: []byte(v), Deleted: v == ""}
}

// numberedKeys returns plain keys in key order.
func numberedKeys(count int, value string) []binlog.Row {
	rows := make([]binlog.Row, count)
	for i := range rows {
		rows[i] = kv(fmt.Sprintf("k%07d", i), value)
	}
	return rows
}

func (env *testEnv) wantError(err error, text string) {
	env.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		env.Errorf("got %v, want an error with %q", err, text)
	}
}

// reloadCheckpoint returns the checkpoint that the running target finds after a failure.
func (env *testEnv) reloadCheckpoint() binlog.Checkpoint {
	env.Helper()
	checkpoint, err := env.target.Checkpoint(env.Context())
	if err != nil {
		env.Fatal(err)
	}
	return checkpoint
}
