// These tests check how writes are grouped into commits, and what a client sees when
// the node refuses a write or does not acknowledge it.

package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// maxChangesPerStep is the most changes that one commit of a bulk delete may have.
const maxChangesPerStep = 1100

// recordCommitSizes makes ts record the number of changes in each acknowledged write.
// Call it before the server starts. takeSizes returns what has been recorded since
// it was last called.
func recordCommitSizes(ts *testServer) (takeSizes func() []uint64) {
	var mu sync.Mutex
	var sizes []uint64
	var lastSeq uint64
	ts.node.acknowledge = func(_ context.Context, pos binlog.Position) error {
		mu.Lock()
		defer mu.Unlock()
		sizes = append(sizes, pos.Seq-lastSeq)
		lastSeq = pos.Seq
		return nil
	}
	return func() []uint64 {
		mu.Lock()
		defer mu.Unlock()
		taken := sizes
		sizes = nil
		return taken
	}
}

func TestPipelinedWritesShareOneCommit(t *testing.T) {
	ts := new(testServer)
	takeSizes := recordCommitSizes(ts)
	ts.start(t)
	ts.dialNative().script(`
		set a 1                => ok 1
		multi_zset z a 1 b bad => client_error ...
		incr a                 => ok 2
		qpush q x y            => ok 2
		get a                  => ok 2
		zsize z                => ok 0
		setnx a 3              => ok 0`)
	if got := takeSizes(); !slices.Equal(got, []uint64{4, 0}) {
		t.Fatalf("changes in each write: %v", got)
	}
}

func TestUnacknowledgedWriteGetsAnErrorReply(t *testing.T) {
	ts := new(testServer)
	ts.node.acknowledge = func(context.Context, binlog.Position) error { return errors.New("outcome unknown") }
	ts.start(t)
	ts.dialRESP().script(`
		PING    => +PONG
		SET a 1 => -ERR outcome unknown
		DEL b   => -ERR outcome unknown
		MULTI   => +OK
		INCR a  => +QUEUED
		EXEC    => -ERR outcome unknown
		PING    => +PONG`)
}

func TestNodeRefusals(t *testing.T) {
	ts := startServer(t)
	native := ts.dialNative()
	resp := ts.dialRESP()
	ts.node.refuseWrites.Store(true)
	native.script(`
		set a 1 => client_error write to the master
		flushdb => client_error ...
		get a   => not_found`)
	resp.script(`
		SET a 1 => -READONLY write to the master
		MULTI   => +OK
		SET a 1 => -READONLY write to the master
		EXEC    => -EXECABORT ...`)

	ts.node.refuseReads.Store(true)
	native.script(`
		get a => error still copying
		dump  => error still copying
		ping  => ok
		info  => ok ssdb-server ...`)
	resp.script(`
		KEYS * => -LOADING still copying
		MULTI  => +OK
		GET a  => +QUEUED
		EXEC   => -LOADING still copying`)

	// If the role changes after the node has admitted a write, the engine still refuses it.
	ts.node.refuseWrites.Store(false)
	ts.store.StepDown()
	resp.script("SET a 1 => -READONLY ...")
}

func TestBulkDeletesTakeSeveralCommits(t *testing.T) {
	ts := new(testServer)
	takeSizes := recordCommitSizes(ts)
	ts.start(t)
	native := ts.dialNative()
	resp := ts.dialRESP()
	const n = 2500
	for _, c := range []struct {
		client *testClient
		// fill has a letter for each container to fill first: h for a hash, z for a
		// sorted set and q for a queue.
		fill   string
		script string
	}{
		{
			client: native,
			fill:   "h",
			script: "hclear x => ok 2500\nhsize x => ok 0",
		},
		{
			client: native,
			fill:   "z",
			script: "zclear x => ok 2500\nzsize x => ok 0",
		},
		{
			client: native,
			fill:   "q",
			script: "qclear x => ok 2500\nqsize x => ok 0",
		},
		{
			client: native,
			fill:   "q",
			script: "qtrim_back x 2400 => ok 2400\nqback x => ok 99\nqtrim_front x -1 => ok 100",
		},
		{
			client: native,
			fill:   "z",
			script: "zremrangebyscore x 1 2498 => ok 2498\nzpop_front x 5 => ok m0000000 0 m0002499 2499",
		},
		{
			client: native,
			fill:   "z",
			script: "zremrangebyrank x 1 -2 => ok 2498\nzpop_back x 5 => ok m0002499 2499 m0000000 0",
		},
		{
			client: resp,
			fill:   "hzq",
			script: "SET x 1 => +OK\nSET y 1 => +OK\nDEL y x no => :2\nSET after 1 => +OK\nKEYS * => [\"after\"]",
		},
		{
			client: native,
			fill:   "hzq",
			script: "flushdb => ok\nqpush x a => ok 1\nhlist '' '' 1 => ok\nzlist '' '' 1 => ok\nkeys '' '' 1 => ok",
		},
	} {
		for _, kind := range c.fill {
			if kind == 'q' {
				native.fill("qpush x", n, numberedItem)
			} else {
				native.fill(fmt.Sprintf("multi_%cset x", kind), n, numberedPair)
			}
		}
		takeSizes()
		c.client.script(c.script)
		if got := takeSizes(); slices.Max(got) > maxChangesPerStep {
			t.Errorf("%s: changes in each write: %v", c.script, got)
		}
	}
}

