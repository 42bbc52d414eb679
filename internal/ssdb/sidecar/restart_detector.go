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

// A restartDetector is an idle connection to the SSDB process with which the copy
// was last compared in full. It lets a new session skip the next full check.
//
// SSDB's log carries no identity, and does not show that SSDB was restored from a
// backup or ran with `binlog: no`. But both need a restart, which closes every
// connection. So if this connection still answers after a session has ended, the log
// has missed nothing, and the next session needs to compare only a sample.
type restartDetector struct {
	conn *ssdbConn
	// unloggedCalls is SSDB's count of unloggedCommands when conn was opened.
	unloggedCalls uint64
	// incarnation is that of the store which was compared.
	incarnation engine.Incarnation
}

// confirms reports whether all of conns reach the detector's own SSDB process, and
// that process has run no unlogged command since the detector connected.
//
// The address alone proves nothing, since a proxy or a host name may lead elsewhere
// by now. So confirms reads SSDB's count of requests on its own connection, on each
// of conns, and on its own again. Each reading costs two requests, so one process
// gives counts that rise by two or more, such as 70, 72, 74, 76. Another process has
// a count of its own, as in 70, 5, 7, 72.
func (d *restartDetector) confirms(ctx context.Context, conns ...*ssdbConn) bool {
	const requestsPerReading = 2
	own := []*ssdbConn{d.conn}
	lowestExpected := uint64(1)
	for _, conn := range slices.Concat(own, conns, own) {
		counters, err := conn.readCounters(ctx, dialTimeout)
		if err != nil || counters.totalCalls < lowestExpected || counters.unloggedCalls != d.unloggedCalls {
			return false
		}
		if conn.awaitCounted(ctx) != nil {
			return false
		}
		lowestExpected = counters.totalCalls + requestsPerReading
	}
	return true
}

// awaitCounted returns once SSDB has counted this connection's earlier requests.
//
// SSDB answers info from a worker thread, and its main thread counts that request
// later. But the main thread takes a connection's next request only after it has
// counted the previous one. It answers and counts a ping itself, in one step.
func (c *ssdbConn) awaitCounted(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	_, err := c.Do(ctx, "ping")
	return err
}

// confirmSameProcess reports whether the connections of a new session reach the SSDB
// process with which this incarnation of the store was last compared in full. If
// they do not, it tries to open a new detector, for the full check that must follow.
// ctx bounds the life of that detector, so it must outlast the session.
func (f *Follower) confirmSameProcess(ctx context.Context, s *session, conns ...*ssdbConn) bool {
	d := f.restartDetector
	if d != nil && d.incarnation == s.incarnation && d.confirms(ctx, conns...) {
		return true
	}
	f.closeRestartDetector()

	conn, _, err := f.upstream.dial(ctx)
	if err != nil {
		return false
	}
	f.restartDetector = &restartDetector{conn: conn, unloggedCalls: s.unloggedCalls, incarnation: s.incarnation}
	if !f.restartDetector.confirms(ctx, conns...) {
		f.closeRestartDetector()
	}
	return false
}

func (f *Follower) closeRestartDetector() {
	if f.restartDetector != nil {
		f.restartDetector.conn.close()
		f.restartDetector = nil
	}
}

// unloggedCommands are the commands that change SSDB's data and leave no record in
// its log, under the names that `info cmd` gives them.
var unloggedCommands = []string{"cmd.flushdb", "cmd.zfix", "cmd.qfix"}

var errUnloggedCommand = errors.New("SSDB has run zfix, qfix or flushdb, which its log does not record, " +
	"so every row is compared again")

// processCounters are the numbers that `info cmd` shows for one SSDB process.
type processCounters struct {
	maxSeq uint64
	// totalCalls counts all requests since the process started.
	totalCalls uint64
	// unloggedCalls counts those of them that were unloggedCommands.
	unloggedCalls uint64
}

// readCounters asks SSDB for its counters. If no reply comes in time, the connection
// is closed.
func (c *ssdbConn) readCounters(ctx context.Context, timeout time.Duration) (processCounters, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errors.New("it gives no answer"))
	defer cancel()

	// Clear any deadline that pipeline has left. Do reports a failed connection.
	_ = c.SetDeadline(time.Time{})
	reply, err := c.Do(ctx, "info", "cmd")
	if err != nil {
		return processCounters{}, fmt.Errorf("read from SSDB: %w", err)
	}
	return parseCounters(reply.Values)
}

// parseCounters reads a reply to `info cmd`, in which each name is followed by its
// value: "total_calls" by "70", or "cmd.zfix" by "calls: 1\ttime_wait: 0\t...".
func parseCounters(info []string) (processCounters, error) {
	maxSeq, ok := parseMaxSeq(info)
	if !ok {
		return processCounters{}, errNoMaxSeq
	}

	counters := processCounters{maxSeq: maxSeq}
	for i, name := range info[:len(info)-1] {
		value := info[i+1]
		switch {
		case name == "total_calls":
			counters.totalCalls = leadingCount(value)
		case slices.Contains(unloggedCommands, name):
			counters.unloggedCalls += leadingCount(strings.TrimPrefix(value, "calls: "))
		}
	}
	return counters, nil
}

// leadingCount returns the number before the first tab, or 0 if there is none.
func leadingCount(text string) uint64 {
	digits, _, _ := strings.Cut(text, "\t")
	n, _ := strconv.ParseUint(digits, 10, 64)
	return n
}
