// These tests use the server as Redis clients do: with raw RESP, go-redis, redis-cli
// and redis-benchmark.

package server

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/servercmd"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func TestRedisCommandsThatSSDBGetsWrong(t *testing.T) {
	startServer(t).dialRESP().script(`
		SET k v EX 100 => +OK
		TTL k          => :...
		PERSIST k      => :1
		SELECT 0       => +OK
		SELECT 1       => -ERR DB index is out of range...
		HSET h f v     => :1
		SCAN 0         => ["0" ["k" "h"]]
		KEYS *         => ["k" "h"]
		EXISTS h       => :1
		DEL h          => :1
		EXISTS h       => :0
		ZADD z 2.5 m   => -ERR scores are 64-bit integers...
		ZADD z inf m   => -ERR scores are 64-bit integers...
		ZINCRBY z .5 m => -ERR scores are 64-bit integers...
		EXISTS z       => :0
		SUBSCRIBE news => -ERR there is no publish and subscribe...
		QUIT           => +OK`)
}

func TestOneNameInFourNamespaces(t *testing.T) {
	startServer(t).dialRESP().script(`
		RPUSH x a  => :1
		TYPE x     => +list
		ZADD x 1 a => :1
		HSET x a 1 => :1
		SET x 1    => +OK
		TYPE x     => +string
		HLEN x     => :1
		KEYS *     => ["x"]
		DBSIZE     => :1
		EXISTS x   => :1
		DEL x      => :1
		TYPE x     => +none`)
}

func TestSSDBCommandsPassThrough(t *testing.T) {
	startServer(t).dialRESP().script(`
		multi_set a 1 b 2    => ["2"]
		zset z m 5           => ["1"]
		hset h f v           => :1
		qfront q             => nil
		qfix q               => []
		qset q 0 x           => -ERR index out of range
		scan '' '' 10        => ["a" "1" "b" "2"]
		scan 0 '' 1          => ["a" "1"]
		scan 0 count 1       => ["...
		scan 0 limit 1       => -ERR syntax error
		keys a '' 10         => ["b"]
		hkeys h '' '' 10     => ["f"]
		hscan h '' '' 10     => ["f" "v"]
		zscan z '' '' '' 10  => ["m" "5"]`)
}

func TestGoRedis(t *testing.T) {
	ts := startServerWith(t, Options{Passwords: []string{"pw"}})
	for _, protocol := range []int{2, 3} {
		ctx := t.Context()
		goRedis := redis.NewClient(&redis.Options{
			Addr:        ts.addr,
			Password:    "pw",
			Protocol:    protocol,
			ClientName:  "app",
			ReadTimeout: waitTimeout,
		})
		defer goRedis.Close()
		must(t, goRedis.FlushDB(ctx).Err())
		replies, err := goRedis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.Set(ctx, "k", "v", time.Hour)
			pipe.SetNX(ctx, "k", "w", 1500*time.Millisecond)
			pipe.HSet(ctx, "h", "f", 1)
			pipe.ZAdd(ctx, "z", redis.Z{Score: 1.7e12, Member: "m"})
			pipe.RPush(ctx, "q", "a", "b")
			return nil
		})
		must(t, err)

		got := fmt.Sprint(
			replies[1].(*redis.BoolCmd).Val(),
			goRedis.TTL(ctx, "k").Val().Round(time.Hour),
			goRedis.HGetAll(ctx, "h").Val(),
			goRedis.ZRangeWithScores(ctx, "z", 0, -1).Val(),
			goRedis.LPopCount(ctx, "q", 5).Val(),
			goRedis.ClientGetName(ctx).Val(),
			goRedis.MGet(ctx, "k", "no").Val(),
		)
		if want := "false 1h0m0s map[f:1] [{1.7e+12 m}] [a b]app[v <nil>]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if err := goRedis.Get(ctx, "no").Err(); !errors.Is(err, redis.Nil) {
			t.Errorf("a missing key: %v", err)
		}
	}
}