func TestClearFinishesWhileOthersPush(t *testing.T) {
	ts := new(testServer)
	// After each step of the delete, another client pushes more items. The flag keeps
	// the commits of those pushes from causing further pushes.
	var pusher atomic.Pointer[testClient]
	var pushing atomic.Bool
	ts.node.acknowledge = func(context.Context, binlog.Position) error {
		if client := pusher.Load(); client != nil && pushing.CompareAndSwap(false, true) {
			client.fill("qpush q", 2000, numberedItem) // This is more than one step of qclear removes.
			pushing.Store(false)
		}
		return nil
	}
	ts.start(t)
	client := ts.dialNative()
	client.fill("qpush q", 3000, numberedItem)
	pusher.Store(ts.dialNative())
	client.script("qclear q => ok 7000")
}

// In each case, another client runs the concurrent script right after the first commit
// of the bulk delete. The check then shows which rows are left.
func TestBulkDeletesKeepTheRightRowsUnderConcurrentWrites(t *testing.T) {
	for _, c := range []struct{ fill, bulkDelete, concurrent, check string }{
		{
			fill:       "qpush x",
			bulkDelete: "LTRIM x 0 1 => +OK",
			concurrent: "LTRIM x 0 1 => +OK",
			check:      `LRANGE x 0 -1 => ["0" "1"]`,
		},
		{
			fill:       "qpush x",
			bulkDelete: "LTRIM x 1200 1201 => +OK",
			concurrent: `LPOP x => "1200"`,
			check:      `LRANGE x 0 -1 => ["1201"]`,
		},
		{
			fill:       "qpush x",
			bulkDelete: "LTRIM x 0 0 => +OK",
			concurrent: "RPUSH x new => :2",
			check:      `LRANGE x 0 -1 => ["0" "new"]`,
		},
		{
			fill:       "qpush x",
			bulkDelete: "FLUSHDB => +OK",
			concurrent: "LPUSH x gone a => :...",
			check:      "RPUSH x b => :2\nLINDEX x 1 => \"b\"\nLINDEX x -2 => \"a\"",
		},
		{
			fill:       "multi_zset x",
			bulkDelete: "ZREMRANGEBYRANK x 0 -3 => :1024",
			concurrent: "ZREMRANGEBYRANK x 0 -3 => :1974",
			check:      `ZRANGE x 0 -1 => ["m0002998" "m0002999"]`,
		},
	} {
		ts := new(testServer)
		var other atomic.Pointer[testClient]
		ts.node.acknowledge = func(context.Context, binlog.Position) error {
			if client := other.Swap(nil); client != nil {
				client.script(c.concurrent)
			}
			return nil
		}
		item := numberedPair
		if c.fill == "qpush x" {
			item = numberedItem
		}
		ts.start(t)
		ts.dialNative().fill(c.fill, 3000, item)
		other.Store(ts.dialRESP())
		client := ts.dialRESP()
		client.script(c.bulkDelete)
		client.script(c.check)
	}
}

func TestTransactionIsOneCommit(t *testing.T) {
	ts := new(testServer)
	takeSizes := recordCommitSizes(ts)
	ts.start(t)
	resp := ts.dialRESP()
	ts.dialNative().fill("multi_hset h", 3000, numberedPair)
	takeSizes()
	resp.script(`
		MULTI          => +OK
		DEL h          => +QUEUED
		ZADD z 1 a 2.5 b => +QUEUED
		qpush q a      => +QUEUED
		KEYS *         => +QUEUED
		EXEC           => [:1 -ERR scores are 64-bit integers here; scale fractions up to whole numbers ["1"] ["q"]]
		MULTI          => +OK
		WAIT 1 0       => -ERR Command not allowed inside a transaction
		EXEC           => -EXECABORT ...
		WATCH k        => -ERR WATCH is not supported...`)
	if got := takeSizes(); !slices.Equal(got, []uint64{3001}) {
		t.Fatalf("changes in each write: %v", got)
	}
}

func TestReadersNeverSeePartOfATransaction(t *testing.T) {
	ts := startServer(t)
	const writers, rounds = 4, 100
	var wg sync.WaitGroup
	for range writers {
		client := ts.dialRESP()
		wg.Go(func() {
			for range rounds {
				client.script(`
					MULTI  => +OK
					INCR a => +QUEUED
					INCR b => +QUEUED
					EXEC   => [:...`)
			}
		})
	}
	defer wg.Wait()
	reader := ts.dialRESP()
	last := strconv.Quote(strconv.Itoa(writers * rounds))
	eventually(t, "every increment shows", func() bool {
		a, b, _ := strings.Cut(strings.Trim(reader.do("MGET", "a", "b"), "[]"), " ")
		if a != b {
			t.Fatalf("saw half a transaction: %s, %s", a, b)
		}
		return a == last
	})
}
