// Package server serves the client port. It accepts connections, reads requests,
// sends replies, and bounds the memory and time that each client may cost. Package
// command runs the requests. Start reading at conn.serveRequests.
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

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/base/openfiles"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/stats"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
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
	// SlowLog logs each command that takes at least this long. Zero logs none.
	SlowLog time.Duration
	// MaxConnections defaults to 10,000. It is lowered to fit the process's limit
	// of open files.
	MaxConnections int
	// StoreFiles is the store's MaxOpenFiles. Connections leave that many files free.
	StoreFiles int
	// ClientMemory bounds the memory that all clients hold together, in bytes.
	// It defaults to DefaultClientMemory.
	ClientMemory int64
	// StallTimeout drops a client that takes none of its reply, or does not
	// authenticate, for this long. It also refuses one that waits for memory for
	// this long while no other gets any. It defaults to a minute.
	StallTimeout time.Duration
	// Grace is how long a stop waits for running commands. It defaults to 5 s.
	Grace time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// watchInterval is how often stalled connections are looked for. One ticker for
// all is cheaper than a timer for each write.
const watchInterval = 50 * time.Millisecond

// A Server serves one engine to clients.
type Server struct {
	opts     Options
	exec     *command.Executor
	memory   *budget.Budget
	overflow overflowConns

	mu     sync.Mutex
	conns  map[*conn]struct{}
	served int // How many of conns count towards MaxConnections.
}

// New returns a Server that runs commands on store, as far as node admits them.
func New(store *engine.Engine, node command.Node, opts Options) (*Server, error) {
	opts.MaxConnections = cmp.Or(opts.MaxConnections, 10_000)
	opts.StallTimeout = cmp.Or(opts.StallTimeout, time.Minute)
	opts.Grace = cmp.Or(opts.Grace, 5*time.Second)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.ClientMemory = cmp.Or(opts.ClientMemory, DefaultClientMemory)
	if err := checkClientMemory(opts.ClientMemory); err != nil {
		return nil, err
	}
	files := openfiles.Limit()
	if most := openfiles.Clients(files, opts.StoreFiles); most < opts.MaxConnections {
		opts.Logger.Warn("the limit of open files allows fewer clients than --max-connections; to serve more, raise ulimit -n",
			"open_files", files, "clients", most)
		opts.MaxConnections = most
	}
	memory := budget.New(opts.ClientMemory, opts.StallTimeout)
	exec, err := command.NewExecutor(store, node, command.Options{
		Passwords: opts.Passwords,
		Allow:     opts.Allow,
		Deny:      opts.Deny,
		ReadOnly:  opts.ReadOnly,
		SlowLog:   opts.SlowLog,
		Logger:    opts.Logger,
		Memory:    memory,
	})
	if err != nil {
		return nil, err
	}
	return &Server{opts: opts, exec: exec, memory: memory, conns: map[*conn]struct{}{}}, nil
}

// Stats returns the counters since the start. It does not slow commands down.
func (s *Server) Stats() stats.Snapshot { return s.exec.Stats() }

// Serve serves ln, which may be a TLS listener, until ctx ends. It then closes
// ln, lets each connection answer the requests that it has read, aborts those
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
	s.forEachConn((*conn).requestClose)
	grace := time.AfterFunc(s.opts.Grace, func() {
		abort()
		s.forEachConn((*conn).abort)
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
	s.forEachConn(func(c *conn) {
		if !c.subscribed.Load() {
			c.requestClose()
		}
	})
}

// accept starts a goroutine in wg for each connection, until ln is closed. Commands
// run under work, and those that block run under waits.
func (s *Server) accept(work, waits context.Context, ln net.Listener, wg *sync.WaitGroup) error {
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
		peer, _ := netip.ParseAddrPort(nc.RemoteAddr().String()) // A peer with no IP address matches no rule.
		if !s.exec.AllowsAddr(peer.Addr()) {
			s.exec.CountRefusal()
			s.opts.Logger.Debug("refused a client by the allow and deny lists", "client", peer)
			nc.Close()
			continue
		}
		c := &conn{
			Conn:    nc,
			opts:    &s.opts,
			peer:    peer,
			waitCtx: waits,
			memory:  s.memory,
			account: s.memory.NewAccount(),
		}
		c.ctx, c.cancel = context.WithCancel(work)
		s.startServing(c, wg)
	}
}

// startServing serves c in a new goroutine: as a client if there is room, and
// otherwise as an overflow connection.
func (s *Server) startServing(c *conn, wg *sync.WaitGroup) {
	if s.add(c) {
		wg.Go(func() {
			defer s.remove(c, true)
			hungUp := c.serve(s.exec)
			c.finish(hungUp)
		})
		return
	}
	s.overflow.add(c)
	wg.Go(func() {
		defer s.remove(c, false)
		defer s.overflow.remove(c)
		if !s.serveOverflow(c) {
			s.exec.CountRefusal()
		}
		c.finish(false)
	})
}

// watch checks every connection for a stall at each tick, until ctx ends.
func (s *Server) watch(ctx context.Context) {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			s.exec.Tick()
			s.forEachConn((*conn).checkStall)
		case <-ctx.Done():
			return
		}
	}
}

// add registers a new connection, and reports whether it is within the limit.
func (s *Server) add(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c] = struct{}{}
	if s.served >= s.opts.MaxConnections {
		return false
	}
	s.served++
	return true
}

func (s *Server) remove(c *conn, served bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	if served {
		s.served--
	}
}

// forEachConn calls f, which must not block, for every connection.
func (s *Server) forEachConn(f func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		f(c)
	}
}
