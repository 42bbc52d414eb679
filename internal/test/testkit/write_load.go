package testkit

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// This file writes test data to SSDB or ssdbjet: a first load, and then random
// changes to it.

const rowsPerRequest = 500

// Fill writes keyCount plain keys. It also writes a quarter as many rows to each
// of five containers: the hash "hash", and a sorted set and a queue named "aa" and
// "zz". Those names sort first and last, so that during an SSDB COPY some writes
// fall behind its cursor and some ahead of it.
func Fill(t testing.TB, client *protocol.Client, keyCount int) {
	t.Helper()
	writeRows := func(rowCount int, rowArgs func(i int) []string, command ...string) {
		for first := 0; first < rowCount; first += rowsPerRequest {
			args := slices.Clone(command)
			for i := first; i < min(first+rowsPerRequest, rowCount); i++ {
				args = append(args, rowArgs(i)...)
			}
			MustDo(t, client, args...)
		}
	}
	keyAndValue := func(i int) []string { return []string{keyName(i), fmt.Sprintf("%0100d", i)} }
	// The scores repeat, and some are negative.
	memberAndScore := func(i int) []string { return []string{memberName(i), strconv.Itoa(i%97 - 40)} }
	item := func(i int) []string { return []string{"item" + strconv.Itoa(i)} }

	containerRows := keyCount / 4
	writeRows(keyCount, keyAndValue, "multi_set")
	writeRows(containerRows, memberAndScore, "multi_hset", "hash")
	for _, name := range []string{"aa", "zz"} {
		writeRows(containerRows, memberAndScore, "multi_zset", name)
		writeRows(containerRows, item, "qpush_back", name)
	}
}

func keyName(i int) string { return fmt.Sprintf("key%07d", i) }

func memberName(i int) string { return "m" + strconv.Itoa(i) }

// RandomWrite returns a request that changes the data that Fill wrote with the same
// keyCount. Most requests push or pop, at either end of Fill's long queues or of
// two short queues that are often empty.
func RandomWrite(rng *rand.Rand, keyCount int) []string {
	queues := []string{"aa", "zz", "aa", "zz", "brief", "tiny"}
	ends := []string{"_front", "_back"}

	queue := queues[rng.IntN(len(queues))]
	end := ends[rng.IntN(len(ends))]
	value := strconv.Itoa(rng.IntN(1e9))
	row := rng.IntN(keyCount)
	key := keyName(row)
	member := memberName(row / 4)
	queueIndex := strconv.Itoa(rng.IntN(5) - 2)
	otherWrites := [][]string{
		{"set", key, value},
		{"del", key},
		{"hset", "hash", member, value},
		{"hdel", "hash", member},
		{"zset", "zz", member, value},
		{"zdel", "aa", member},
		{"qset", queue, queueIndex, value},
	}

	// Pops are a little more likely than pushes, which keeps the short queues short.
	const pushWeight, popWeight = 6, 7
	choice := rng.IntN(len(otherWrites) + pushWeight + popWeight)
	switch {
	case choice < len(otherWrites):
		return otherWrites[choice]
	case choice < len(otherWrites)+pushWeight:
		return []string{"qpush" + end, queue, value}
	default:
		return []string{"qpop" + end, queue}
	}
}

// StartWriteLoad sends the requests that nextWrite returns, one after another in the
// background, until stop is called or the test ends. stop returns how many were sent.
func StartWriteLoad(t testing.TB, client *protocol.Client, nextWrite func() []string) (stop func() int) {
	ctx, cancel := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	sent := 0
	writer.Go(func() {
		for ctx.Err() == nil {
			// Stopping does not interrupt a request, so no write is left in flight.
			if _, err := client.Do(context.WithoutCancel(ctx), nextWrite()...); err != nil {
				t.Errorf("write under load: %v", err)
				return
			}
			sent++
		}
	})

	stop = func() int {
		cancel()
		writer.Wait()
		return sent
	}
	t.Cleanup(func() { stop() })
	return stop
}
