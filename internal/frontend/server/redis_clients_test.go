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

	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func TestRedisCommandsThatSSDBGetsWrong(t *testing.T) {
	start(t).resp().script(`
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
	start(t).resp().script(`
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
	start(t).resp().script(`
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
	r := (&rig{Options: Options{Passwords: []string{"pw"}}}).start(t)
	for _, protocol := range []int{2, 3} {
		ctx := t.Context()
		c := redis.NewClient(&redis.Options{Addr: r.addr, Password: "pw", Protocol: protocol, ClientName: "app", ReadTimeout: patience})
		defer c.Close()
		must(t, c.FlushDB(ctx).Err())
		replies, err := c.TxPipelined(ctx, func(p redis.Pipeliner) error {
			p.Set(ctx, "k", "v", time.Hour)
			p.SetNX(ctx, "k", "w", 1500*time.Millisecond)
			p.HSet(ctx, "h", "f", 1)
			p.ZAdd(ctx, "z", redis.Z{Score: 1.7e12, Member: "m"})
			p.RPush(ctx, "q", "a", "b")
			return nil
		})
		must(t, err)
		got := fmt.Sprint(replies[1].(*redis.BoolCmd).Val(), c.TTL(ctx, "k").Val().Round(time.Hour), c.HGetAll(ctx, "h").Val(),
			c.ZRangeWithScores(ctx, "z", 0, -1).Val(), c.LPopCount(ctx, "q", 5).Val(), c.ClientGetName(ctx).Val(), c.MGet(ctx, "k", "no").Val())
		if want := "false 1h0m0s map[f:1] [{1.7e+12 m}] [a b]app[v <nil>]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if err := c.Get(ctx, "no").Err(); !errors.Is(err, redis.Nil) {
			t.Errorf("a missing key: %v", err)
		}
	}
}

func TestScansSeeAllThatStays(t *testing.T) {
	r := start(t)
	const n = 500
	p := r.native()
	for _, head := range []string{"multi_set", "multi_hset m.h", "multi_zset m.z"} {
		p.fill(head, n, numbered)
	}
	p.script("qpush m.q a => ok 1\nset other 1 => ok 1")
	ctx := t.Context()
	c := redis.NewClient(&redis.Options{Addr: r.addr, ReadTimeout: patience})
	defer c.Close()
	for _, scan := range []struct {
		it           *redis.ScanIterator
		want, stride int
	}{
		{c.Scan(ctx, 0, "m*", 7).Iterator(), n + 3, 1},
		{c.ScanType(ctx, 0, "", 1, "zset").Iterator(), 1, 1},
		{c.HScan(ctx, "m.h", 0, "*1", 0).Iterator(), n / 10, 2},
		{c.ZScan(ctx, "m.z", 0, "", 50).Iterator(), n, 2},
	} {
		seen := map[string]int{}
		i := -1
		for name := range scan.it.Vals(ctx) {
			i++
			if i%scan.stride == 0 {
				seen[name]++
				// Members that are still to come move to the front.
				p.script(fmt.Sprintf("zset m.z m%07d %d => ok 0", n-1-i%n, -len(seen)))
			}
		}
		must(t, scan.it.Err())
		if len(seen) != scan.want {
			t.Errorf("saw %d of %d", len(seen), scan.want)
		}
	}
	_, cursor := c.Scan(ctx, 0, "", 1).Val()
	r.resp().script(fmt.Sprintf(`
		SCAN %[1]d COUNT 1 => ["...
		SCAN %[1]d COUNT 1 => ["...
		HSCAN m.h %[1]d    => -ERR invalid cursor: ...
		SCAN 12345         => -ERR invalid cursor: ...`, cursor))
}

func TestFailoverClientFollowsTheLeader(t *testing.T) {
	a := start(t)
	b := start(t)
	lead := func(leader *rig) {
		for _, r := range []*rig{a, b} {
			r.node.info.Store(&command.Info{Feed: "main", Leader: leader.addr})
		}
	}
	lead(a)
	c := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{b.addr, a.addr}, ReadTimeout: patience})
	defer c.Close()
	must(t, c.Set(t.Context(), "k", "first", 0).Err())
	a.native().script("get k => ok first")

	listener := b.resp()
	listener.script(`SUBSCRIBE +switch-master => ["subscribe" "+switch-master" :1]`)
	listener.expect("the present leader", `["message" "+switch-master" ...`)
	listener.script("PING => [\"pong\" \"\"]\nGET k => -ERR Can't execute 'get'...")
	b.server.CloseClients()

	// The old leader goes on taking writes, so only the message can move the client.
	lead(b)
	listener.expect("the change", fmt.Sprintf(`["message" "+switch-master" "main %s"]`, strings.ReplaceAll(a.addr+" "+b.addr, ":", " ")))
	onB := b.native()
	eventually(t, "writes reach the new leader", func() bool {
		return c.Set(t.Context(), "k", "second", 0).Err() == nil && onB.do("get", "k") == "ok second"
	})
	listener.script("UNSUBSCRIBE => [\"unsubscribe\" \"+switch-master\" :0]\nPING => +PONG")
}

func (r *rig) tool(name, input string, args ...string) string {
	r.t.Helper()
	host, port, _ := net.SplitHostPort(r.addr)
	cmd := exec.CommandContext(r.t.Context(), testkit.RedisTool(r.t, name), append([]string{"-h", host, "-p", port}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func TestRedisCLI(t *testing.T) {
	r := start(t)
	var input strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&input, "SET inline%04d \"a b\"\r\n*3\r\n$3\r\nSET\r\n$9\r\narray%04d\r\n$1\r\nv\r\n", i, i)
	}
	if out := r.tool("redis-cli", input.String(), "--pipe"); !strings.Contains(out, "errors: 0, replies: 2000") {
		t.Errorf("--pipe said %s", out)
	}
	if out := r.tool("redis-cli", "", "--scan", "--pattern", "array*"); strings.Count(out, "\n") != 1000 {
		t.Errorf("--scan said %.200s", out)
	}
	if out := r.tool("redis-cli", "get inline0007\ndbsize\n"); out != "a b\n2000\n" {
		t.Errorf("got %q", out)
	}
}

func TestRedisBenchmark(t *testing.T) {
	r := start(t)
	out := r.tool("redis-benchmark", "", words("-q -n 400 -c 5 -P 4 -t ping,set,get,incr,lpush,rpush,lpop,rpop,hset,zadd,zpopmin,lrange_100,mset")...)
	if strings.Count(out, "requests per second") != 15 || strings.Contains(out, "WARNING") {
		t.Errorf("it said %s", out)
	}
	for _, c := range r.server.Stats().Commands {
		if c.Errors > 0 {
			t.Errorf("%s failed %d times", c.Name, c.Errors)
		}
	}
}
