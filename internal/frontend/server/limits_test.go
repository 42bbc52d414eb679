// These tests cover malformed input, the limits on sizes and connections, clients that
// do not read their replies, and stopping the server.

package server

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func TestBadInputClosesOnlyItsConnection(t *testing.T) {
	ts := startServer(t)
	otherClient := ts.dialNative()
	for input, want := range map[string]string{
		"3\nset\n1\nk\n33554433\n": "client_error protocol error: " +
			"an argument of 33554433 bytes is over the limit of 33554432",
		"3\ngetk\n":                           "client_error protocol error: expected the end of a line...",
		"*1048577\r\n":                        "-ERR protocol error: the request is over the limit of 1048576 arguments...",
		"*1\r\n$9223372036854775807\r\n":      "-ERR protocol error: invalid length",
		"POST / HTTP/1.1\r\n\r\nFLUSHALL\r\n": "-ERR protocol error: this port does not speak HTTP",
	} {
		// A valid request goes before the bad one, and must still be answered.
		useRESP := want[0] == '-'
		client := dial(t, ts.addr, useRESP)
		validRequest := "4\nincr\n1\nn\n\n"
		validReply := "ok ..."
		if useRESP {
			validRequest = "INCR n\r\n"
			validReply = ":..."
		}
		_, err := client.Write([]byte(validRequest + input))
		must(t, err)
		client.expect("the request before it", validReply)
		client.expect(input, want)
		client.expectClosed()
	}
	otherClient.script("get n => ok 5")
}

func TestLargestValue(t *testing.T) {
	if testing.Short() {
		t.Skip("moves 100 MB")
	}
	ts := startServer(t)
	client := ts.dialNative()
	value := strings.Repeat("0123456789abcdef", spec.MaxValue/16)
	if client.do("set", "k", value) != "ok 1" || client.do("get", "k") != "ok "+value {
		t.Fatal("the value did not come back")
	}
	ts.dialRESP().script(`
		APPEND k x     => -ERR a value may have at most 32 MiB
		MULTI          => +OK
		SET a 1        => +QUEUED
		MGET k k k k k => +QUEUED
		EXEC           => -ERR the reply is too large...
		EXISTS a       => :0`)

	// The server lets the client finish sending a request that is too large, so that
	// the client can read the error.
	client.send([]string{"set", "k", value + "x"})
	client.expect("one byte more", "client_error protocol error...")
}

func TestConnectionLimit(t *testing.T) {
	ts := startServerWith(t, Options{MaxConnections: 1})
	first := ts.dialNative()
	first.script("ping => ok")
	ts.dialRESP().script("PING => -ERR max number of clients reached")
	ts.dialNative().script("ping => error max number of clients reached")
	first.Close()
	eventually(t, "there is room again", func() bool { return ts.dialNative().do("ping") == "ok" })
}

// stalledConnCount counts the connections that are blocked, either on sending a reply
// or in a command that waits. The server reads ahead on exactly those.
func (ts *testServer) stalledConnCount() (n int) {
	ts.server.forEachConn(func(c *conn) {
		c.io.mu.Lock()
		defer c.io.mu.Unlock()
		if c.io.readAheadDone != nil {
			n++
		}
	})
	return n
}

func TestUnreadRepliesHoldNoMemory(t *testing.T) {
	ts := startServer(t)
	writer := ts.dialNative()
	writer.script("set k " + strings.Repeat("v", 100_000) + " => ok 1")
	before := testkit.LiveHeap()

	// Each of these five clients asks for 200 MB or more, and reads none of it.
	manyKeys := slices.Repeat([]string{"k"}, 2000)
	ts.dialRESP().send(repeatRequest("GET k", 2000)...)
	ts.dialNative().send(append(words("multi_get"), manyKeys...))
	ts.dialRESP().send(append(words("multi_get"), manyKeys...))
	scans := repeatRequest("scan '' '' 1", 2000)
	ts.dialRESP().send(slices.Concat([][]string{{"MULTI"}}, scans, [][]string{{"EXEC"}})...)
	ts.dialRESP().send(repeatRequest("SET k x NX GET", 2000)...)

	// The heap is polled, not read once. A stalled connection resumes for a moment when
	// the kernel enlarges its socket's buffer, and its garbage then counts too. That
	// passes, whereas replies that the server had queued would stay in the heap.
	eventually(t, "all five are stuck, and hold under 10 MiB", func() bool {
		return ts.stalledConnCount() == 5 && testkit.LiveHeap()-before <= 10<<20
	})
	writer.script("set other 1 => ok 1")
	ts.server.forEachConn((*conn).abort)
}

