// These tests check that all clients together stay within the memory budget, whatever
// they send and however slowly they read.

package server

import (
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

const smallBudget = 128 << 20

// shortStallTimeout is a StallTimeout at which a client that idly holds memory is
// dropped within a second. The budget allows it a twentieth of the timeout.
const shortStallTimeout = 20 * time.Second

func startWithSmallBudget(t *testing.T, stallTimeout time.Duration) *testServer {
	if testing.Short() {
		t.Skip("moves hundreds of MB")
	}
	return startServerWith(t, Options{ClientMemory: smallBudget, StallTimeout: stallTimeout})
}

// expectWithinBudget opens n connections that send request and never read. It
// checks the heap until all have been dropped or have nothing more to do, and
// that other clients are served meanwhile.
func expectWithinBudget(t *testing.T, ts *testServer, n int, request []byte) {
	otherClient := ts.dialRESP()
	large := strings.Repeat("v", 20<<20)
	before := testkit.LiveHeap()
	var sent atomic.Int64
	var senders sync.WaitGroup
	defer senders.Wait()
	defer ts.server.forEachConn((*conn).abort)
	for range n {
		client := ts.dialRESP()
		senders.Go(func() {
			_, _ = client.Write(request) // This fails if the server drops the client.
			sent.Add(1)
		})
	}

	eventually(t, "every client has sent its request or been dropped", func() bool {
		otherClient.script(`SET small 1 => +OK` + "\n" + `GET small => "1"`)
		// Without this pause, the garbage collections would use all the CPU.
		time.Sleep(4 * watchInterval)
		testkit.RequireHeapGrowthWithin(t, before, smallBudget)
		memory := ts.server.Stats().Memory
		return sent.Load() == int64(n) && memory.Waiting == 0 && memory.Refusals > 0
	})
	otherClient.send([]string{"EXISTS", "small"}, []string{"PING", large})
	otherClient.expect("EXISTS", ":1")
	otherClient.expectBulk(len(large))
}

// expectBulk reads a long value without keeping it.
func (c *testClient) expectBulk(size int) {
	c.t.Helper()
	line, err := c.resp.ReadString('\n')
	if err == nil && line == "$"+strconv.Itoa(size)+"\r\n" {
		_, err = c.resp.Discard(size + 2)
	} else if err == nil {
		c.t.Errorf("got %.100q, want a value of %d bytes", line, size)
	}
	if err != nil {
		c.t.Error(err)
	}
}

// encodedBulk returns a RESP bulk string with a value of the given size.
func encodedBulk(size int) string {
	return "$" + strconv.Itoa(size) + "\r\n" + strings.Repeat("v", size) + "\r\n"
}

func TestStalledRequestsShareOneBudget(t *testing.T) {
	request := "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n" + encodedBulk(20<<20)
	expectWithinBudget(t, startWithSmallBudget(t, shortStallTimeout), 8, []byte(request[:len(request)-10]))
}

func TestOpenTransactionsShareOneBudget(t *testing.T) {
	request := "MULTI\r\n" + strings.Repeat("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n"+encodedBulk(100_000), 200)
	expectWithinBudget(t, startWithSmallBudget(t, shortStallTimeout), 8, []byte(request))
}

func TestUnreadPipelinesShareOneBudget(t *testing.T) {
	request := strings.Repeat("*2\r\n$4\r\nECHO\r\n"+encodedBulk(10_000), 5000)
	expectWithinBudget(t, startWithSmallBudget(t, shortStallTimeout), 5, []byte(request))
}

func TestUnreadLargeValuesShareOneBudget(t *testing.T) {
	ts := startWithSmallBudget(t, shortStallTimeout)
	ts.dialRESP().script("HSET h f " + strings.Repeat("v", 12<<20) + " => :1")
	expectWithinBudget(t, ts, 14, []byte("HGETALL h\r\nHGET h f\r\n"))
}

func TestLargeRequestsAndRepliesTakeTurns(t *testing.T) {
	ts := startWithSmallBudget(t, 10*waitTimeout)
	const size = 10 << 20
	value := strings.Repeat("v", size)
	var clients sync.WaitGroup
	for i := range 6 {
		client := ts.dialRESP()
		key := strconv.Itoa(i)
		clients.Go(func() {
			client.send([]string{"RPUSH", key, value, value})
			client.expect("RPUSH", ":2")
			client.send(words("LRANGE "+key+" 0 0"), words("LPOP "+key),
				words("MULTI"), words("INCR n"), words("LPOP "+key), words("EXEC"))
			client.expectLines("*1")
			client.expectBulk(size)
			client.expectBulk(size)
			client.expectLines("+OK", "+QUEUED", "+QUEUED", "*2")
			client.expect("INCR", ":...")
			client.expectBulk(size)
		})
	}
	clients.Wait()
	ts.dialRESP().script(`GET n => "6"` + "\n" + `KEYS * => ["n"]`)
	if stats := ts.server.Stats().Memory; stats.Waits == 0 || stats.Refusals > 0 {
		t.Errorf("got %+v, want waits and no refusals", stats)
	}
	ts.server.forEachConn((*conn).abort)
	eventually(t, "all memory is back", func() bool { return ts.server.Stats().Memory.Used == 0 })
}

// expectLines checks the next lines of RESP as they are sent, without parsing them.
func (c *testClient) expectLines(lines ...string) {
	c.t.Helper()
	want := strings.Join(lines, "\r\n") + "\r\n"
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c.resp, got); err != nil || string(got) != want {
		c.t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestRequestLargerThanTheBudgetIsRefused(t *testing.T) {
	ts := startWithSmallBudget(t, waitTimeout)
	value := strings.Repeat("v", spec.MaxValue)
	const refusal = "-OOM out of memory for clients: this needs 1..."

	// This request fits in the budget, but not together with the copy that the
	// transaction keeps of it.
	client := ts.dialRESP()
	client.send(words("MULTI"), []string{"MSET", "a", value, "b", value, "c", value[:1<<20]}, words("EXEC"))
	client.expect("MULTI", "+OK")
	client.expect("a call that cannot be queued", refusal)
	client.expect("EXEC", "-EXECABORT ...")

	client.send(words("MULTI"), []string{"SET", "a", value}, []string{"SET", "b", value})
	client.expectLines("+OK", "+QUEUED", "+QUEUED")
	tooLarge := "*4\r\n$4\r\nMGET\r\n" + strings.Repeat(encodedBulk(len(value)), 2) + encodedBulk(1<<20)
	_, _ = io.WriteString(client, tooLarge) // The server may close the connection before the end.
	client.expect("a request that cannot be read", refusal)
	client.expectClosed()
}

func TestTooSmallABudgetIsRefused(t *testing.T) {
	ts := startServer(t)
	_, err := New(ts.store, &ts.node, Options{ClientMemory: 1 << 20})
	if err == nil || !strings.Contains(err.Error(), "--client-memory") {
		t.Fatalf("got %v", err)
	}
}
