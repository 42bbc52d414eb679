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

// commitSizes makes r record how many changes each acknowledged write added.
func commitSizes(r *rig) (taken func() []uint64) {
	var mu sync.Mutex
	var sizes []uint64
	var last uint64
	r.node.acknowledge = func(_ context.Context, pos binlog.Position) error {
		mu.Lock()
		defer mu.Unlock()
		sizes = append(sizes, pos.Seq-last)
		last = pos.Seq
		return nil
	}
	return func() (out []uint64) {
		mu.Lock()
		defer mu.Unlock()
		out = sizes
		sizes = nil
		return out
	}
}

func TestPipelinedWritesShareOneCommit(t *testing.T) {
	r := new(rig)
	sizes := commitSizes(r)
	r.start(t).native().script(`
		set a 1                => ok 1
		multi_zset z a 1 b bad => client_error ...
		incr a                 => ok 2
		qpush q x y            => ok 2
		get a                  => ok 2
		zsize z                => ok 0
		setnx a 3              => ok 0`)
	if got := sizes(); !slices.Equal(got, []uint64{4, 0}) {
		t.Fatalf("changes in each write: %v", got)
	}
}

func TestAnUnacknowledgedWriteIsNotReportedDone(t *testing.T) {
	r := new(rig)
	r.node.acknowledge = func(context.Context, binlog.Position) error { return errors.New("outcome unknown") }
	r.start(t).resp().script(`
		PING    => +PONG
		SET a 1 => -ERR outcome unknown
		DEL b   => -ERR outcome unknown
		MULTI   => +OK
		INCR a  => +QUEUED
		EXEC    => -ERR outcome unknown
		PING    => +PONG`)
}

func TestNodeRefusals(t *testing.T) {
	r := start(t)
	native := r.native()
	resp := r.resp()
	r.node.noWrites.Store(true)
	native.script("set a 1 => client_error write to the master\nflushdb => client_error ...\nget a => not_found")
	resp.script(`
		SET a 1 => -READONLY write to the master
		MULTI   => +OK
		SET a 1 => -READONLY write to the master
		EXEC    => -EXECABORT ...`)
	r.node.noReads.Store(true)
	native.script("get a => error still copying\ndump => error still copying\nping => ok\ninfo => ok ssdb-server ...")
	resp.script("KEYS * => -LOADING still copying\nMULTI => +OK\nGET a => +QUEUED\nEXEC => -LOADING still copying")

	// The engine has the last word if the role changes after the node has agreed.
	r.node.noWrites.Store(false)
	r.store.StepDown()
	resp.script("SET a 1 => -READONLY ...")
}

func TestBulkDeletesGoInSteps(t *testing.T) {
	r := new(rig)
	sizes := commitSizes(r)
	native := r.start(t).native()
	resp := r.resp()
	const n = 2500
	for _, c := range []struct {
		on           *peer
		fill, script string
	}{
		{native, "h", "hclear x => ok 2500\nhsize x => ok 0"},
		{native, "z", "zclear x => ok 2500\nzsize x => ok 0"},
		{native, "q", "qclear x => ok 2500\nqsize x => ok 0"},
		{native, "q", "qtrim_back x 2400 => ok 2400\nqback x => ok 99\nqtrim_front x -1 => ok 100"},
		{native, "z", "zremrangebyscore x 1 2498 => ok 2498\nzpop_front x 5 => ok m0000000 0 m0002499 2499"},
		{native, "z", "zremrangebyrank x 1 -2 => ok 2498\nzpop_back x 5 => ok m0002499 2499 m0000000 0"},
		{resp, "hzq", "SET x 1 => +OK\nSET y 1 => +OK\nDEL y x no => :2\nSET after 1 => +OK\nKEYS * => [\"after\"]"},
		{native, "hzq", "flushdb => ok\nqpush x a => ok 1\nhlist '' '' 1 => ok\nzlist '' '' 1 => ok\nkeys '' '' 1 => ok"},
	} {
		for _, kind := range c.fill {
			if kind == 'q' {
				native.fill("qpush x", n, single)
			} else {
				native.fill(fmt.Sprintf("multi_%cset x", kind), n, numbered)
			}
		}
		sizes()
		c.on.script(c.script)
		if got := sizes(); slices.Max(got) > 1100 {
			t.Errorf("%s: changes in each write: %v", c.script, got)
		}
	}
}

