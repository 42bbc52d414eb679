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

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestLongTrimAllocatesLittleForEachItem(t *testing.T) {
	const items = 150_000
	r := start(t)
	r.native().fill("qpush q", items, single)
	p := r.resp()
	if each := allocatedBy(func() { p.script("LTRIM q 5 6 => +OK") }) / items; each > 1500 {
		t.Errorf("it allocated %d bytes for each item", each)
	}
	p.script(`LRANGE q 0 -1 => ["5" "6"]`)
}

func TestLongTrimLogsItsPopsFromTheBack(t *testing.T) {
	const items = 70_000
	r := start(t)
	r.native().fill("qpush q", items, single)
	before := r.store.State().Position
	r.resp().script("LTRIM q 0 1 => +OK\n" + `LRANGE q 0 -1 => ["0" "1"]`)
	records, err := r.store.ReadLog(before, 1)
	must(t, err)
	commit, err := binlog.ParseCommit(records[0])
	must(t, err)
	fromTheBack := slices.IsSortedFunc(commit.Changes, func(a, b binlog.Change) int { return b.Row.Key.Compare(a.Row.Key) })
	if len(commit.Changes) != items-2 || !fromTheBack {
		t.Errorf("%d changes, from the back: %v", len(commit.Changes), fromTheBack)
	}
}

func TestDeletingManyNamesGoesInSteps(t *testing.T) {
	r := new(rig)
	sizes := commitSizes(r)
	r.start(t).native().fill("multi_set", 3000, numbered)
	del := []string{"DEL"}
	for i := range 3500 {
		del = append(del, numbered(i)[0])
	}
	sizes()
	if got := r.resp().do(del...); got != ":3000" {
		t.Errorf("DEL: %s", got)
	}
	if got := sizes(); slices.Max(got) > 1100 {
		t.Errorf("changes in each write: %v", got)
	}
}

func TestTransactionCannotHoldTheWriterWithReads(t *testing.T) {
	p := start(t).resp()
	reads := slices.Repeat([][]string{words("STRLEN k")}, 5000)
	p.send(slices.Concat([][]string{words("MULTI"), {"SET", "k", strings.Repeat("v", 1<<20)}}, reads)...)
	for range 2 + len(reads) {
		p.expect("queueing", "+...")
	}
	p.script("EXEC => -ERR a transaction that writes may read at most...\nEXISTS k => :0")
}

// fillWithSlowNames returns a pattern that takes long to match against each name.
func fillWithSlowNames(r *rig, names int) (pattern string) {
	p := r.resp()
	for i := range names {
		p.script("SET " + strings.Repeat("a", 8000) + strconv.Itoa(i) + " v => +OK")
	}
	return "*" + strings.Repeat("a", 500) + "b"
}

func (r *rig) outcomes(name string) (calls, errors uint64) {
	for _, c := range r.server.Stats().Commands {
		if c.Name == name {
			return c.Calls, c.Errors
		}
	}
	return 0, 0
}

func TestLongReadEndsWhenItsClientLeaves(t *testing.T) {
	r := start(t)
	p := r.resp()
	p.send([]string{"KEYS", fillWithSlowNames(r, 500)}, words("SET after 1"))
	p.Close()
	eventually(t, "the write behind it has run", func() bool { return r.native().do("exists", "after") == "ok 1" })
	if calls, failed := r.outcomes("keys"); calls != 1 || failed != 1 {
		t.Errorf("of %d calls, %d were ended early", calls, failed)
	}
}

func TestHalfClosedClientGetsItsLongRead(t *testing.T) {
	r := start(t)
	p := r.resp()
	p.send([]string{"KEYS", fillWithSlowNames(r, 30)}, words("DBSIZE"))
	must(t, p.Conn.(*net.TCPConn).CloseWrite())
	p.expect("KEYS", "[]")
	p.expect("DBSIZE", ":30")
	p.expectClosed()
}

func TestCommandLineGetsIntoAFullPort(t *testing.T) {
	r := &rig{Options: Options{MaxConnections: 1, Passwords: []string{"secret"}}}
	r.node.admin = func(context.Context, []string, func([]byte) error) ([]byte, error) { return []byte("fine"), nil }
	r.start(t).native().script("auth secret => ok 1")
	for range 100 {
		r.native()
	}
	r.native().script("auth secret => ok 1\njet status => ok fine")
	r.native().script("jet status => noauth ...")
	r.native().script("auth secret => ok 1\nget k => error max number of clients reached")
}
