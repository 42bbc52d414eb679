package command

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestCachedReadNeedsNoSlotInReadLimiter(t *testing.T) {
	e := newExecutor(t, Options{})
	repliesTo(e, localAddr, overRESP, "SET k v")
	const initialSlots = 4
	for range initialSlots {
		e.readLimiter.Acquire(func() {})
	}

	replies := make(chan string, 1)
	go func() { replies <- repliesTo(e, localAddr, overRESP, "GET k") }()
	select {
	case got := <-replies:
		if got != "$1\r\nv\r\n" {
			t.Errorf("got %q", got)
		}
	case <-time.After(10 * time.Second):
		t.Error("a cached value waits for the reads that are in the store")
		e.readLimiter.Release()
		<-replies
	}
}

// halfClosedConn is a client that has stopped sending, but still reads.
type halfClosedConn struct {
	bufferConn
	// probed says that a byte was sent ahead of the reply.
	probed bool
}

func (c *halfClosedConn) ClientClosed(probe func()) bool {
	probe()
	c.probed = c.probed || c.Len() > 0
	return false
}

func TestProbeChangesNoReply(t *testing.T) {
	e := newExecutor(t, Options{})
	var fill strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&fill, "zset z m%d %d\nhset h f%d v\nset k%d v\nqpush q v\n", i, i, i, i)
	}
	repliesTo(e, localAddr, overNative, fill.String())

	manyKeys := strings.Repeat(" k1", 3000)
	longReads := []string{
		"DBSIZE", "KEYS *", "EXISTS" + manyKeys, "MGET" + manyKeys,
		"zcount z 1 2999", "zrank z m1500", "ZREVRANK z m1500", "zsum z 0 2999", "zavg z 0 2999",
		"zrrange z 1400 1", "ZRANGE z 1400 1400", "ZREVRANGE z 1400 1400", "ZRANGEBYSCORE z 0 3000 LIMIT 2999 1",
		"SCAN 0 COUNT 9999 MATCH *x", "HSCAN h 0 COUNT 9999", "ZSCAN z 0 COUNT 9999",
		"hgetall h", "LRANGE q 0 -1", "qslice q 0 -1", "scan a z 9999", "MULTI\nDBSIZE\nEXEC",
	}
	shortReads := []string{"zrank z none", "qfront none", "TYPE k1", "zsum z bad 1"}

	for _, lines := range slices.Concat(longReads, shortReads) {
		for _, resp := range []bool{overNative, overRESP} {
			var conn halfClosedConn
			s := newSession(e, &conn, localAddr)
			// Pretend that the pipeline has run for a while, and that a time slice is about to end.
			s.lastCallEnd = 1
			s.pipelineStartTick = -10
			s.readMeter.work = timeSliceWork

			err := runPipeline(s, resp, lines)
			if want := repliesTo(e, localAddr, resp, lines); err != nil || conn.String() != want {
				t.Errorf("%.30s: got %.40q and %v, want %.40q", lines, &conn, err, want)
			}
			if resp && slices.Contains(longReads, lines) && !conn.probed {
				t.Errorf("%.30s: no probe was sent, so it would go on for a client that has disconnected", lines)
			}
		}
	}
}
