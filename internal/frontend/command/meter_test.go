package command

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// halfClosedConn is a client that has stopped sending, and still reads.
type halfClosedConn struct {
	bufferConn
	early bool // a byte came ahead of the reply
}

func (c *halfClosedConn) Gone(probe func()) bool {
	probe()
	c.early = c.early || c.Len() > 0
	return false
}

func TestProbeLeavesEveryReplyAsItIs(t *testing.T) {
	e := newExecutor(t, Options{})
	var fill strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&fill, "zset z m%d %d\nhset h f%d v\nset k%d v\nqpush q v\n", i, i, i, i)
	}
	answer(e, "127.0.0.1:1", false, fill.String())
	many := strings.Repeat(" k1", 3000)
	long := []string{
		"DBSIZE", "KEYS *", "EXISTS" + many, "MGET" + many, "zcount z 1 2999", "zrank z m1500", "ZREVRANK z m1500",
		"zsum z 0 2999", "zavg z 0 2999", "zrrange z 1400 1", "ZRANGE z 1400 1400", "ZREVRANGE z 1400 1400",
		"ZRANGEBYSCORE z 0 3000 LIMIT 2999 1", "SCAN 0 COUNT 9999 MATCH *x", "HSCAN h 0 COUNT 9999", "ZSCAN z 0 COUNT 9999",
		"hgetall h", "LRANGE q 0 -1", "qslice q 0 -1", "scan a z 9999", "MULTI\nDBSIZE\nEXEC",
	}
	for _, lines := range append(long, "zrank z none", "qfront none", "TYPE k1", "zsum z bad 1") {
		for _, resp := range []bool{false, true} {
			var conn halfClosedConn
			s := e.NewSession(context.Background(), &conn, netip.AddrPort{}, e.opts.Memory.NewAccount())
			// The pipeline has been running for a while, and a turn is about to end.
			s.clock = 1
			s.firstTick = -10
			s.meter.work = turnWork
			for line := range strings.SplitSeq(lines, "\n") {
				s.Handle(protocol.Request{Args: bytes.Split([]byte(line), []byte(" ")), RESP: resp})
			}
			err := s.Flush()
			if want := answer(e, "127.0.0.1:1", resp, lines); err != nil || conn.String() != want {
				t.Errorf("%.30s: got %.40q and %v, want %.40q", lines, &conn, err, want)
			}
			if resp && slices.Contains(long, lines) && !conn.early {
				t.Errorf("%.30s: nothing was sent ahead, so it would go on for a client that has left", lines)
			}
		}
	}
}
