// These tests check that a command with much work to do uses little memory, does not
// block other clients, and ends when its client leaves. They also check that an operator
// can still reach a server that has no connection to spare.

package server

import (
	"context"
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// allocatedBy returns the bytes that the process allocates while work runs.
func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestLongTrimAllocatesLittleForEachItem(t *testing.T) {
	const items = 150_000
	ts := startServer(t)
	ts.dialNative().fill("qpush q", items, numberedItem)
	client := ts.dialRESP()
	allocated := allocatedBy(func() { client.script("LTRIM q 5 6 => +OK") })
	if each := allocated / items; each > 1500 {
		t.Errorf("it allocated %d bytes for each item", each)
	}
	client.script(`LRANGE q 0 -1 => ["5" "6"]`)
}

func TestLongTrimLogsItsPopsFromTheBack(t *testing.T) {
	const items = 70_000
	ts := startServer(t)
	ts.dialNative().fill("qpush q", items, numberedItem)
	before := ts.store.State().Position
	ts.dialRESP().script("LTRIM q 0 1 => +OK\n" + `LRANGE q 0 -1 => ["0" "1"]`)

	records, err := ts.store.ReadLog(before, 1)
	must(t, err)
	commit, err := binlog.ParseCommit(records[0])
	must(t, err)
	fromTheBack := slices.IsSortedFunc(commit.Changes, func(a, b binlog.Change) int {
		return b.Row.Key.Compare(a.Row.Key)
	})
	if len(commit.Changes) != items-2 || !fromTheBack {
		t.Errorf("%d changes, from the back: %v", len(commit.Changes), fromTheBack)
	}
}

func TestDeletingManyNamesTakesSeveralCommits(t *testing.T) {
	ts := new(testServer)
	takeSizes := recordCommitSizes(ts)
	ts.start(t)
	ts.dialNative().fill("multi_set", 3000, numberedPair)
	del := []string{"DEL"}
	for i := range 3500 {
		del = append(del, numberedPair(i)[0])
	}
	takeSizes() // This discards the commits of the fill.
	if got := ts.dialRESP().do(del...); got != ":3000" {
		t.Errorf("DEL: %s", got)
	}
	if got := takeSizes(); slices.Max(got) > maxChangesPerStep {
		t.Errorf("changes in each write: %v", got)
	}
}

func TestTransactionCannotHoldTheWriterWithReads(t *testing.T) {
	client := startServer(t).dialRESP()
	reads := repeatRequest("STRLEN k", 5000)
	client.send(slices.Concat([][]string{words("MULTI"), {"SET", "k", strings.Repeat("v", 1<<20)}}, reads)...)
	for range 2 + len(reads) {
		client.expect("queueing", "+...")
	}
	client.script("EXEC => -ERR a transaction that writes may read at most...\nEXISTS k => :0")
}

// fillWithSlowNames writes keys with very long names, and returns a pattern that
// takes a long time to match against each of them.
func fillWithSlowNames(ts *testServer, names int) (pattern string) {
	client := ts.dialRESP()
	for i := range names {
		client.script("SET " + strings.Repeat("a", 8000) + strconv.Itoa(i) + " v => +OK")
	}
	return "*" + strings.Repeat("a", 500) + "b"
}

// commandCounts returns how often a command has been called, and how often it failed.
func (ts *testServer) commandCounts(name string) (calls, errors uint64) {
	for _, c := range ts.server.Stats().Commands {
		if c.Name == name {
			return c.Calls, c.Errors
		}
	}
	return 0, 0
}

func TestLongReadEndsWhenItsClientLeaves(t *testing.T) {
	ts := startServer(t)
	client := ts.dialRESP()
	pattern := fillWithSlowNames(ts, 500)
	client.send([]string{"KEYS", pattern}, words("SET after 1"))
	client.Close()
	eventually(t, "the write behind it has run", func() bool { return ts.dialNative().do("exists", "after") == "ok 1" })
	if calls, failed := ts.commandCounts("keys"); calls != 1 || failed != 1 {
		t.Errorf("of %d calls, %d were ended early", calls, failed)
	}
}

func TestHalfClosedClientGetsItsLongRead(t *testing.T) {
	ts := startServer(t)
	client := ts.dialRESP()
	pattern := fillWithSlowNames(ts, 30)
	client.send([]string{"KEYS", pattern}, words("DBSIZE"))
	must(t, client.Conn.(*net.TCPConn).CloseWrite())
	client.expect("KEYS", "[]")
	client.expect("DBSIZE", ":30")
	client.expectClosed()
}

func TestAdminCommandsWorkAtTheConnectionLimit(t *testing.T) {
	ts := &testServer{Options: Options{MaxConnections: 1, Passwords: []string{"secret"}}}
	ts.node.admin = func(context.Context, []string, func([]byte) error) ([]byte, error) {
		return []byte("fine"), nil
	}
	ts.start(t)
	ts.dialNative().script("auth secret => ok 1")

	// Idle connections beyond the limit must not keep the command line out.
	for range 100 {
		ts.dialNative()
	}
	ts.dialNative().script("auth secret => ok 1\njet status => ok fine")
	ts.dialNative().script("jet status => noauth ...")
	ts.dialNative().script("auth secret => ok 1\nget k => error max number of clients reached")
}
