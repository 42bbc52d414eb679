package e2e

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This file defines a deterministic workload and a model of its result. The fault campaign and the upgrade
// tests use them to check a node's data at any point of the workload.

// writeScript is a deterministic sequence of writes for one master. Write n is a transaction that depends
// only on the seed and n, and it ends by setting the key PREFIXcount to n. A node's count therefore says
// exactly which other rows the node must hold.
type writeScript struct {
	prefix string
	seed   uint64
	// acknowledged is the number of the last write that is known to be stored.
	acknowledged atomic.Int64
}

const (
	scriptKeys = 400
	// sharedCounter is incremented by every write of every script.
	sharedCounter = "shared"
)

func (s *writeScript) key(i int) string { return fmt.Sprintf("%sk%03d", s.prefix, i) }

// write returns the Redis commands of the nth transaction.
func (s *writeScript) write(n int64) (commands [][]string) {
	rng := rand.New(rand.NewPCG(s.seed, uint64(n)))
	for range 1 + rng.IntN(4) {
		key := s.key(rng.IntN(scriptKeys))
		member := strconv.Itoa(rng.IntN(50))
		number := strconv.Itoa(rng.IntN(1e6))
		size := rng.IntN(4000)
		if rng.IntN(3000) == 0 {
			size = 600 << 10 // This value needs more than one feed message.
		}

		hash := s.prefix + "hash"
		zset := s.prefix + "zset"
		queue := s.prefix + "queue"
		options := [][]string{
			{"del", key},
			{"hset", hash, member, number},
			{"hdel", hash, member},
			{"hincrby", hash, "sum" + member, number},
			{"zadd", zset, number, member}, {"zrem", zset, member},
			{"rpush", queue, number}, {"lpush", queue, number}, {"lpop", queue}, {"rpop", queue},
		}

		if pick := rng.IntN(len(options) + 4); pick < len(options) {
			commands = append(commands, options[pick])
		} else {
			value := base64.StdEncoding.EncodeToString([]byte(randomValue(rng, size)))
			commands = append(commands, []string{"set", key, value})
		}
	}
	commands = append(commands, []string{"incr", sharedCounter})
	return append(commands, []string{"set", s.prefix + "count", strconv.FormatInt(n, 10)})
}

func init() { logging.Disable() } // go-redis would log every failed dial to a killed node.

// redisClient returns a Redis client that never retries, so that no write is sent twice.
func redisClient(t testing.TB, addr string) *redis.Client {
	c := redis.NewClient(&redis.Options{
		Addr:          addr,
		Protocol:      2,
		MaxRetries:    -1,
		DialerRetries: 1,
		ReadTimeout:   testkit.WaitTimeout,
		WriteTimeout:  testkit.WaitTimeout,
	})
	t.Cleanup(func() { c.Close() })
	return c
}

// sendNext sends the next write. It first reads the count, to learn whether an earlier write that got no
// reply was stored. It fails the test if the master has lost an acknowledged write.
func (s *writeScript) sendNext(t testing.TB, c *redis.Client) {
	ctx := context.Background()
	known := s.acknowledged.Load()
	count, err := c.Get(ctx, s.prefix+"count").Int64()
	if err != nil && !errors.Is(err, redis.Nil) {
		return
	}
	if count != known && count != known+1 {
		t.Errorf("the master of %s has %d writes, but had acknowledged %d", s.prefix, count, known)
	}

	s.acknowledged.Store(count)
	tx := c.TxPipeline()
	for _, command := range s.write(count + 1) {
		args := make([]any, len(command))
		for i, arg := range command {
			args[i] = arg
		}
		tx.Do(ctx, args...)
	}

	// The error of Exec may be a pop's redis.Nil.
	if replies, _ := tx.Exec(ctx); replies[len(replies)-1].Err() == nil {
		s.acknowledged.Store(count + 1)
	}
}

