package testkit

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// Fill writes n plain keys, and n/4 rows to each of a hash, two sorted sets and
// the queues aa and zz. Those names sort on either side of SSDB's COPY cursor.
func Fill(t testing.TB, client *protocol.Client, n int) {
	t.Helper()
	write := func(rows int, row func(i int) []string, command ...string) {
		for i := 0; i < rows; {
			args := command[:len(command):len(command)]
			for end := min(i+500, rows); i < end; i++ {
				args = append(args, row(i)...)
			}
			MustDo(t, client, args...)
		}
	}
	write(n, func(i int) []string { return []string{fmt.Sprintf("key%07d", i), fmt.Sprintf("%0100d", i)} }, "multi_set")
	pair := func(i int) []string { return []string{"m" + strconv.Itoa(i), strconv.Itoa(i%97 - 40)} }
	write(n/4, pair, "multi_hset", "hash")
	for _, name := range []string{"aa", "zz"} {
		write(n/4, pair, "multi_zset", name)
		write(n/4, func(i int) []string { return []string{"item" + strconv.Itoa(i)} }, "qpush_back", name)
	}
}

// RandomWrite returns a write to what Fill made. Most are pushes and pops, at
// both ends of its long queues and of short ones that often run empty.
func RandomWrite(rng *rand.Rand, n int) []string {
	queue := []string{"aa", "zz", "aa", "zz", "brief", "tiny"}[rng.IntN(6)]
	end := []string{"_front", "_back"}[rng.IntN(2)]
	value := strconv.Itoa(rng.IntN(1e9))
	i := rng.IntN(n)
	key := fmt.Sprintf("key%07d", i)
	member := "m" + strconv.Itoa(i/4)
	writes := [][]string{
		{"set", key, value}, {"del", key}, {"hset", "hash", member, value}, {"hdel", "hash", member},
		{"zset", "zz", member, value}, {"zdel", "aa", member}, {"qset", queue, strconv.Itoa(rng.IntN(5) - 2), value},
	}
	switch pick := rng.IntN(20); {
	case pick < len(writes):
		return writes[pick]
	case pick < 13:
		return []string{"qpush" + end, queue, value}
	}
	return []string{"qpop" + end, queue}
}

// Churn keeps sending the writes that next makes until stop is called, which
// returns their number.
func Churn(t testing.TB, client *protocol.Client, next func() []string) (stop func() int) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	sent := 0
	wg.Go(func() {
		for ; ctx.Err() == nil; sent++ {
			if _, err := client.Do(context.WithoutCancel(ctx), next()...); err != nil {
				t.Errorf("write under load: %v", err)
				return
			}
		}
	})
	stop = func() int {
		cancel()
		wg.Wait()
		return sent
	}
	t.Cleanup(func() { stop() })
	return stop
}
