// This file starts the server that the tests of this package use. The client is in
// test_client_test.go.

package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// waitTimeout bounds every wait for something that must happen.
const waitTimeout = time.Minute

// A testServer is a Server on a real engine and a loopback port. A test that needs
// more than Options creates one, sets the first group of fields, and calls start.
type testServer struct {
	Options
	node          fakeNode
	engineOptions engine.Options
	dir           string
	wrapListener  func(net.Listener) net.Listener

	// start sets these fields.
	t      testing.TB
	addr   string
	store  *engine.Engine
	server *Server
	// stop stops the server and closes the store. It also runs when the test ends.
	stop func()
}

func startServer(t testing.TB) *testServer { return startServerWith(t, Options{}) }

func startServerWith(t testing.TB, opts Options) *testServer {
	t.Helper()
	ts := &testServer{Options: opts}
	ts.start(t)
	return ts
}

// start starts the server. After stop, it starts it again with the same data.
func (ts *testServer) start(t testing.TB) {
	t.Helper()
	ts.t = t
	if ts.dir == "" {
		ts.dir = t.TempDir()
	}
	if ts.Logger == nil {
		ts.Logger = slog.New(slog.DiscardHandler)
	}

	store, err := engine.Open(ts.dir, ts.engineOptions)
	must(t, err)
	_, err = store.Lead(engine.LeadOptions{})
	must(t, err)
	server, err := New(store, &ts.node, ts.Options)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	if ts.wrapListener != nil {
		listener = ts.wrapListener(listener)
	}

	ctx, cancel := context.WithCancel(context.Background())
	serveResult := make(chan error, 1)
	go func() { serveResult <- server.Serve(ctx, listener) }()

	ts.addr = listener.Addr().String()
	ts.store = store
	ts.server = server
	ts.stop = sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-serveResult, store.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(ts.stop)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until condition is true, and fails the test after waitTimeout.
func eventually(t testing.TB, description string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(waitTimeout)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatal("still waiting until " + description)
		}
		time.Sleep(2 * time.Millisecond)
	}
}
