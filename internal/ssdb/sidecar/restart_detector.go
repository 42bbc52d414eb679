package sidecar

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// unloggedCommands change SSDB's data and leave no record in its log.
var unloggedCommands = []string{"cmd.flushdb", "cmd.zfix", "cmd.qfix"}

var errUnlogged = errors.New("SSDB has run zfix, qfix or flushdb, which its log does not record, so every row is compared again")

// counters are what `info cmd` tells of one SSDB process.
type counters struct {
	maxSeq uint64
	// calls counts all requests since the process began, and unlogged those of
	// unloggedCommands.
	calls, unlogged uint64
}

func parseCounters(info []string) (c counters, err error) {
	var ok bool
	if c.maxSeq, ok = parseMaxSeq(info); !ok {
		return counters{}, errNoSeq
	}
	for i, name := range info[:len(info)-1] {
		value := info[i+1]
		switch {
		case name == "total_calls":
			c.calls = leadingCount(value)
		case slices.Contains(unloggedCommands, name):
			c.unlogged += leadingCount(strings.TrimPrefix(value, "calls: "))
		}
	}
	return c, nil
}

// leadingCount returns the number before the first tab, or 0.
func leadingCount(text string) uint64 {
	digits, _, _ := strings.Cut(text, "\t")
	n, _ := strconv.ParseUint(digits, 10, 64)
	return n
}

// counters asks for them. If no answer comes in time, the connection is closed.
func (m *ssdbConn) counters(ctx context.Context, timeout time.Duration) (counters, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errors.New("it gives no answer"))
	defer cancel()
	_ = m.SetDeadline(time.Time{}) // a failure shows in Do
	reply, err := m.Do(ctx, "info", "cmd")
	if err != nil {
		return counters{}, fmt.Errorf("read from SSDB: %w", err)
	}
	return parseCounters(reply.Values)
}

// A witness is an idle connection to the SSDB process that the copy was last
// compared with in full.
//
// SSDB's log carries no identity, and does not show that SSDB was restored or ran
// with `binlog: no`. Both take a restart, though. So while this connection still
// answers, the history is unbroken, and a sample will do after a cut of the link.
type restartDetector struct {
	conn     *ssdbConn
	unlogged uint64
	// incarnation is that of the store which was compared.
	incarnation engine.Incarnation
}

func (w *restartDetector) close() {
	if w != nil {
		w.conn.close()
	}
}

// vouches reports whether the connections lead to the witness's own process, and
// that has changed nothing without logging it. The address alone proves nothing,
// as a proxy or a name may lead elsewhere by now. But only within one process does
// each connection's count of requests go on from the other's.
func (w *restartDetector) vouches(ctx context.Context, conns ...*ssdbConn) bool {
	var calls uint64
	for _, conn := range slices.Concat([]*ssdbConn{w.conn}, conns, []*ssdbConn{w.conn}) {
		c, err := conn.counters(ctx, dialTimeout)
		if err != nil || c.calls <= calls || c.unlogged != w.unlogged {
			return false
		}
		calls = c.calls
	}
	return true
}

// callWitness reports whether the present witness vouches for a new link's
// connections. If not, it replaces it with one for the link, where it can. ctx
// must outlast the link.
func (f *Follower) callWitness(ctx context.Context, l *session, conns ...*ssdbConn) bool {
	if f.restartDetector != nil && f.restartDetector.incarnation == l.incarnation && f.restartDetector.vouches(ctx, conns...) {
		return true
	}
	f.dismissWitness()
	conn, _, err := f.upstream.dial(ctx)
	if err != nil {
		return false
	}
	f.restartDetector = &restartDetector{conn: conn, unlogged: l.unlogged, incarnation: l.incarnation}
	if !f.restartDetector.vouches(ctx, conns...) {
		f.dismissWitness()
	}
	return false
}

func (f *Follower) dismissWitness() {
	f.restartDetector.close()
	f.restartDetector = nil
}
