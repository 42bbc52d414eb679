package server

import (
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
)

const smallBudget = 128 << 20

// brisk is a StallTimeout at which idle clients are dropped within a second.
const brisk = 20 * time.Second

func startWithSmallBudget(t *testing.T, stallTimeout time.Duration) *rig {
	if testing.Short() {
		t.Skip("moves hundreds of MB")
	}
	return (&rig{Options: Options{ClientMemory: smallBudget, StallTimeout: stallTimeout}}).start(t)
}

// expectWithinBudget opens n connections that send request and never read. It
// checks the heap until all have been dropped or have nothing more to do, and
// that other clients are served meanwhile.
func expectWithinBudget(t *testing.T, r *rig, n int, request []byte) {
	bystander := r.resp()
	large := strings.Repeat("v", 20<<20)
	before := liveHeap()
	var sent atomic.Int64
	var senders sync.WaitGroup
	defer senders.Wait()
	defer r.server.forEachConn((*conn).abort)
	for range n {
		p := r.resp()
		senders.Go(func() {
			_, _ = p.Write(request) // the server may drop it
			sent.Add(1)
		})
	}
	eventually(t, "the clients have come to rest", func() bool {
		bystander.script(`SET small 1 => +OK` + "\n" + `GET small => "1"`)
		time.Sleep(4 * watchInterval) // a collection in every round would take all the time
		if grown := liveHeap() - before; grown > smallBudget {
			t.Fatalf("the clients hold %d MiB", grown>>20)
		}
		memory := r.server.Stats().Memory
		return sent.Load() == int64(n) && memory.Waiting == 0 && memory.Refusals > 0
	})
	bystander.send([]string{"EXISTS", "small"}, []string{"PING", large})
	bystander.expect("EXISTS", ":1")
	bystander.expectBulk(len(large))
}

// expectBulk reads a long value without keeping it.
func (p *peer) expectBulk(size int) {
	p.t.Helper()
	line, err := p.resp.ReadString('\n')
	if err == nil && line == "$"+strconv.Itoa(size)+"\r\n" {
		_, err = p.resp.Discard(size + 2)
	} else if err == nil {
		p.t.Errorf("got %.100q, want a value of %d bytes", line, size)
	}
	if err != nil {
		p.t.Error(err)
	}
}

func bulk(size int) string {
	return "$" + strconv.Itoa(size) + "\r\n" + strings.Repeat("v", size) + "\r\n"
}

func TestStalledRequestsShareOneBudget(t *testing.T) {
	request := "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n" + bulk(20<<20)
	expectWithinBudget(t, startWithSmallBudget(t, brisk), 8, []byte(request[:len(request)-10]))
}

func TestOpenTransactionsShareOneBudget(t *testing.T) {
	request := "MULTI\r\n" + strings.Repeat("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n"+bulk(100_000), 200)
	expectWithinBudget(t, startWithSmallBudget(t, brisk), 8, []byte(request))
}

func TestUnreadPipelinesShareOneBudget(t *testing.T) {
	request := strings.Repeat("*2\r\n$4\r\nECHO\r\n"+bulk(10_000), 5000)
	expectWithinBudget(t, startWithSmallBudget(t, brisk), 5, []byte(request))
}

func TestUnreadLargeValuesShareOneBudget(t *testing.T) {
	r := startWithSmallBudget(t, brisk)
	r.resp().script("HSET h f " + strings.Repeat("v", 12<<20) + " => :1")
	expectWithinBudget(t, r, 14, []byte("HGETALL h\r\nHGET h f\r\n"))
}

func TestLargeRequestsAndRepliesTakeTurns(t *testing.T) {
	r := startWithSmallBudget(t, 10*patience)
	const size = 10 << 20
	value := strings.Repeat("v", size)
	var clients sync.WaitGroup
	for i := range 6 {
		p := r.resp()
		key := strconv.Itoa(i)
		clients.Go(func() {
			p.send([]string{"RPUSH", key, value, value})
			p.expect("RPUSH", ":2")
			p.send(words("LRANGE "+key+" 0 0"), words("LPOP "+key), words("MULTI"), words("INCR n"), words("LPOP "+key), words("EXEC"))
			p.expectLines("*1")
			p.expectBulk(size)
			p.expectBulk(size)
			p.expectLines("+OK", "+QUEUED", "+QUEUED", "*2")
			p.expect("INCR", ":...")
			p.expectBulk(size)
		})
	}
	clients.Wait()
	r.resp().script(`GET n => "6"` + "\n" + `KEYS * => ["n"]`)
	if stats := r.server.Stats().Memory; stats.Waits == 0 || stats.Refusals > 0 {
		t.Errorf("got %+v, want waits and no refusals", stats)
	}
	r.server.forEachConn((*conn).abort)
	eventually(t, "all memory is back", func() bool { return r.server.Stats().Memory.Used == 0 })
}

func (p *peer) expectLines(lines ...string) {
	p.t.Helper()
	want := strings.Join(lines, "\r\n") + "\r\n"
	got := make([]byte, len(want))
	if _, err := io.ReadFull(p.resp, got); err != nil || string(got) != want {
		p.t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestWhatCanNeverFitIsRefused(t *testing.T) {
	r := startWithSmallBudget(t, patience)
	value := strings.Repeat("v", command.MaxValue)
	const refusal = "-OOM out of memory for clients: this needs 1..."

	p := r.resp() // the request fits, but not with its copy in the transaction
	p.send(words("MULTI"), []string{"MSET", "a", value, "b", value, "c", value[:1<<20]}, words("EXEC"))
	p.expect("MULTI", "+OK")
	p.expect("a call that cannot be queued", refusal)
	p.expect("EXEC", "-EXECABORT ...")

	p.send(words("MULTI"), []string{"SET", "a", value}, []string{"SET", "b", value})
	p.expectLines("+OK", "+QUEUED", "+QUEUED")
	_, _ = io.WriteString(p, "*4\r\n$4\r\nMGET\r\n"+strings.Repeat(bulk(len(value)), 2)+bulk(1<<20)) // it may be cut short
	p.expect("a request that cannot be read", refusal)
	p.expectClosed()
}

func TestTooSmallABudgetIsRefused(t *testing.T) {
	r := start(t)
	if _, err := New(r.store, &r.node, Options{ClientMemory: 1 << 20}); err == nil || !strings.Contains(err.Error(), "--client-memory") {
		t.Fatalf("got %v", err)
	}
}
