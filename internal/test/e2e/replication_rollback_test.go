package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/sink"
)

// In these tests a master or a broker loses data: its folder is wiped, or replaced by an older copy.

func TestReplicaKeepsItsDataWhenTheMasterIsWiped(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	master.do("multi_set", "a", "1", "b", "2", "c", "3")
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)

	master.kill()
	removeAll(t, master.dir)
	master.start()
	master.do("multi_set", "v", "1", "w", "2", "x", "3", "y", "4", "z", "5")

	for range 2 {
		replica.awaitFollowing(sink.OutOfSync, "resync --replace")
		replica.want("a,b,c", "keys", "", "", "10")
		mustRun(t, "resync", "--addr", replica.addr)
		replica.awaitFollowing(sink.OutOfSync, "resync --replace")
		replica.stop()
		replica.start()
	}
	mustRun(t, "resync", "--replace", "--addr", replica.addr)
	replica.mustEqual(master)
}

func TestWipedMasterIsRefusedByItsOldFeed(t *testing.T) {
	t.Parallel()
	_, master, replica := startMasterAndReplica(t)
	master.do("set", "old", "1")
	replica.awaitSync(master)

	master.kill()
	removeAll(t, master.dir)
	master.start()
	if _, err := master.try("set", "new", "1"); err == nil || !strings.Contains(err.Error(), "not this node's") {
		t.Fatalf("a write to the wiped master gave %v", err)
	}
	replica.awaitFollowing(sink.OutOfSync, "keeps its data")

	mustRun(t, "resync", "--replace", "--addr", master.addr)
	master.awaitReply("1", "set", "new", "1")
	replica.awaitFollowing(sink.OutOfSync, "give this data up")
	replica.want("1", "get", "old")
}

// The master's folder, with its embedded broker, is replaced by an older copy. It then writes something
// else at the seq that the replica has reached, and the replica must notice the gap.
func TestReplicaFollowsARolledBackMaster(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	master.do("set", "k", "backed up")
	master.stop()
	restoreSnapshot := snapshotDir(t, master.dir)
	master.start()
	master.do("set", "k", "lost")
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)

	master.stop()
	restoreSnapshot()
	master.start()
	master.do("set", "other", "at the same seq")
	if link := replica.mustEqual(master); link.OutOfSyncCount == 0 {
		t.Error("no gap was counted")
	}
	replica.want("backed up", "get", "k")
}

func TestMasterReplaysWhatOnlyItsFeedStillHas(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t)
	replica.awaitSync(master)
	master.stop()
	restoreSnapshot := snapshotDir(t, master.dir)
	master.start()
	master.do("qpush", "q", "a", "b")
	master.stop()
	restoreSnapshot()
	master.start()
	master.want("a,b", "qslice", "q", "0", "-1")
	if link := replica.mustEqual(master); link.OutOfSyncCount != 0 {
		t.Errorf("the replay cost %d gaps", link.OutOfSyncCount)
	}

	// Without its broker the master cannot replay. It accepts new writes, and those replace the old ones.
	master.stop()
	broker.stop()
	restoreSnapshot()
	master.start()
	master.do("qpush", "q", "c")
	broker.start()
	replica.mustEqual(master)
	replica.want("c", "qslice", "q", "0", "-1")
}

// After a rollback, the seqs in the stream fall and rise again, because it holds an abandoned history
// before the current one. A master that has lost its last write must still find its position there.
func TestReplayAfterARollback(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	master := startNode(t, "--nats", broker.url)
	master.stop()
	early := snapshotDir(t, master.dir)
	master.start()
	for range 40 {
		master.do("incr", "abandoned")
		master.awaitAllPublished()
	}

	master.stop()
	broker.stop()
	early()
	master.start()
	master.do("qpush", "q", "a")
	broker.start()
	master.awaitAllPublished()
	master.stop()

	powerCut := snapshotDir(t, master.dir)
	master.start()
	master.do("qpush", "q", "b")
	master.stop()
	powerCut()
	master.start()
	master.want("a,b", "qslice", "q", "0", "-1")
	master.want("0", "exists", "abandoned")
}

func TestBrokerThatLostMessagesGetsThemAgain(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t)
	replica.awaitSync(master)
	broker.stop()
	restoreSnapshot := snapshotDir(t, broker.dir)
	replica.stop()
	broker.start()
	master.do("set", "k", "acknowledged, then lost")
	master.awaitAllPublished()
	broker.stop()
	restoreSnapshot()
	broker.start()
	replica.start()
	if link := replica.mustEqual(master); link.OutOfSyncCount != 0 {
		t.Errorf("it cost %d gaps", link.OutOfSyncCount)
	}
}

// The stream is deleted twice: once while the replica runs, and once while it is paused for long enough to
// miss changes.
func TestStreamDeletedUnderASink(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t, "--retention", "1MiB")
	js := openJetStream(t, broker.url)
	for _, inactive := range []bool{false, true} {
		replica.awaitSync(master)
		if inactive {
			replica.signal(syscall.SIGSTOP)
		}

		if err := js.DeleteStream(t.Context(), transport.StreamName("main")); err != nil {
			t.Fatal(err)
		}
		master.do("qpush", "q", "item")
		if inactive {
			overflowRetention(master)
			replica.signal(syscall.SIGCONT)
		}
		if link := replica.mustEqual(master); inactive && link.OutOfSyncCount == 0 {
			t.Error("no gap was counted")
		}
	}
}