func TestClearEndsWhileOthersFill(t *testing.T) {
	r := new(rig)
	var pusher atomic.Pointer[peer]
	var pushing atomic.Bool
	r.node.acknowledge = func(context.Context, binlog.Position) error {
		if p := pusher.Load(); p != nil && pushing.CompareAndSwap(false, true) {
			p.fill("qpush q", 2000, single) // more than a step takes
			pushing.Store(false)
		}
		return nil
	}
	p := r.start(t).native()
	p.fill("qpush q", 3000, single)
	pusher.Store(r.native())
	p.script("qclear q => ok 7000")
}

// Another client's script runs right after the delete's first commit.
func TestBulkDeletesSpareWhatTheyKeep(t *testing.T) {
	for _, c := range []struct{ fill, first, other, after string }{
		{"qpush x", "LTRIM x 0 1 => +OK", "LTRIM x 0 1 => +OK", `LRANGE x 0 -1 => ["0" "1"]`},
		{"qpush x", "LTRIM x 1200 1201 => +OK", `LPOP x => "1200"`, `LRANGE x 0 -1 => ["1201"]`},
		{"qpush x", "LTRIM x 0 0 => +OK", "RPUSH x new => :2", `LRANGE x 0 -1 => ["0" "new"]`},
		{"qpush x", "FLUSHDB => +OK", "LPUSH x gone a => :...", `RPUSH x b => :2` + "\n" + `LINDEX x 1 => "b"` + "\n" + `LINDEX x -2 => "a"`},
		{"multi_zset x", "ZREMRANGEBYRANK x 0 -3 => :1024", "ZREMRANGEBYRANK x 0 -3 => :1974", `ZRANGE x 0 -1 => ["m0002998" "m0002999"]`},
	} {
		r := new(rig)
		var other atomic.Pointer[peer]
		r.node.acknowledge = func(context.Context, binlog.Position) error {
			if p := other.Swap(nil); p != nil {
				p.script(c.other)
			}
			return nil
		}
		item := numbered
		if c.fill == "qpush x" {
			item = single
		}
		r.start(t).native().fill(c.fill, 3000, item)
		other.Store(r.resp())
		p := r.resp()
		p.script(c.first)
		p.script(c.after)
	}
}

func TestTransactionIsOneCommit(t *testing.T) {
	r := new(rig)
	sizes := commitSizes(r)
	resp := r.start(t).resp()
	r.native().fill("multi_hset h", 3000, numbered)
	sizes()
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
	if got := sizes(); !slices.Equal(got, []uint64{3001}) {
		t.Fatalf("changes in each write: %v", got)
	}
}

func TestReadersSeeWholeTransactions(t *testing.T) {
	r := start(t)
	const writers, rounds = 4, 100
	var wg sync.WaitGroup
	for range writers {
		p := r.resp()
		wg.Go(func() {
			for range rounds {
				p.script("MULTI => +OK\nINCR a => +QUEUED\nINCR b => +QUEUED\nEXEC => [:...")
			}
		})
	}
	defer wg.Wait()
	reader := r.resp()
	last := strconv.Quote(strconv.Itoa(writers * rounds))
	eventually(t, "every increment shows", func() bool {
		a, b, _ := strings.Cut(strings.Trim(reader.do("MGET", "a", "b"), "[]"), " ")
		if a != b {
			t.Fatalf("saw half a transaction: %s, %s", a, b)
		}
		return a == last
	})
}
