package syncserver

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/frontend/server"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests check that dumps and slaves stay within the memory budget that all clients share.

// Many clients ask for a large value and never read it. The node must drop some of them
// rather than exceed the budget, and must go on serving a slave that does read.
func TestUnreadStreamsShareTheClientsBudget(t *testing.T) {
	const size = 12 << 20
	for name, request := range map[string][]string{
		"dump": {"dump", "", "", "1000"},
		"copy": {"sync140", "0", "", "sync"},
		"log":  {"sync140", "1", "", "sync"},
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, engine.LeadOptions{})
			n.do("set", "a", "1")
			slave := n.dial()
			slave.Send("sync140", "0", "", "sync")
			check(t, slave.Flush())
			eventually(t, "the slave's COPY", func() bool {
				return len(n.Slaves()) == 1 && n.Slaves()[0].State == "SYNC"
			})
			expectValue := func(size int) {
				t.Helper()
				for {
					blocks, err := slave.Receive()
					check(t, err)
					if len(blocks) == 2 && len(blocks[1]) == size {
						return
					}
				}
			}
			n.do("set", "large", strings.Repeat("v", size))
			expectValue(size)

			before := testkit.LiveHeap()
			for range 16 {
				conn, err := net.Dial("tcp", n.addr)
				check(t, err)
				defer conn.Close()
				_, err = conn.Write(protocol.AppendPacket(nil, request...))
				check(t, err)
			}
			eventually(t, "the clients to be served or dropped", func() bool {
				time.Sleep(200 * time.Millisecond) // Without a pause, the collections would use all the CPU time.
				testkit.RequireHeapGrowthWithin(t, before, server.MinClientMemory)
				return n.port.Stats().Memory.Refusals >= 3
			})
			n.do("set", "after", "12345")
			expectValue(5)
		})
	}
}

func TestStreamIsChargedForALargeValueOnlyWhileItSendsIt(t *testing.T) {
	n := startNode(t, engine.LeadOptions{})
	n.do("set", "a", strings.Repeat("v", 4<<20))
	for i := range 200 {
		n.do("set", "b"+strings.Repeat("b", i), strings.Repeat("v", 100_000))
	}
	c := n.dial()
	c.Send("dump", "", "", "-1")
	check(t, c.Flush())
	for range 3 {
		_, err := c.Receive()
		check(t, err)
	}
	eventually(t, "the dump to hold only a small value", func() bool {
		used := n.port.Stats().Memory.Used
		return used > 0 && used < 2<<20
	})
}
