package syncserver

import (
	"bufio"
	"context"
	"slices"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
)

const (
	// bufferSize is the size of a connection's output buffer. It is charged to the
	// memory budget that all clients share.
	bufferSize = 64 << 10
	// stallTimeout disconnects a client that reads nothing. Such a client would
	// otherwise keep a snapshot open for ever.
	stallTimeout = 2 * time.Minute
)

// packetWriter writes packets of SSDB's protocol to one client. After one write has
// failed, all later writes fail too, so a caller may send several packets and then
// check err once.
type packetWriter struct {
	buffer *bufio.Writer
	conn   *throttledWriter
	// client also gives metered access to the store, and to the memory budget.
	client *command.Stream
	err    error
}

// newPacketWriter returns a writer for a client that has reserved bufferSize.
func newPacketWriter(ctx context.Context, client *command.Stream) *packetWriter {
	conn := &throttledWriter{ctx: ctx, client: client}
	return &packetWriter{buffer: bufio.NewWriterSize(conn, bufferSize), conn: conn, client: client}
}

// send writes one packet, and reports whether all writes so far have succeeded. It
// writes the blocks one by one, so that a large value is not copied.
func (w *packetWriter) send(blocks ...[]byte) bool {
	// A bufio.Writer keeps its first error, so only the last write needs a check.
	for _, block := range blocks {
		_, _ = w.buffer.Write(strconv.AppendInt(w.buffer.AvailableBuffer(), int64(len(block)), 10))
		_ = w.buffer.WriteByte('\n')
		_, _ = w.buffer.Write(block)
		_ = w.buffer.WriteByte('\n')
	}
	w.err = w.buffer.WriteByte('\n')
	return w.err == nil
}

func (w *packetWriter) flush() bool {
	w.err = w.buffer.Flush()
	return w.err == nil
}

// flushAndWait flushes, and then waits until changed is closed or timeout has passed.
// It returns false if ctx has ended or the writer has failed.
//
// While other clients are short of memory, it gives its buffer back for the length of
// the wait, so that a slave with nothing to receive holds no memory.
func (w *packetWriter) flushAndWait(ctx context.Context, changed <-chan struct{}, timeout time.Duration) bool {
	if !w.flush() {
		return false
	}
	if !w.client.UnderPressure() {
		return waitForChange(ctx, changed, timeout)
	}

	w.buffer = bufio.NewWriterSize(w.conn, 1)
	w.client.Trim()
	if !waitForChange(ctx, changed, timeout) {
		return false
	}
	if !w.client.Reserve(bufferSize) {
		w.err = errNoMemory
		return false
	}
	w.buffer = bufio.NewWriterSize(w.conn, bufferSize)
	return true
}

// waitForChange waits until changed is closed or timeout has passed. It returns
// false if ctx ends first.
func waitForChange(ctx context.Context, changed <-chan struct{}, timeout time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-changed:
	case <-time.After(timeout):
	}
	return true
}

// throttledWriter writes to a client within a rate limit, and within stallTimeout
// for each piece.
type throttledWriter struct {
	ctx    context.Context
	client *command.Stream
	// limiter is nil if there is no limit. Its burst is bufferSize.
	limiter *rate.Limiter
}

func (w *throttledWriter) Write(p []byte) (n int, err error) {
	for piece := range slices.Chunk(p, bufferSize) {
		if w.limiter != nil {
			w.client.Pause() // Other clients may read the store during the wait.
			if err := w.limiter.WaitN(w.ctx, len(piece)); err != nil {
				return n, err
			}
		}
		_ = w.client.SetWriteDeadline(time.Now().Add(stallTimeout))
		written, err := w.client.Write(piece)
		n += written
		if err != nil {
			return n, err
		}
	}
	return n, nil
}
