package syncserver

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/servercmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/frontend/server"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// node is the least server that these tests need: a store, a Server, and the client port
// in front of them. It has no feed.
type node struct {
	command.Node
	*Server
	t      *testing.T
	addr   string
	client *protocol.Client
	dir    string
	disk   *testkit.LossyJournal
	port   *server.Server
	stop   func()
}

func (*node) AdmitRead() error                                   { return nil }
func (*node) AdmitWrite() error                                  { return nil }
func (*node) Acknowledge(context.Context, binlog.Position) error { return nil }

func (n *node) Info() servercmd.NodeInfo {
	return servercmd.NodeInfo{MaxSeq: n.store.State().Position.Seq}
}

func (n *node) Stream(ctx context.Context, conn net.Conn, args [][]byte) error {
	return n.Serve(ctx, conn, args)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLeadingStore(t *testing.T, lead engine.LeadOptions) *engine.Engine {
	store, err := engine.Open(t.TempDir(), engine.Options{})
	check(t, err)
	t.Cleanup(func() { store.Close() })
	_, err = store.Lead(lead)
	check(t, err)
	return store
}

func runInBackground(t *testing.T, run func(context.Context)) {
	var wg sync.WaitGroup
	wg.Go(func() { run(t.Context()) })
	t.Cleanup(wg.Wait)
}

func startNode(t *testing.T, lead engine.LeadOptions) *node {
	return startNodeIn(t, t.TempDir(), testkit.FreeAddr(t), lead)
}

func startNodeIn(t *testing.T, dir, addr string, lead engine.LeadOptions) *node {
	listener, err := net.Listen("tcp", addr)
	check(t, err)
	disk := new(testkit.LossyJournal)
	store, err := engine.Open(dir, engine.Options{Store: leveldb.Options{WrapFiles: disk.Wrap}})
	check(t, err)
	t.Cleanup(func() { store.Close() })
	_, err = store.Lead(lead)
	check(t, err)

	log := slog.New(slog.DiscardHandler)
	n := &node{Server: New(store, 0, log), t: t, addr: addr, dir: dir, disk: disk}
	port, err := server.New(n.store, n, server.Options{
		Logger: log, Grace: time.Millisecond, ClientMemory: server.MinClientMemory, StallTimeout: 20 * time.Second,
	})
	check(t, err)
	n.port = port

	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { _ = port.Serve(ctx, listener) })
	wg.Go(func() { _ = n.Run(ctx) })
	n.stop = func() {
		cancel()
		wg.Wait()
		store.Close()
	}
	t.Cleanup(n.stop)
	n.client = n.dial()
	return n
}

func (n *node) dial() *protocol.Client {
	c, err := protocol.Dial(n.t.Context(), n.addr, protocol.DialOptions{})
	check(n.t, err)
	check(n.t, c.SetDeadline(time.Now().Add(2*time.Minute)))
	n.t.Cleanup(func() { c.Close() })
	return c
}

func (n *node) do(args ...string) {
	n.t.Helper()
	_, err := n.client.Do(n.t.Context(), args...)
	check(n.t, err)
}

// fill writes rows of every type. It adds keys with deadlines, and sorted sets that come
// after SSDB's expiry set in the order of rows and in the order of names.
func (n *node) fill(size int) {
	testkit.Fill(n.t, n.client, size)
	n.do("setx", "bb", "1", "1000")
	n.do("setx", "c", "2", "2000")
	n.do("zset", "a name longer than the set of deadlines", "m", "-5")
	n.do("zset", "\xff\xff\xff\xff\xff\xff", "m", "5")
	n.do("qpop_front", "aa")
}

// wantContents fails unless got is exactly what the node's store holds.
func (n *node) wantContents(got testkit.Contents) {
	n.t.Helper()
	if diff := got.Diff(testkit.EngineContents(n.t, n.store)); diff != "" {
		n.t.Fatal(diff)
	}
}

// eventually waits up to a minute for ok to return true.
func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for !ok() {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for ", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
