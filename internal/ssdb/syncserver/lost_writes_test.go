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

// restart stops a node, and starts one on the folder dir.
func (n *node) restart(dir string) *node {
	n.stop()
	return startNodeIn(n.t, dir, n.addr, engine.LeadOptions{})
}

// snapshot stops a node, copies its folder and starts it again.
func (n *node) snapshot() (again *node, older string) {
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

func (l *sentSeqs) tracks(epoch binlog.Epoch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, watched := l.lowest[epoch]
	return watched
}

func (s *modelSlave) catchUp(n *node) *modelSlave {
	s.attach(n)
	s.read(n, -1)
	return s
}

func TestSlaveThatHoldsLostWritesIsOutOfSync(t *testing.T) {
	for name, meanwhile := range map[string]func(*node) *node{
		"at once": func(n *node) *node { return n },
		"after another restart": func(n *node) *node {
			eventually(n.t, "the note of the epoch", func() bool { return n.sentSeqs.tracks(n.store.State().Position.Epoch) })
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
				t.Fatal("the slave resumed on another branch")
			}
			// The next record takes its place away, so that it cannot resume later.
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

	// A failure that loses nothing costs the slave nothing.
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
	// This is more than the sockets hold, so the dump waits for its reader.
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
