package e2e

import (
	cryptorand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This file generates keys and values, and writes them to nodes.

// randomValue returns n bytes that do not compress.
func randomValue(rng *rand.Rand, n int) string {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	return string(b)
}

// unseededRandomValue is like randomValue, but returns different bytes in every run.
func unseededRandomValue(size int) string {
	data := make([]byte, size)
	_, _ = cryptorand.Read(data) // Read never fails.
	return string(data)
}

// numberedKeys returns a function that names keys in sorted order, such as "key0000001".
func numberedKeys(prefix string) func(int) string {
	return func(i int) string { return fmt.Sprintf("%s%07d", prefix, i) }
}

// setRandomValues writes count values of size random bytes each. key gives the name of the ith key.
func setRandomValues(t testing.TB, c *protocol.Client, rng *rand.Rand, count, size int, key func(i int) string) {
	t.Helper()
	for i := 0; i < count; {
		args := []string{"multi_set"}
		for end := min(count, i+max(1, 50_000/size)); i < end; i++ {
			args = append(args, key(i), randomValue(rng, size))
		}
		testkit.MustDo(t, c, args...)
	}
}

// overflowRetention writes far more than a retention of 1 MiB holds, so that a stopped sink finds a gap.
// The key that it uses sorts after all others, and is deleted at the end.
func overflowRetention(master *node) {
	setRandomValues(master.t, master.client(), rand.New(rand.NewPCG(1, 1)), 200, 16<<10, func(int) string {
		return "~filler"
	})
	master.do("del", "~filler")
	master.awaitEmptyOutbox()
}

// multiMessageValue is a value that does not fit in one message of a feed.
var multiMessageValue = randomValue(rand.New(rand.NewPCG(1, 1)), 520<<10)

// writeEveryOp makes a write for each of the binlog's operations, on names that begin with prefix. Its
// last write is to the key PREFIX/done. The frozen samples contain these names and values, so they must
// not change.
func writeEveryOp(n *node, prefix string) {
	n.t.Helper()
	p := prefix + "/"
	n.do("multi_set", p+"plain", "value", p+"gone", "1", p+"counter", "10", p+"\x00\xff", "\xfe\n")
	n.do("del", p+"gone")
	n.do("incr", p+"counter", "2")
	n.do("setx", p+"mortal", "1", "2000000000")
	n.do("setx", p+"spared", "1", "2000000000")
	if err := redisClient(n.t, n.addr).Persist(n.t.Context(), p+"spared").Err(); err != nil {
		n.t.Fatal(err)
	}

	n.do("set", p+"doomed", "1")
	n.do("expire", p+"doomed", "2000000000")
	n.do("multi_hset", p+"hash", "a", "1", "b", "2", "c", "3")
	n.do("hdel", p+"hash", "b")
	n.do("hincr", p+"hash", "c", "4")
	n.do("multi_zset", p+"zset", "low", "-5", "high", "7", "gone", "0")
	n.do("zdel", p+"zset", "gone")
	n.do("zincr", p+"zset", "high", "3")
	n.do("qpush_back", p+"queue", "a", "b", "c", "d")
	n.do("qpop_front", p+"queue")
	n.do("qpop_back", p+"queue")
	n.do("qpush_front", p+"queue", "front")
	n.do("qset", p+"queue", "1", "B")
	n.do("set", p+"done", "yes")
}

// mustHoldEveryOp fails the test unless a node holds what writeEveryOp leaves.
func mustHoldEveryOp(n *node, prefix string) {
	n.t.Helper()
	p := prefix + "/"
	n.want("value", "get", p+"plain")
	n.want("0", "exists", p+"gone")
	n.want("12", "get", p+"counter")
	n.want("\xfe\n", "get", p+"\x00\xff")
	n.want("1", "get", p+"spared")
	n.want("-1", "ttl", p+"spared")
	n.want("a,1,c,7", "hgetall", p+"hash")
	n.want("low,-5,high,10", "zrange", p+"zset", "0", "10")
	n.want("front,B,c", "qslice", p+"queue", "0", "-1")

	for _, key := range []string{p + "mortal", p + "doomed"} {
		left, err := strconv.Atoi(n.do("ttl", key))
		if err != nil || left < 1e9 {
			n.t.Fatalf("%s on %s has %d s left: %v", key, n.addr, left, err)
		}
	}
}
