// Package syncserver answers the two commands with which SSDB's own programs copy
// a server: dump, for ssdb-dump, and sync140, for a slave.
package syncserver

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	bufferSize = 64 << 10
	// stallTimeout ends a peer that reads nothing, which would pin a snapshot.
	stallTimeout = 2 * time.Minute
)

var errNoMemory = fmt.Errorf("%w: try again, or raise --client-memory", budget.ErrRefused)

// A Server streams one engine.
type Server struct {
	store    *engine.Engine
	log      *slog.Logger
	speed    *rate.Limiter
	sentSeqs *sentSeqs

	mu     sync.Mutex
	slaves map[*slaveSession]Slave
}

// Slave is an attached slave, as info shows it.
type Slave struct {
	Addr, State string
	Seq         uint64
}

// New returns a Server. If speed is above 0, it bounds the bytes a second that
// all slaves together are sent. Run must run beside Serve.
func New(eng *engine.Engine, speed int64, log *slog.Logger) *Server {
	s := &Server{store: eng, log: log, sentSeqs: loadSentSeqs(eng, log), slaves: map[*slaveSession]Slave{}}
	if speed > 0 {
		s.speed = rate.NewLimiter(rate.Limit(speed), bufferSize)
	}
	return s
}

// Slaves returns the attached slaves.
func (s *Server) Slaves() (slaves []Slave) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slave := range s.slaves {
		slaves = append(slaves, slave)
	}
	slices.SortFunc(slaves, func(a, b Slave) int { return strings.Compare(a.Addr, b.Addr) })
	return slaves
}

// Serve answers the request args, a dump or a sync140, until it is over or ctx
// ends. It tells the peer of an error too, after which the caller closes conn.
// conn is the one that command.Node's Stream was handed.
func (s *Server) Serve(ctx context.Context, conn net.Conn, args [][]byte) (err error) {
	client, ok := conn.(*command.Stream)
	if !ok {
		return errors.New("only the client port can serve a dump or a slave")
	}
	if !client.Reserve(bufferSize) {
		return errNoMemory
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	arg := func(i int) string {
		if i < len(args) {
			return string(args[i])
		}
		return ""
	}
	defer conn.SetWriteDeadline(time.Time{}) //nolint:errcheck // fails only on a closed connection
	w := &throttledWriter{ctx: ctx, conn: client}
	out := &packetWriter{Writer: bufio.NewWriterSize(w, bufferSize), client: client, wire: w}
	switch state := s.store.State(); {
	case !state.Complete():
		err = errors.New("this node's own COPY has not ended: try again later")
	case strings.EqualFold(arg(0), "dump"):
		err = s.dump(out, arg(1), arg(2), arg(3))
	default:
		w.speed = s.speed
		err = s.feed(ctx, out, conn.RemoteAddr().String(), arg(1), arg(2), arg(3), arg(4))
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

type throttledWriter struct {
	ctx   context.Context
	conn  *command.Stream
	speed *rate.Limiter
}

func (w *throttledWriter) Write(p []byte) (n int, err error) {
	for part := range slices.Chunk(p, bufferSize) {
		if w.speed != nil {
			w.conn.Pause()
			if err := w.speed.WaitN(w.ctx, len(part)); err != nil {
				return n, err
			}
		}
		_ = w.conn.SetWriteDeadline(time.Now().Add(stallTimeout))
		written, err := w.conn.Write(part)
		n += written
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

// A sender writes packets. Its first failure sticks.
type packetWriter struct {
	*bufio.Writer
	client *command.Stream
	wire   *throttledWriter
	err    error
}

// send makes no copy of a large block. The Writer keeps the error of any part.
func (s *packetWriter) send(blocks ...[]byte) bool {
	for _, block := range blocks {
		_, _ = s.Write(strconv.AppendInt(s.AvailableBuffer(), int64(len(block)), 10))
		_ = s.WriteByte('\n')
		_, _ = s.Write(block)
		_ = s.WriteByte('\n')
	}
	s.err = s.WriteByte('\n')
	return s.err == nil
}

// rest flushes, and then is wait. While memory is scarce it does without its
// buffer, so that a slave with nothing to receive holds none.
func (s *packetWriter) rest(ctx context.Context, changed <-chan struct{}) bool {
	if !s.flush() {
		return false
	}
	if !s.client.UnderPressure() {
		return wait(ctx, changed)
	}
	s.Writer = bufio.NewWriterSize(s.wire, 1)
	s.client.Trim()
	if !wait(ctx, changed) {
		return false
	}
	if !s.client.Reserve(bufferSize) {
		s.err = errNoMemory
		return false
	}
	s.Writer = bufio.NewWriterSize(s.wire, bufferSize)
	return true
}

func (s *packetWriter) flush() bool {
	s.err = s.Flush()
	return s.err == nil
}
