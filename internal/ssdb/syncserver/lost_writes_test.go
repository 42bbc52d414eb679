package syncserver

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests take a master back in time, by restoring its folder or by losing writes in a
// disk failure. A slave that holds the lost writes must be told OUT_OF_SYNC, and any other
// slave must still be able to resume.

// restart stops a node, and starts one on the folder dir.
func (n *node) restart(dir string) *node {
	n.stop()
	return startNodeIn(n.t, dir, n.addr, engine.LeadOptions{})
}

// snapshot stops a node, copies its folder, and starts it again. It returns the restarted
// node and the copy.
func (n *node) snapshot() (restarted *node, older string) {
	older = n.t.TempDir()
	n.stop()
	check(n.t, os.CopyFS(older, os.DirFS(n.dir)))
	return n.restart(n.dir), older
}

func (n *node) setKeys(prefix string, count int) {
	for i := range count {
		n.do("set", fmt.Sprint(prefix, i), "v")
	}
}

func (s *sentSeqs) tracks(epoch binlog.Epoch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, tracked := s.lowest[epoch]
	return tracked
}

func TestSlaveThatHoldsLostWritesIsOutOfSync(t *testing.T) {
	for name, meanwhile := range map[string]func(*node) *node{
		"at once": func(n *node) *node { return n },
		"after another restart": func(n *node) *node {
			epoch := n.store.State().Position.Epoch
			eventually(n.t, "the epoch to be recorded", func() bool { return n.sentSeqs.tracks(epoch) })
			return n.restart(n.dir)
		},
		"after a new slave has attached": func(n *node) *node {
			newModelSlave().catchUp(n)
			return n
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, engine.LeadOptions{})
			n.setKeys("shared", 3)
			behind := newModelSlave().catchUp(n)
			n, older := n.snapshot()
			n.setKeys("lost", 3)
			ahead := newModelSlave().catchUp(n)
			n = n.restart(older)
			n.setKeys("new", 6)
			n = meanwhile(n)
			if !ahead.catchUp(n).outOfSync {
				t.Fatal("the slave resumed although it holds lost writes")
			}
			// The next record gives the slave unresumableSeq, so that it cannot resume later.
			ahead.outOfSync = false
			ahead.read(n, 1)
			n.wantContents(behind.catchUp(n).Contents)
			if !ahead.catchUp(n).outOfSync {
				t.Fatal("the slave resumed at its second try")
			}
		})
	}
}

func TestSlaveResumesAcrossRestarts(t *testing.T) {
	n := startNode(t, engine.LeadOptions{})
	s := newModelSlave()
	for round := range 4 {
		n.setKeys(fmt.Sprint(round), 3)
		if round != 2 {
			s.catchUp(n)
			n.do("set", "streamed", fmt.Sprint(round))
			s.read(n, -1)
			n.wantContents(s.Contents)
		}
		n = n.restart(n.dir)
	}
}

// A node that was promoted, or has run an earlier release, has no record of what
// its slaves were sent.
func TestSlaveResumesInAnUntrackedEpoch(t *testing.T) {
	n := startNode(t, engine.LeadOptions{})
	n.setKeys("k", 3)
	s := newModelSlave().catchUp(n)
	n.setKeys("later", 3)
	_, err := n.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(sentSeqsMetaName, nil)
		return nil
	})
	check(t, err)
	n = n.restart(n.dir)
	n.wantContents(s.catchUp(n).Contents)
}

func TestIdleSlaveLearnsThatTheStoreLostWrites(t *testing.T) {
	n := startNode(t, engine.LeadOptions{})
	n.setKeys("kept", 3)
	s := newModelSlave().catchUp(n)

	// After a disk failure that loses no write, the slave goes on as before.
	n.disk.Fail(t, n.store)
	n.setKeys("after", 3)
	s.read(n, -1)
	n.wantContents(s.Contents)

	n.disk.Lose()
	n.setKeys("lost", 3)
	s.read(n, -1)
	n.disk.Fail(t, n.store)
	s.read(n, 2)
	if !s.outOfSync {
		t.Fatalf("the slave is not told that seq %d is lost", s.seq)
	}
}

func TestDumpOfWritesThatWereLostHasNoEnd(t *testing.T) {
	n := startNode(t, engine.LeadOptions{})
	n.disk.Lose()
	// This is more than the sockets' buffers hold, so the dump waits for its reader.
	for i := range 12 {
		n.do("set", fmt.Sprint("k", i), strings.Repeat("v", 1<<20))
	}
	conn := n.dial()
	conn.Send("dump", "", "", "-1")
	check(t, conn.Flush())
	reply, err := conn.ReceiveReply()
	check(t, err)
	n.disk.Fail(t, n.store)
	for reply.Status == "begin" || reply.Status == "set" {
		reply, err = conn.ReceiveReply()
		check(t, err)
	}
	if reply.Status != "error" {
		t.Fatalf("the dump ended with %q", reply.Status)
	}
}

func TestRealSSDBThatHoldsLostWritesIsOutOfSync(t *testing.T) {
	testkit.SSDBServer(t)
	n := startNode(t, engine.LeadOptions{})
	n.setKeys("shared", 3)
	n, older := n.snapshot()
	n.setKeys("lost", 3)
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{SlaveOf: n.addr})
	shows := func(text string) {
		c := ssdb.Client()
		testkit.Eventually(t, func() string {
			info := strings.Join(testkit.MustDo(t, c, "info", "binlogs"), "\n")
			return testkit.Unless(strings.Contains(info, text), "the slave shows %s", info)
		})
	}
	shows("SYNC\n    last_seq   : 6\n")
	ssdb.Kill()
	n = n.restart(older)
	n.setKeys("new", 6)
	ssdb.Start()
	shows(fmt.Sprintf("OUT_OF_SYNC\n    last_seq   : %d\n", uint64(unresumableSeq)))
}
