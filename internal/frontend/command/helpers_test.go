package command

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/servercmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// standaloneNode is a Node that admits every command and has no replication.
type standaloneNode struct{}

var errNoPeers = errors.New("no peers")

func (standaloneNode) AdmitRead() error                                   { return nil }
func (standaloneNode) AdmitWrite() error                                  { return nil }
func (standaloneNode) Acknowledge(context.Context, binlog.Position) error { return nil }
func (standaloneNode) Wait(context.Context, binlog.Position, int) int     { return 0 }
func (standaloneNode) Catchup(context.Context) error                      { return nil }
func (standaloneNode) Info() servercmd.NodeInfo                           { return servercmd.NodeInfo{Role: "master"} }
func (standaloneNode) Slaveof(context.Context, []string) error            { return errNoPeers }
func (standaloneNode) Stream(context.Context, net.Conn, [][]byte) error   { return errNoPeers }
func (standaloneNode) Admin(context.Context, []string, func([]byte) error) ([]byte, error) {
	return nil, errNoPeers
}

// bufferConn is a Conn that collects the replies.
type bufferConn struct{ bytes.Buffer }

func (*bufferConn) Wait(wait func(context.Context)) { wait(context.Background()) }
func (*bufferConn) ClientClosed(func()) bool        { return false }
func (*bufferConn) WithRawConn(use func(context.Context, net.Conn) error) error {
	return use(context.Background(), nil)
}

// localAddr is the address of a client on the node's own machine.
const localAddr = "127.0.0.1:1"

// The values of the helpers' resp parameter.
const (
	overNative = false
	overRESP   = true
)

// newExecutor returns an Executor on an empty store that accepts writes.
func newExecutor(t testing.TB, opts Options) *Executor {
	store, err := engine.Open(t.TempDir(), engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	if _, err := store.Lead(engine.LeadOptions{}); err != nil {
		t.Fatal(err)
	}

	opts.Memory = budget.New(1<<30, time.Minute)
	opts.Logger = slog.New(slog.DiscardHandler)
	e, err := NewExecutor(store, standaloneNode{}, opts)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func newSession(e *Executor, conn Conn, addr string) *Session {
	return e.NewSession(context.Background(), conn, netip.MustParseAddrPort(addr), e.opts.Memory.NewAccount())
}

// parseRequest splits a line at its spaces.
func parseRequest(line string, resp bool) protocol.Request {
	return protocol.Request{Args: bytes.Split([]byte(line), []byte(" ")), RESP: resp}
}

// runPipeline runs one request for each line, and then flushes the replies.
func runPipeline(s *Session, resp bool, lines string) error {
	for line := range strings.SplitSeq(lines, "\n") {
		s.Handle(parseRequest(line, resp))
	}
	return s.Flush()
}

// repliesTo runs a pipeline on a new connection from addr, and returns the encoded replies.
func repliesTo(e *Executor, addr string, resp bool, lines string) string {
	var conn bufferConn
	s := newSession(e, &conn, addr)
	defer s.Close()
	_ = runPipeline(s, resp, lines)
	return conn.String()
}

// sampleRequests returns the shortest request and a longer one for each command,
// with filler as every argument.
func sampleRequests(filler string) []string {
	var lines []string
	for _, group := range allEntries() {
		for _, command := range group.Commands {
			least, most, repeat := command.Arity()
			for _, count := range []int{least, min(most, least+max(repeat, 2))} {
				lines = append(lines, command.Name+strings.Repeat(" "+filler, count))
			}
		}
	}
	return lines
}
