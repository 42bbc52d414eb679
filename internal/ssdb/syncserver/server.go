// Package syncserver answers the two commands with which SSDB's own programs copy a
// server, so that users can go back from ssdbjet to SSDB:
//
//   - dump sends one snapshot as the keys that SSDB would store for it. The ssdb-dump
//     tool uses it to make a backup. See dump.go.
//   - sync140 sends a snapshot (COPY), and then every later change (SYNC). An SSDB
//     slave uses it, and so does an ssdbjet sidecar. See slave.go.
//
// Start reading at Server.Serve.
package syncserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// epochCheckInterval is the least time between two checks for a new epoch. Without
// it, Run would wake up for every write.
const epochCheckInterval = 100 * time.Millisecond

var errNoMemory = fmt.Errorf("%w: try again, or raise --client-memory", budget.ErrRefused)

// Server serves dump and sync140 from one store.
type Server struct {
	store *engine.Engine
	log   *slog.Logger
	// slaveLimiter limits the bytes sent to all slaves together. Nil means no limit.
	slaveLimiter *rate.Limiter
	sentSeqs     *sentSeqs

	mu     sync.Mutex // It guards slaves.
	slaves map[*slaveSession]Slave
}

// Slave describes an attached slave for the info command.
type Slave struct {
	Addr string
	// State is COPY, SYNC or OUT_OF_SYNC.
	State string
	// Seq is the seq of the last change that the slave has been sent.
	Seq uint64
}

// New returns a Server. If bytesPerSecond is above 0, it limits what all slaves
// together are sent. The caller must keep Run running for as long as it calls Serve.
func New(store *engine.Engine, bytesPerSecond int64, log *slog.Logger) *Server {
	s := &Server{
		store:    store,
		log:      log,
		sentSeqs: loadSentSeqs(store, log),
		slaves:   map[*slaveSession]Slave{},
	}
	if bytesPerSecond > 0 {
		s.slaveLimiter = rate.NewLimiter(rate.Limit(bytesPerSecond), bufferSize)
	}
	return s
}

// Run records each epoch that the node leads, even while no slave is attached: see
// sentSeqs. It returns nil when ctx ends.
func (s *Server) Run(ctx context.Context) error {
	for {
		state, changed := s.store.Watch()
		s.sentSeqs.trackEpoch(state)
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(epochCheckInterval):
		}
	}
}

// Slaves returns the attached slaves, sorted by address.
func (s *Server) Slaves() (slaves []Slave) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slave := range s.slaves {
		slaves = append(slaves, slave)
	}
	slices.SortFunc(slaves, func(a, b Slave) int { return strings.Compare(a.Addr, b.Addr) })
	return slaves
}

func (s *Server) updateSlave(session *slaveSession, status Slave) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slaves[session] = status
}

func (s *Server) removeSlave(session *slaveSession) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.slaves, session)
}

// Serve answers a dump or sync140 request, until the answer is complete or ctx ends.
// args are the request's words, and conn must be the connection that command.Node's
// Stream method was given.
//
// If Serve returns an error, it has also sent that error to the client where
// possible, and the caller must close conn.
func (s *Server) Serve(ctx context.Context, conn net.Conn, args [][]byte) (err error) {
	client, ok := conn.(*command.Stream)
	if !ok {
		return errors.New("only the client port can serve a dump or a slave")
	}
	if !client.Reserve(bufferSize) {
		return errNoMemory
	}

	// Closing the connection interrupts a write that is blocked.
	stopClosing := context.AfterFunc(ctx, func() { conn.Close() })
	defer stopClosing()
	defer conn.SetWriteDeadline(time.Time{}) //nolint:errcheck // fails only on a closed connection

	arg := func(i int) string {
		if i < len(args) {
			return string(args[i])
		}
		return ""
	}
	out := newPacketWriter(ctx, client)
	switch {
	case !s.store.State().Complete():
		err = errors.New("this node's own COPY has not ended: try again later")
	case strings.EqualFold(arg(0), "dump"):
		err = s.serveDump(out, arg(1), arg(2), arg(3))
	default:
		out.conn.limiter = s.slaveLimiter
		request := syncRequest{lastSeq: arg(1), lastKey: arg(2), slaveType: arg(3), option: arg(4)}
		err = s.serveSlave(ctx, out, conn.RemoteAddr().String(), request)
	}

	if out.err != nil || ctx.Err() != nil {
		return cmp.Or(out.err, ctx.Err())
	}
	if err != nil {
		s.log.Warn("refused "+strings.ToLower(arg(0)), "peer", conn.RemoteAddr(), "reason", err)
		out.send([]byte(protocol.StatusError), []byte(err.Error()))
	}
	out.flush()
	return err
}

// expirySet is the name of the sorted set in which SSDB keeps the deadlines of keys.
// ssdbjet keeps a deadline in the key's own row, so both commands make this set up.
var expirySet = []byte(format.ExpirySet)

// checkStorable returns the reason why SSDB cannot hold a row, if there is one.
func checkStorable(key binlog.Key) error {
	if key.Type() == binlog.ZSet && bytes.Equal(key.Name(), expirySet) {
		return errors.New("a sorted set has the name under which SSDB keeps deadlines: rename it")
	}
	return format.CheckStorable(key)
}
