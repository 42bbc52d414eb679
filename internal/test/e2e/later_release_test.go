package e2e

import (
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check that a node stops, and does not assume damage, at a message from a later release.

// publishUnknownOperation appends a commit to a stopped master's feed. The commit has an operation that
// this build does not know, as one from a later release might.
func publishUnknownOperation(t *testing.T, broker *natsServer, master daemon.Status) {
	t.Helper()
	end := binlog.Position{Epoch: master.Position.Epoch, Seq: master.Position.Seq + 1}
	change := binlog.Change{Op: 0x1f, Row: binlog.Row{Key: binlog.KVKey([]byte("k"))}}
	record := binlog.Commit{
		Prev:    master.Position,
		End:     end,
		Node:    master.Node,
		Changes: []binlog.Change{change},
	}.Append(nil)

	_, msgs, err := wire.Pack(wire.Header{Dataset: master.Dataset, Writer: master.Node}, [][]byte{record})
	if err != nil {
		t.Fatal(err)
	}

	if _, err := openJetStream(t, broker.url).Publish(t.Context(), "ssdbjet._.main.log", msgs[0]); err != nil {
		t.Fatal(err)
	}
}

func TestUnknownContentStopsAReplicaWithoutACopy(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t)
	master.do("set", "k", "known")
	replica.awaitSync(master)

	last := master.status()
	master.stop()
	publishUnknownOperation(t, broker, last)

	replica.awaitFollowing(sink.OutOfSync, "an unknown operation needs a later release")
	replica.stop()
	replica.start()
	link := replica.awaitFollowing(sink.OutOfSync, "an unknown operation needs a later release")
	if link.OutOfSyncCount != 0 || link.Position != last.Position || strings.Contains(replica.log.String(), "damaged") {
		t.Errorf("the replica took the message for damage: %+v", link)
	}
	replica.want("known", "get", "k")
}

func TestStandbyThatNeedsALaterReleaseIsNotEligible(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	nodes := newCluster(t, brokers{broker}).nodes
	leader := nodes[0]
	standby := nodes[1]
	startInTurn(leader, standby)
	leader.do("set", "k", "known")
	standby.awaitSync(leader)

	last := leader.status()
	leader.kill()
	publishUnknownOperation(t, broker, last)

	standby.awaitLog(`msg="not eligible for the lease" reason="message`)
	link := standby.awaitFollowing(sink.OutOfSync, "needs a later release")
	if link.OutOfSyncCount != 0 || strings.Contains(standby.log.String(), "msg=leading") {
		t.Errorf("the standby has copied or led: %+v", link)
	}
}