func TestClientThatNeverReadsIsDropped(t *testing.T) {
	ts := startServerWith(t, Options{StallTimeout: time.Second})
	client := ts.dialNative()
	client.script("set k " + strings.Repeat("v", 100_000) + " => ok 1")
	client.send(repeatRequest("get k", 2000)...)
	eventually(t, "it is dropped", func() bool { return ts.server.Stats().Connections == 0 })
}

// Most clients write all of a pipeline before they read any reply. This pipeline is
// larger than the socket buffers in both directions, so the server must keep reading
// while it cannot send.
func TestHugePipelineDoesNotDeadlock(t *testing.T) {
	client := startServer(t).dialRESP()
	value := strings.Repeat("v", 10_000)
	requests := slices.Repeat([][]string{{"ECHO", value}}, 3000)
	client.send(append(requests, words("PING"))...)
	_, err := client.resp.Discard(len(requests) * len("$10000\r\n"+value+"\r\n"))
	must(t, err)
	client.expect("the last reply", "+PONG")
}

func TestLongListReplyIsComplete(t *testing.T) {
	ts := startServer(t)
	value := strings.Repeat("v", 1000)
	ts.dialNative().fill("qpush q", 3000, func(int) []string { return []string{value} })
	elements := strings.TrimSpace(strings.Repeat(`"`+value+`" `, 3000))
	ts.dialRESP().script("LRANGE q 0 -1 => [" + elements + "]\nPING => +PONG")
}

func TestStopFinishesWritesInProgress(t *testing.T) {
	ts := new(testServer)
	writeStarted := make(chan struct{})
	finishWrite := make(chan struct{})
	ts.node.acknowledge = func(ctx context.Context, _ binlog.Position) error {
		close(writeStarted)
		<-finishWrite
		return ctx.Err()
	}
	ts.Grace = waitTimeout
	ts.start(t)
	writer := ts.dialNative()
	idle := ts.dialNative()
	waiter := ts.dialNative()
	idle.script("ping => ok")
	waiter.send(words("ping"), words("catchup 0"))
	waiter.expect("ping", "ok")
	writer.send(words("set k v"))
	<-writeStarted

	// The stop begins while the write waits to be acknowledged.
	stopped := make(chan struct{})
	go func() {
		ts.stop()
		close(stopped)
	}()
	idle.expectClosed()
	waiter.expect("catchup", "error not caught up")
	close(finishWrite)
	writer.expect("set", "ok 1")
	writer.expectClosed()
	<-stopped
}

func TestStopAbortsStuckConnections(t *testing.T) {
	ts := &testServer{Options: Options{Grace: 50 * time.Millisecond}}
	ts.node.acknowledge = func(ctx context.Context, _ binlog.Position) error {
		<-ctx.Done()
		return ctx.Err()
	}
	ts.start(t)
	ts.dialNative().send(words("set k " + strings.Repeat("v", 100_000)))
	eventually(t, "the write waits", func() bool { return ts.node.acks.Load() == 1 })
	ts.dialNative().send(repeatRequest("get k", 2000)...)
	eventually(t, "the reader is stuck", func() bool { return ts.stalledConnCount() == 1 })
	ts.stop()
	if open := ts.server.Stats().Connections; open != 0 {
		t.Fatalf("%d connections are left", open)
	}
}
