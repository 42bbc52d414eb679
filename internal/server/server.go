// Package server serves the client port: it accepts connections, moves their
// bytes, and bounds what each may cost. Package command gives them meaning.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/command"
	"github.com/ssdbjet/ssdbjet/internal/engine"
	"github.com/ssdbjet/ssdbjet/internal/proto"
)

// Options configure a Server. The zero value is an open server with the
// default limits.
type Options struct {
	// Passwords are accepted by auth, any one of them. None means no auth.
	Passwords []string
	// Allow and Deny hold addresses, CIDR blocks, SSDB's prefixes ("192.168") or "all".
	Allow, Deny []string
	// ReadOnly refuses every command that changes data or the node.
	ReadOnly bool
	// SlowLog is the time from which a command is logged. Zero logs none.
	SlowLog time.Duration
	// MaxConnections defaults to 10,000.
	MaxConnections int
	// ClientMemory bounds the memory that all clients hold together, in bytes.
	ClientMemory int64
	// StallTimeout drops a client that takes none of its reply, or does not
	// authenticate, for this long. It defaults to a minute.
	StallTimeout time.Duration
	// Grace is how long a stop waits for running commands. It defaults to 5 s.
	Grace time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// DefaultClientMemory is the default of Options.ClientMemory.
const DefaultClientMemory = 512 << 20

const (
	// watchEvery is how often stalled connections are looked for. One ticker
	// for all is cheaper than a timer for each write.
	watchEvery = 50 * time.Millisecond
	// maxRefusing bounds the surplus connections that are being told why.
	maxRefusing = 64
)

// A Server serves one engine to clients.
type Server struct {
	opts Options
	exec *command.Executor

	mu    sync.Mutex
	conns map[*conn]struct{}
}

// New returns a Server that runs commands on store, as far as node admits them.
func New(store *engine.Engine, node command.Node, opts Options) (*Server, error) {
	opts.MaxConnections = cmp.Or(opts.MaxConnections, 10_000)
	opts.StallTimeout = cmp.Or(opts.StallTimeout, time.Minute)
	opts.Grace = cmp.Or(opts.Grace, 5*time.Second)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	exec, err := command.NewExecutor(store, node, command.Options{
		Passwords: opts.Passwords, Allow: opts.Allow, Deny: opts.Deny,
		ReadOnly: opts.ReadOnly, SlowLog: opts.SlowLog, Logger: opts.Logger,
	})
	if err != nil {
		return nil, err
	}
	return &Server{opts: opts, exec: exec, conns: map[*conn]struct{}{}}, nil
}

// Stats returns the counters since the start. It does not slow commands down.
func (s *Server) Stats() command.Stats { return s.exec.Stats() }

// Serve serves ln, which may be a TLS listener, until ctx ends. It then closes
// ln, lets each connection answer the requests that it has read, cuts off those
// that take longer than Grace, and returns nil once all are gone.
func (s *Server) Serve(ctx context.Context, ln net.Listener) error {
	// Writes under way outlive ctx, so that they can still be acknowledged.
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	waits, endWaits := context.WithCancel(ctx)
	var watcher, conns sync.WaitGroup
	watcher.Go(func() { s.watch(work) })

	stop := context.AfterFunc(waits, func() { ln.Close() })
	err := s.accept(work, waits, ln, &conns)
	stop()
	ln.Close()

	endWaits()
	s.each((*conn).dismiss)
	grace := time.AfterFunc(s.opts.Grace, func() {
		abort()
		s.each((*conn).cut)
	})
	conns.Wait()
	grace.Stop()
	abort()
	watcher.Wait()
	return err
}

// CloseClients closes each connection once it has answered the requests that it
// has read, so that clients look for the leader again. It does not wait, so a
// command may call it. Sentinel subscribers stay, to hear of the change.
func (s *Server) CloseClients() {
	s.each(func(c *conn) {
		if !c.subscribed.Load() {
			c.dismiss()
		}
	})
}

func (s *Server) accept(work, waits context.Context, ln net.Listener, wg *sync.WaitGroup) error {
	refusing := make(chan struct{}, maxRefusing)
	for {
		nc, err := ln.Accept()
		switch {
		case err == nil:
		case waits.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("accept clients: %w", err)
		default:
			s.opts.Logger.Warn("cannot accept a client; if files have run out, raise ulimit -n", "error", err)
			select {
			case <-time.After(250 * time.Millisecond):
			case <-waits.Done():
			}
			continue
		}
		peer, _ := netip.ParseAddrPort(nc.RemoteAddr().String()) // a peer with no IP address matches no rule
		if !s.exec.Admits(peer.Addr()) {
			s.exec.CountRefusal()
			s.opts.Logger.Debug("refused a client by the allow and deny lists", "client", peer)
			nc.Close()
			continue
		}
		if c := (&conn{Conn: nc, opts: &s.opts, peer: peer, waits: waits}); s.add(c) {
			wg.Go(func() {
				defer s.remove(c)
				c.serve(work, s.exec)
			})
			continue
		}
		s.exec.CountRefusal()
		select {
		case refusing <- struct{}{}:
			wg.Go(func() { s.refuse(nc); <-refusing })
		default:
			nc.Close()
		}
	}
}

// refuse tells a surplus client why, in the protocol that it opens with.
func (s *Server) refuse(nc net.Conn) {
	defer linger(nc)
	_ = nc.SetDeadline(time.Now().Add(time.Second))
	var first [1]byte
	_, _ = nc.Read(first[:])
	_ = nc.SetDeadline(time.Now().Add(time.Second))
	w := proto.NewWriter(nc)
	if first[0] < '0' || first[0] > '9' {
		w.Dialect = proto.Redis
	}
	w.Error(proto.StatusError, "ERR", "max number of clients reached")
	_ = w.Flush()
}

func (s *Server) watch(ctx context.Context) {
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			s.each((*conn).checkStall)
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) add(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= s.opts.MaxConnections {
		return false
	}
	s.conns[c] = struct{}{}
	return true
}

func (s *Server) remove(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

// each calls f, which must not block, for every connection.
func (s *Server) each(f func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		f(c)
	}
}
