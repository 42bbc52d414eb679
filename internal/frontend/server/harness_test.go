package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/redcon"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// patience bounds every wait for something that must happen.
const patience = time.Minute

// testNode stands where the daemon would. Hooks are set before the server starts.
type testNode struct {
	noReads, noWrites atomic.Bool
	acks              atomic.Int64
	info              atomic.Pointer[command.Info]

	acknowledge func(context.Context, binlog.Position) error
	wait        func(context.Context, binlog.Position, int) int
	admin       func(context.Context, []string, func([]byte) error) ([]byte, error)
	stream      func(context.Context, net.Conn, [][]byte) error
}

func (n *testNode) AdmitRead() error {
	if n.noReads.Load() {
		return errors.New("still copying")
	}
	return nil
}

func (n *testNode) AdmitWrite() error {
	if n.noWrites.Load() {
		return errors.New("write to the master")
	}
	return nil
}

func (n *testNode) Acknowledge(ctx context.Context, pos binlog.Position) error {
	n.acks.Add(1)
	if n.acknowledge != nil {
		return n.acknowledge(ctx, pos)
	}
	return nil
}

func (n *testNode) Wait(ctx context.Context, pos binlog.Position, replicas int) int {
	return n.wait(ctx, pos, replicas)
}

func (n *testNode) Catchup(ctx context.Context) error {
	<-ctx.Done()
	return errors.New("not caught up")
}

func (n *testNode) Info() command.Info {
	if info := n.info.Load(); info != nil {
		return *info
	}
	return command.Info{Version: "test", Role: "master"}
}

func (n *testNode) Admin(ctx context.Context, args []string, emit func([]byte) error) ([]byte, error) {
	return n.admin(ctx, args, emit)
}

func (n *testNode) Slaveof(_ context.Context, args []string) error {
	return fmt.Errorf("cannot follow %s", strings.Join(args, " "))
}

func (n *testNode) Stream(ctx context.Context, conn net.Conn, args [][]byte) error {
	return n.stream(ctx, conn, args)
}

// A rig is a Server on a real engine and a loopback port.
type rig struct {
	Options
	node   testNode
	engine engine.Options
	dir    string
	wrap   func(net.Listener) net.Listener

	t      testing.TB
	addr   string
	store  *engine.Engine
	server *Server
	stop   func()
}

func start(t testing.TB) *rig { return new(rig).start(t) }

func (r *rig) start(t testing.TB) *rig {
	t.Helper()
	r.t = t
	if r.dir == "" {
		r.dir = t.TempDir()
	}
	if r.Logger == nil {
		r.Logger = slog.New(slog.DiscardHandler)
	}
	store, err := engine.Open(r.dir, r.engine)
	must(t, err)
	_, err = store.Lead(engine.LeadOptions{})
	must(t, err)
	srv, err := New(store, &r.node, r.Options)
	must(t, err)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	if r.wrap != nil {
		ln = r.wrap(ln)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- srv.Serve(ctx, ln) }()
	r.addr = ln.Addr().String()
	r.store = store
	r.server = srv
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-done, store.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(r.stop)
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("still waiting until " + what)
		}
	}
}

// A peer is a raw connection in one protocol, which gives replies as text.
type peer struct {
	net.Conn
	t      testing.TB
	native *protocol.Client
	resp   *bufio.Reader
}

func dial(t testing.TB, addr string, resp bool) *peer {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(5*patience)))
	if resp {
		return &peer{Conn: conn, t: t, resp: bufio.NewReader(conn)}
	}
	return &peer{Conn: conn, t: t, native: protocol.NewClient(conn)}
}

func (r *rig) native() *peer { return dial(r.t, r.addr, false) }

func (r *rig) resp() *peer { return dial(r.t, r.addr, true) }

// send writes the requests with one call.
func (p *peer) send(requests ...[]string) {
	p.t.Helper()
	var out []byte
	for _, args := range requests {
		if p.native != nil {
			out = protocol.AppendPacket(out, args...)
			continue
		}
		out = redcon.AppendArray(out, len(args))
		for _, arg := range args {
			out = redcon.AppendBulkString(out, arg)
		}
	}
	_, err := p.Write(out)
	must(p.t, err)
}

// receive gives a native reply's blocks with spaces between them, or a RESP reply
// as +OK, -ERR text, :1, "bulk", nil, nil[] or [elements].
func (p *peer) receive() string {
	p.t.Helper()
	if p.native != nil {
		reply, err := p.native.ReceiveReply()
		must(p.t, err)
		return strings.Join(append([]string{reply.Status}, reply.Values...), " ")
	}
	line, err := p.resp.ReadString('\n')
	must(p.t, err)
	line = strings.TrimSuffix(line, "\r\n")
	n, _ := strconv.Atoi(line[1:])
	switch {
	case line == "$-1":
		return "nil"
	case line == "*-1":
		return "nil[]"
	case line[0] == '$':
		bulk := make([]byte, n+2)
		_, err := io.ReadFull(p.resp, bulk)
		must(p.t, err)
		return strconv.Quote(string(bulk[:n]))
	case line[0] == '*':
		elements := make([]string, n)
		for i := range elements {
			elements[i] = p.receive()
		}
		return "[" + strings.Join(elements, " ") + "]"
	}
	return line
}

func (p *peer) do(args ...string) string {
	p.t.Helper()
	p.send(args)
	return p.receive()
}

// words splits at spaces. Two single quotes are the empty word.
func words(line string) []string {
	args := strings.Fields(line)
	for i, arg := range args {
		if arg == "''" {
			args[i] = ""
		}
	}
	return args
}

// expect checks the next reply. A want that ends in "..." is a prefix.
func (p *peer) expect(about, want string) {
	p.t.Helper()
	got := p.receive()
	if prefix, open := strings.CutSuffix(want, "..."); got != want && (!open || !strings.HasPrefix(got, prefix)) {
		p.t.Errorf("%.100s: got %.300q, want %.300q", about, got, want)
	}
}

// script sends lines of "request => reply" as one pipeline, and checks the replies.
func (p *peer) script(text string) {
	p.t.Helper()
	var requests [][]string
	var wants []string
	for line := range strings.Lines(strings.TrimSpace(text)) {
		request, want, _ := strings.Cut(line, "=>")
		requests, wants = append(requests, words(request)), append(wants, strings.TrimSpace(want))
	}
	p.send(requests...)
	for i, want := range wants {
		p.expect(strings.Join(requests[i], " "), want)
	}
}

func (p *peer) expectClosed() {
	p.t.Helper()
	var err error
	if p.native != nil {
		_, err = p.native.Receive()
	} else {
		_, err = p.resp.ReadByte()
	}
	if timeout, ok := errors.AsType[net.Error](err); err == nil || ok && timeout.Timeout() {
		p.t.Errorf("the connection is still open: %v", err)
	}
}

// fill runs a native command that takes many items, for the numbers from 0 to n.
func (p *peer) fill(head string, n int, item func(i int) []string) {
	p.t.Helper()
	for from := 0; from < n; from += 1000 {
		args := words(head)
		for i := from; i < min(n, from+1000); i++ {
			args = append(args, item(i)...)
		}
		must(p.t, p.SetDeadline(time.Now().Add(5*patience))) // a benchmark's fills outlast the first
		p.send(args)
		p.expect(head, "ok...")
	}
}

func numbered(i int) []string { return []string{fmt.Sprintf("m%07d", i), strconv.Itoa(i)} }

func single(i int) []string { return []string{strconv.Itoa(i)} }
