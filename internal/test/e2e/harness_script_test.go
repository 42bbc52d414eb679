package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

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
			{"del", key}, {"hset", hash, member, number}, {"hdel", hash, member}, {"hincrby", hash, "sum" + member, number},
			{"zadd", zset, number, member}, {"zrem", zset, member},
			{"rpush", queue, number}, {"lpush", queue, number}, {"lpop", queue}, {"rpop", queue},
		}
		if pick := rng.IntN(len(options) + 4); pick < len(options) {
			commands = append(commands, options[pick])
		} else {
			commands = append(commands, []string{"set", key, base64.StdEncoding.EncodeToString([]byte(randomValue(rng, size)))})
		}
	}
	return append(commands, []string{"incr", sharedCounter}, []string{"set", s.prefix + "count", strconv.FormatInt(n, 10)})
}

func init() { logging.Disable() } // go-redis would log every failed dial to a killed node.

// redisClient returns a Redis client that never retries, so that no write is sent twice.
func redisClient(t testing.TB, addr string) *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: addr, Protocol: 2, MaxRetries: -1, DialerRetries: 1, ReadTimeout: testkit.WaitTimeout, WriteTimeout: testkit.WaitTimeout})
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
	} else if count != known && count != known+1 {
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
	return testkit.Contents{Keys: map[string]string{}, Hashes: map[string]map[string]string{}, ZSets: map[string]map[string]string{}, Queues: map[string][]string{}}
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
	got.Hashes[s.prefix+"hash"], got.Queues[s.prefix+"queue"] = hash.Val(), queue.Val()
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
		m.n, m.rows = 0, m.emptyContents()
	}
	for ; m.n < n; m.n++ {
		for _, c := range m.write(m.n + 1) {
			hash := m.rows.Hashes[c[1]]
			zset := m.rows.ZSets[c[1]]
			queue := m.rows.Queues[c[1]]
			switch c[0] {
			case "set":
				m.rows.Keys[c[1]] = c[2]
			case "del":
				delete(m.rows.Keys, c[1])
			case "hset":
				hash[c[2]] = c[3]
			case "hdel":
				delete(hash, c[2])
			case "hincrby":
				old, _ := strconv.Atoi(hash[c[2]]) // A missing field counts as 0.
				by, _ := strconv.Atoi(c[3])
				hash[c[2]] = strconv.Itoa(old + by)
			case "zadd":
				zset[c[3]] = c[2]
			case "zrem":
				delete(zset, c[2])
			case "rpush":
				m.rows.Queues[c[1]] = append(queue, c[2])
			case "lpush":
				m.rows.Queues[c[1]] = slices.Insert(queue, 0, c[2])
			case "lpop":
				m.rows.Queues[c[1]] = queue[min(1, len(queue)):]
			case "rpop":
				m.rows.Queues[c[1]] = queue[:max(0, len(queue)-1)]
			}
		}
	}
	return m.rows
}

// diff describes how rows differ from what their own count implies. It returns "" if they are right.
func (m *scriptModel) diff(rows testkit.Contents) string { return rows.Diff(m.at(m.count(rows))) }

// tailChecker consumes the output of `tail`, as a user's program would. It applies the events of one
// script to its own rows, and compares those with the model.
type tailChecker struct {
	scriptModel
	t testing.TB

	mu      sync.Mutex
	partial []byte
	values  map[[3]string]string // The map's key is the row's type, name and key.
	synced  bool
	// newest is the highest count seen so far. After a kill, tail may repeat the events up to it.
	newest    int64
	lastCheck time.Time
	checks    int
}

// Write takes tail's output, and applies each complete line.
func (f *tailChecker) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.partial = append(f.partial, p...)
	end := bytes.LastIndexByte(f.partial, '\n') + 1
	for line := range bytes.Lines(f.partial[:end]) {
		f.applyEvent(line)
	}
	f.partial = slices.Delete(f.partial, 0, end)
	return len(p), nil
}

// applyEvent applies one JSON line. Where the line ends a transaction, it may also check the rows.
func (f *tailChecker) applyEvent(line []byte) {
	var e struct {
		Op, Type, Name, Key string
		Value               *string
	}
	if err := json.Unmarshal(line, &e); err != nil {
		f.t.Errorf("tail printed %.200q: %v", line, err)
	}
	switch id := [3]string{e.Type, e.Name, e.Key}; {
	case e.Op == "reset":
		f.values = map[[3]string]string{}
		f.synced = false
		f.newest = 0
	case e.Op == "synced":
		f.synced = true
		f.lastCheck = time.Time{}
	case !strings.HasPrefix(e.Name+e.Key, f.prefix):
	case e.Value == nil:
		delete(f.values, id)
	default:
		f.values[id] = *e.Value
	}
	if e.Op != "synced" && e.Key != f.prefix+"count" {
		return
	}
	// A missing key counts as 0.
	count, _ := strconv.ParseInt(f.values[[3]string{"kv", "", f.prefix + "count"}], 10, 64)
	// While tail repeats events, the rows mix old and new writes. Before a kill it may also have printed
	// part of the write after the newest. So only a count above the newest is checked.
	if f.synced && count > f.newest && time.Since(f.lastCheck) > 200*time.Millisecond {
		if diff := f.diff(f.contents()); diff != "" && !f.t.Failed() {
			f.t.Errorf("after synced, tail's events up to write %d add up wrongly: %s", count, diff)
		}
		f.lastCheck = time.Now()
		f.checks++
	}
	f.newest = max(f.newest, count)
}

func (f *tailChecker) contents() testkit.Contents {
	c := f.emptyContents()
	for _, id := range slices.SortedFunc(maps.Keys(f.values), func(a, b [3]string) int { return strings.Compare(a[2], b[2]) }) {
		switch kind, name, key, value := id[0], id[1], id[2], f.values[id]; kind {
		case "kv":
			c.Keys[key] = value
		case "hash":
			c.Hashes[name][key] = value
		case "zset":
			c.ZSets[name][key] = value
		case "queue":
			c.Queues[name] = append(c.Queues[name], value)
		}
	}
	return c
}

// diffAcknowledged describes how the rows differ from all acknowledged writes, or returns "".
func (f *tailChecker) diffAcknowledged() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.synced {
		return "tail has not printed synced"
	}
	rows := f.contents()
	if have, want := f.count(rows), f.acknowledged.Load(); have != want {
		return fmt.Sprintf("tail has printed %d of %d writes", have, want)
	}
	return f.diff(rows)
}