func emptyContents() testkit.Contents {
	return testkit.Contents{
		Keys:   map[string]string{},
		Hashes: map[string]map[string]string{},
		ZSets:  map[string]map[string]string{},
		Queues: map[string][]string{},
	}
}

func (s *writeScript) emptyContents() testkit.Contents {
	c := emptyContents()
	c.Hashes[s.prefix+"hash"] = map[string]string{}
	c.ZSets[s.prefix+"zset"] = map[string]string{}
	return c
}

// snapshot reads the script's rows from a node in one transaction.
func (s *writeScript) snapshot(c *redis.Client) (testkit.Contents, error) {
	ctx := context.Background()
	got := s.emptyContents()
	keys := []string{s.prefix + "count"}
	for i := range scriptKeys {
		keys = append(keys, s.key(i))
	}

	tx := c.TxPipeline()
	values := tx.MGet(ctx, keys...)
	hash := tx.HGetAll(ctx, s.prefix+"hash")
	zset := tx.ZRangeWithScores(ctx, s.prefix+"zset", 0, -1)
	queue := tx.LRange(ctx, s.prefix+"queue", 0, -1)
	_, err := tx.Exec(ctx)
	for i, value := range values.Val() {
		if text, ok := value.(string); ok {
			got.Keys[keys[i]] = text
		}
	}

	for _, z := range zset.Val() {
		got.ZSets[s.prefix+"zset"][fmt.Sprint(z.Member)] = strconv.Itoa(int(z.Score))
	}
	got.Hashes[s.prefix+"hash"] = hash.Val()
	got.Queues[s.prefix+"queue"] = queue.Val()
	return got, err
}

// count returns how many of the script's writes c claims to hold.
func (s *writeScript) count(c testkit.Contents) int64 {
	count, _ := strconv.ParseInt(c.Keys[s.prefix+"count"], 10, 64) // A missing key counts as 0.
	return count
}

// scriptModel computes the rows that a script's first n writes must leave.
type scriptModel struct {
	*writeScript
	n    int64
	rows testkit.Contents
}

// at returns the rows after n writes. The result is valid only until the next call.
func (m *scriptModel) at(n int64) testkit.Contents {
	if n < m.n || m.n == 0 {
		m.n = 0
		m.rows = m.emptyContents()
	}
	for ; m.n < n; m.n++ {
		for _, command := range m.write(m.n + 1) {
			m.apply(command[0], command[1], command[2:])
		}
	}
	return m.rows
}

// apply applies one command to the rows. It ignores the increment of sharedCounter, whose value depends
// on all scripts.
func (m *scriptModel) apply(command, name string, args []string) {
	hash := m.rows.Hashes[name]
	zset := m.rows.ZSets[name]
	queue := m.rows.Queues[name]
	switch command {
	case "set":
		m.rows.Keys[name] = args[0]
	case "del":
		delete(m.rows.Keys, name)
	case "hset":
		hash[args[0]] = args[1]
	case "hdel":
		delete(hash, args[0])
	case "hincrby":
		old, _ := strconv.Atoi(hash[args[0]]) // A missing field counts as 0.
		by, _ := strconv.Atoi(args[1])
		hash[args[0]] = strconv.Itoa(old + by)
	case "zadd":
		zset[args[1]] = args[0]
	case "zrem":
		delete(zset, args[0])
	case "rpush":
		m.rows.Queues[name] = append(queue, args[0])
	case "lpush":
		m.rows.Queues[name] = slices.Insert(queue, 0, args[0])
	case "lpop":
		m.rows.Queues[name] = queue[min(1, len(queue)):]
	case "rpop":
		m.rows.Queues[name] = queue[:max(0, len(queue)-1)]
	}
}

// diff describes how rows differ from what their own count implies. It returns "" if they are right.
func (m *scriptModel) diff(rows testkit.Contents) string { return rows.Diff(m.at(m.count(rows))) }