func TestScansReturnEveryItemThatIsNotRemoved(t *testing.T) {
	ts := startServer(t)
	const n = 500
	client := ts.dialNative()
	for _, fillCommand := range []string{"multi_set", "multi_hset m.h", "multi_zset m.z"} {
		client.fill(fillCommand, n, numberedPair)
	}
	client.script("qpush m.q a => ok 1\nset other 1 => ok 1")
	ctx := t.Context()
	goRedis := redis.NewClient(&redis.Options{Addr: ts.addr, ReadTimeout: waitTimeout})
	defer goRedis.Close()
	for _, scan := range []struct {
		iterator *redis.ScanIterator
		want     int
		// stride is 2 if each name in the reply is followed by its value.
		stride int
	}{
		{iterator: goRedis.Scan(ctx, 0, "m*", 7).Iterator(), want: n + 3, stride: 1},
		{iterator: goRedis.ScanType(ctx, 0, "", 1, "zset").Iterator(), want: 1, stride: 1},
		{iterator: goRedis.HScan(ctx, "m.h", 0, "*1", 0).Iterator(), want: n / 10, stride: 2},
		{iterator: goRedis.ZScan(ctx, "m.z", 0, "", 50).Iterator(), want: n, stride: 2},
	} {
		seen := map[string]int{}
		i := -1
		for name := range scan.iterator.Vals(ctx) {
			i++
			if i%scan.stride == 0 {
				seen[name]++
				// This gives a member that is still to come the lowest score. A scan in
				// the order of scores would then miss it.
				client.script(fmt.Sprintf("zset m.z m%07d %d => ok 0", n-1-i%n, -len(seen)))
			}
		}
		must(t, scan.iterator.Err())
		if len(seen) != scan.want {
			t.Errorf("saw %d of %d", len(seen), scan.want)
		}
	}

	// A cursor can be used twice, but only for the scan that returned it.
	_, cursor := goRedis.Scan(ctx, 0, "", 1).Val()
	ts.dialRESP().script(fmt.Sprintf(`
		SCAN %[1]d COUNT 1 => ["...
		SCAN %[1]d COUNT 1 => ["...
		HSCAN m.h %[1]d    => -ERR invalid cursor: ...
		SCAN 12345         => -ERR invalid cursor: ...`, cursor))
}

func TestFailoverClientFollowsTheLeader(t *testing.T) {
	a := startServer(t)
	b := startServer(t)
	setLeader := func(leader *testServer) {
		for _, ts := range []*testServer{a, b} {
			ts.node.info.Store(&servercmd.NodeInfo{Feed: "main", Leader: leader.addr})
		}
	}
	setLeader(a)
	goRedis := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName:    "main",
		SentinelAddrs: []string{b.addr, a.addr},
		ReadTimeout:   waitTimeout,
	})
	defer goRedis.Close()
	must(t, goRedis.Set(t.Context(), "k", "first", 0).Err())
	a.dialNative().script("get k => ok first")

	subscriber := b.dialRESP()
	subscriber.script(`SUBSCRIBE +switch-master => ["subscribe" "+switch-master" :1]`)
	subscriber.expect("the present leader", `["message" "+switch-master" ...`)
	subscriber.script("PING => [\"pong\" \"\"]\nGET k => -ERR Can't execute 'get'...")
	b.server.CloseClients()

	// The old leader goes on taking writes, so only the +switch-master message can
	// make the client move.
	setLeader(b)
	oldAndNew := strings.ReplaceAll(a.addr+" "+b.addr, ":", " ")
	subscriber.expect("the change", fmt.Sprintf(`["message" "+switch-master" "main %s"]`, oldAndNew))
	onB := b.dialNative()
	eventually(t, "writes reach the new leader", func() bool {
		return goRedis.Set(t.Context(), "k", "second", 0).Err() == nil && onB.do("get", "k") == "ok second"
	})
	subscriber.script("UNSUBSCRIBE => [\"unsubscribe\" \"+switch-master\" :0]\nPING => +PONG")
}

// runRedisTool runs redis-cli or redis-benchmark against the server, and returns its output.
func (ts *testServer) runRedisTool(name, input string, args ...string) string {
	ts.t.Helper()
	host, port, _ := net.SplitHostPort(ts.addr)
	allArgs := append([]string{"-h", host, "-p", port}, args...)
	cmd := exec.CommandContext(ts.t.Context(), testkit.RedisTool(ts.t, name), allArgs...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		ts.t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func TestRedisCLI(t *testing.T) {
	ts := startServer(t)
	var input strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&input, "SET inline%04d \"a b\"\r\n*3\r\n$3\r\nSET\r\n$9\r\narray%04d\r\n$1\r\nv\r\n", i, i)
	}
	out := ts.runRedisTool("redis-cli", input.String(), "--pipe")
	if !strings.Contains(out, "errors: 0, replies: 2000") {
		t.Errorf("--pipe said %s", out)
	}
	out = ts.runRedisTool("redis-cli", "", "--scan", "--pattern", "array*")
	if strings.Count(out, "\n") != 1000 {
		t.Errorf("--scan said %.200s", out)
	}
	out = ts.runRedisTool("redis-cli", "get inline0007\ndbsize\n")
	if out != "a b\n2000\n" {
		t.Errorf("got %q", out)
	}
}

func TestRedisBenchmark(t *testing.T) {
	ts := startServer(t)
	const workloads = "ping,set,get,incr,lpush,rpush,lpop,rpop,hset,zadd,zpopmin,lrange_100,mset"
	out := ts.runRedisTool("redis-benchmark", "", words("-q -n 400 -c 5 -P 4 -t "+workloads)...)
	if strings.Count(out, "requests per second") != 15 || strings.Contains(out, "WARNING") {
		t.Errorf("it said %s", out)
	}
	for _, stats := range ts.server.Stats().Commands {
		if stats.Errors > 0 {
			t.Errorf("%s failed %d times", stats.Name, stats.Errors)
		}
	}
}
