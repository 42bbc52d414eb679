package server

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
)

func TestBadInputCostsOnlyItsConnection(t *testing.T) {
	r := start(t)
	bystander := r.native()
	for input, want := range map[string]string{
		"3\nset\n1\nk\n33554433\n":            "client_error protocol error: an argument of 33554433 bytes is over the limit of 33554432",
		"3\ngetk\n":                           "client_error protocol error: expected the end of a line...",
		"*1048577\r\n":                        "-ERR protocol error: the request is over the limit of 1048576 arguments...",
		"*1\r\n$9223372036854775807\r\n":      "-ERR protocol error: invalid length",
		"POST / HTTP/1.1\r\n\r\nFLUSHALL\r\n": "-ERR protocol error: this port does not speak HTTP",
	} {
		p := dial(t, r.addr, want[0] == '-')
		good := "4\nincr\n1\nn\n\n"
		reply := "ok ..."
		if want[0] == '-' {
			good = "INCR n\r\n"
			reply = ":..."
		}
		_, err := p.Write([]byte(good + input))
		must(t, err)
		p.expect("the request before it", reply)
		p.expect(input, want)
		p.expectClosed()
	}
	bystander.script("get n => ok 5")
}

func TestLargestValue(t *testing.T) {
	if testing.Short() {
		t.Skip("moves 100 MB")
	}
	r := start(t)
	p := r.native()
	value := strings.Repeat("0123456789abcdef", command.MaxValue/16)
	if p.do("set", "k", value) != "ok 1" || p.do("get", "k") != "ok "+value {
		t.Fatal("the value did not come back")
	}
	r.resp().script(`
		APPEND k x     => -ERR a value may have at most 32 MiB
		MULTI          => +OK
		SET a 1        => +QUEUED
		MGET k k k k k => +QUEUED
		EXEC           => -ERR the reply is too large...
		EXISTS a       => :0`)
	// The client gets to the end of its request, and then reads why it failed.
	p.send([]string{"set", "k", value + "x"})
	p.expect("one byte more", "client_error protocol error...")
}

func TestConnectionLimit(t *testing.T) {
	r := (&rig{Options: Options{MaxConnections: 1}}).start(t)
	first := r.native()
	first.script("ping => ok")
	r.resp().script("PING => -ERR max number of clients reached")
	r.native().script("ping => error max number of clients reached")
	first.Close()
	eventually(t, "there is room again", func() bool { return r.native().do("ping") == "ok" })
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func (r *rig) stalled() (n int) {
	r.server.forEachConn(func(c *conn) {
		c.io.mu.Lock()
		defer c.io.mu.Unlock()
		if c.io.readAheadDone != nil {
			n++
		}
	})
	return n
}

func TestUnreadRepliesHoldNoMemory(t *testing.T) {
	r := start(t)
	writer := r.native()
	writer.script("set k " + strings.Repeat("v", 100_000) + " => ok 1")
	before := liveHeap()
	// Each of these asks for 200 MB or more, and reads none of it.
	many := slices.Repeat([]string{"k"}, 2000)
	r.resp().send(slices.Repeat([][]string{words("GET k")}, 2000)...)
	r.native().send(append(words("multi_get"), many...))
	r.resp().send(append(words("multi_get"), many...))
	r.resp().send(slices.Concat([][]string{words("MULTI")}, slices.Repeat([][]string{words("scan '' '' 1")}, 2000), [][]string{words("EXEC")})...)
	r.resp().send(slices.Repeat([][]string{words("SET k x NX GET")}, 2000)...)
	// A client that looks stuck goes on when the kernel enlarges its socket's buffer,
	// and the heap then counts its garbage too. Queued replies would never go away.
	eventually(t, "all five are stuck, and hold under 10 MiB", func() bool {
		return r.stalled() == 5 && liveHeap()-before <= 10<<20
	})
	writer.script("set other 1 => ok 1")
	r.server.forEachConn((*conn).abort)
}

func TestClientThatNeverReadsIsDropped(t *testing.T) {
	r := (&rig{Options: Options{StallTimeout: time.Second}}).start(t)
	p := r.native()
	p.script("set k " + strings.Repeat("v", 100_000) + " => ok 1")
	p.send(slices.Repeat([][]string{words("get k")}, 2000)...)
	eventually(t, "it is dropped", func() bool { return r.server.Stats().Connections == 0 })
}

// Most clients write all of a pipeline before they read. This one is larger than
// the sockets' buffers in both directions.
func TestHugePipelineDoesNotDeadlock(t *testing.T) {
	p := start(t).resp()
	value := strings.Repeat("v", 10_000)
	requests := slices.Repeat([][]string{{"ECHO", value}}, 3000)
	p.send(append(requests, words("PING"))...)
	_, err := p.resp.Discard(len(requests) * len("$10000\r\n"+value+"\r\n"))
	must(t, err)
	p.expect("the last reply", "+PONG")
}

func TestLongListIsWhole(t *testing.T) {
	r := start(t)
	value := strings.Repeat("v", 1000)
	r.native().fill("qpush q", 3000, func(int) []string { return []string{value} })
	r.resp().script("LRANGE q 0 -1 => [" + strings.TrimSpace(strings.Repeat(`"`+value+`" `, 3000)) + "]\nPING => +PONG")
}

func TestStopFinishesWritesUnderWay(t *testing.T) {
	r := new(rig)
	entered := make(chan struct{})
	release := make(chan struct{})
	r.node.acknowledge = func(ctx context.Context, _ binlog.Position) error {
		close(entered)
		<-release
		return ctx.Err()
	}
	r.Grace = patience
	writer := r.start(t).native()
	idle := r.native()
	waiter := r.native()
	idle.script("ping => ok")
	waiter.send(words("ping"), words("catchup 0"))
	waiter.expect("ping", "ok")
	writer.send(words("set k v"))
	<-entered
	stopped := make(chan struct{})
	go func() {
		r.stop()
		close(stopped)
	}()
	idle.expectClosed()
	waiter.expect("catchup", "error not caught up")
	close(release)
	writer.expect("set", "ok 1")
	writer.expectClosed()
	<-stopped
}

func TestStopCutsOffWhatIsStuck(t *testing.T) {
	r := &rig{Options: Options{Grace: 50 * time.Millisecond}}
	r.node.acknowledge = func(ctx context.Context, _ binlog.Position) error {
		<-ctx.Done()
		return ctx.Err()
	}
	r.start(t).native().send(words("set k " + strings.Repeat("v", 100_000)))
	eventually(t, "the write waits", func() bool { return r.node.acks.Load() == 1 })
	r.native().send(slices.Repeat([][]string{words("get k")}, 2000)...)
	eventually(t, "the reader is stuck", func() bool { return r.stalled() == 1 })
	r.stop()
	if open := r.server.Stats().Connections; open != 0 {
		t.Fatalf("%d connections are left", open)
	}
}
