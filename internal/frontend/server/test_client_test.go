// This file has the client with which the tests talk to the server. Start reading at script.

package server

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/redcon"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// connTimeout is the deadline of a test's connections.
const connTimeout = 5 * waitTimeout

// A testClient is a connection that speaks either SSDB's native protocol or RESP.
// It returns replies as text, so that a test can write what it expects in a script.
type testClient struct {
	net.Conn
	t testing.TB
	// Exactly one of native and resp is set.
	native *protocol.Client
	resp   *bufio.Reader
}

func dial(t testing.TB, addr string, useRESP bool) *testClient {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(connTimeout)))
	if useRESP {
		return &testClient{Conn: conn, t: t, resp: bufio.NewReader(conn)}
	}
	return &testClient{Conn: conn, t: t, native: protocol.NewClient(conn)}
}

func (ts *testServer) dialNative() *testClient { return dial(ts.t, ts.addr, false) }

func (ts *testServer) dialRESP() *testClient { return dial(ts.t, ts.addr, true) }

// send sends the requests as one pipeline, with a single write.
func (c *testClient) send(requests ...[]string) {
	c.t.Helper()
	var out []byte
	for _, args := range requests {
		if c.native != nil {
			out = protocol.AppendPacket(out, args...)
			continue
		}
		out = redcon.AppendArray(out, len(args))
		for _, arg := range args {
			out = redcon.AppendBulkString(out, arg)
		}
	}
	_, err := c.Write(out)
	must(c.t, err)
}

// receive returns the next reply as text. A native reply is its blocks, separated by
// spaces. A RESP reply is +OK, -ERR text, :1, "bulk", nil, nil[] or [elements].
func (c *testClient) receive() string {
	c.t.Helper()
	if c.native != nil {
		reply, err := c.native.ReceiveReply()
		must(c.t, err)
		return strings.Join(append([]string{reply.Status}, reply.Values...), " ")
	}

	line, err := c.resp.ReadString('\n')
	must(c.t, err)
	line = strings.TrimSuffix(line, "\r\n")
	n, _ := strconv.Atoi(line[1:])
	switch {
	case line == "$-1":
		return "nil"
	case line == "*-1":
		return "nil[]"
	case line[0] == '$':
		bulk := make([]byte, n+2)
		_, err := io.ReadFull(c.resp, bulk)
		must(c.t, err)
		return strconv.Quote(string(bulk[:n]))
	case line[0] == '*':
		elements := make([]string, n)
		for i := range elements {
			elements[i] = c.receive()
		}
		return "[" + strings.Join(elements, " ") + "]"
	}
	return line
}

func (c *testClient) do(args ...string) string {
	c.t.Helper()
	c.send(args)
	return c.receive()
}

// words splits a line at spaces. A word of two single quotes becomes the empty string.
func words(line string) []string {
	args := strings.Fields(line)
	for i, arg := range args {
		if arg == "''" {
			args[i] = ""
		}
	}
	return args
}

// repeatRequest returns a pipeline of count copies of one request.
func repeatRequest(line string, count int) [][]string {
	return slices.Repeat([][]string{words(line)}, count)
}

// expect checks the next reply. If want ends in "...", the reply need only begin
// with the rest of it. label names the request in the failure message.
func (c *testClient) expect(label, want string) {
	c.t.Helper()
	got := c.receive()
	prefix, isPrefix := strings.CutSuffix(want, "...")
	matches := got == want || isPrefix && strings.HasPrefix(got, prefix)
	if !matches {
		c.t.Errorf("%.100s: got %.300q, want %.300q", label, got, want)
	}
}

// script sends lines of "request => reply" as one pipeline, and checks the replies.
func (c *testClient) script(text string) {
	c.t.Helper()
	var requests [][]string
	var wants []string
	for line := range strings.Lines(strings.TrimSpace(text)) {
		request, want, _ := strings.Cut(line, "=>")
		requests = append(requests, words(request))
		wants = append(wants, strings.TrimSpace(want))
	}
	c.send(requests...)
	for i, want := range wants {
		c.expect(strings.Join(requests[i], " "), want)
	}
}

// expectClosed waits for the server to close the connection without a further reply.
func (c *testClient) expectClosed() {
	c.t.Helper()
	var err error
	if c.native != nil {
		_, err = c.native.Receive()
	} else {
		_, err = c.resp.ReadByte()
	}
	netErr, isNetErr := errors.AsType[net.Error](err)
	timedOut := isNetErr && netErr.Timeout()
	if err == nil || timedOut {
		c.t.Errorf("the connection is still open: %v", err)
	}
}

// fill writes the items 0 to n-1 with a native command that takes many items, such
// as "qpush q". item returns the arguments for one item.
func (c *testClient) fill(command string, n int, item func(i int) []string) {
	c.t.Helper()
	const itemsPerRequest = 1000
	for from := 0; from < n; from += itemsPerRequest {
		args := words(command)
		for i := from; i < min(n, from+itemsPerRequest); i++ {
			args = append(args, item(i)...)
		}
		// The deadline is renewed, because a benchmark's fills can outlast it.
		must(c.t, c.SetDeadline(time.Now().Add(connTimeout)))
		c.send(args)
		c.expect(command, "ok...")
	}
}

// numberedPair returns a key and a value for fill, such as m0000007 and 7.
func numberedPair(i int) []string { return []string{fmt.Sprintf("m%07d", i), strconv.Itoa(i)} }

// numberedItem returns a queue's item for fill, which is just its number.
func numberedItem(i int) []string { return []string{strconv.Itoa(i)} }
