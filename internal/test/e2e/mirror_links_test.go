package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check a mirror's links when it is rewound, wiped, or replaced by its own replica.

// Two mirrors are rewound to a backup from before a delete. When they mirror each other again, the delete
// in the peer's old feed must not come back.
func TestARewindOfMirrorsIsNotUndoneByThePeersLog(t *testing.T) {
	t.Parallel()
	m := startMesh(t, 2)
	a := m.nodes[0]
	b := m.nodes[1]
	a.do("set", "k", "v")
	mustConverge(a, b)

	file := a.backUp()
	a.do("del", "k")
	mustConverge(a, b)

	mirroring := a.args
	a.args = withoutFlag(a.args, "--mirror")
	a.restoreFrom(file, "--rewind")
	b.awaitFollowing(sink.Sync, "")

	mustRun(t, "resync", "--replace", "--addr", b.addr)
	b.awaitReply("v", "get", "k")

	a.stop()
	a.args = mirroring
	a.start()
	mustConverge(a, b)
	a.want("v", "get", "k")
}

func TestAWipedMirrorRefusesClientsUntilItIsFilled(t *testing.T) {
	t.Parallel()
	m := startMesh(t, 2, "--sync-speed", "4KiB")
	a := m.nodes[0]
	b := m.nodes[1]
	testkit.Fill(t, b.client(), 10000)
	b.do("set", "zz", "last")
	a.kill()
	removeAll(t, a.dir)

	// Only the COPY from b must be slow. If a served COPY at the same speed, its replica might
	// not overtake the rows that keep arriving, and would stay in COPY until a was filled.
	a.args = withoutFlag(a.args, "--sync-speed")

	mustRefuse := func() {
		t.Helper()
		for _, request := range [][]string{{"get", "zz"}, {"del", "zz"}} {
			if reply, err := a.try(request...); err == nil || !strings.Contains(err.Error(), "first COPY") {
				t.Fatalf("%q during the first COPY gave %v, %v", request, reply, err)
			}
		}
		if s := a.status(); s.Healthy {
			t.Fatalf("healthy during the first COPY: %+v", s)
		}
	}

	a.start()
	a.await("some rows", func(s daemon.Status) bool { return s.Position.Seq > 0 })
	mustRefuse()
	replica := startNode(t, "--replica-of", a.feed)
	replica.awaitFollowing(sink.Disconnected, "first COPY")

	// The node must still refuse after a restart, when its store is not empty and its peer is down.
	b.stop()
	a.kill()
	a.start()
	mustRefuse()

	b.args = withoutFlag(b.args, "--sync-speed")
	b.start()
	a.awaitReply("last", "get", "zz")
	a.do("del", "zz")
	mustConverge(a, b)
	b.want("0", "exists", "zz")
	replica.mustEqual(a)
}

func TestANewMirrorTakesClientsWithoutItsPeers(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 2)
	for _, n := range m.nodes {
		n.start()
		n.awaitReply("1", "set", n.addr, "v")
	}
	mustConverge(m.nodes...)
}

// promoteAMirrorsReplica returns a replica that was promoted in place of the mirror "a", and that mirror's
// peer "b". The link from a to b was last caught up the given time ago.
func promoteAMirrorsReplica(t *testing.T, ago time.Duration) (promoted, b *node) {
	t.Helper()
	broker := startNATS(t, "")
	a := startNode(t, "--nats", broker.url, "--feed", "a", "--mirror", "b")
	b = startNode(t, "--nats", broker.url, "--feed", "b", "--mirror", "a")
	a.awaitReply("1", "set", "k", "v")
	mustConverge(a, b)

	b.stop()
	backdateLinks(a, ago)

	promoted = startNode(t, "--nats", broker.url, "--replica-of", "a")
	promoted.awaitLog("the master merges other feeds")
	a.stop()
	mustRun(t, "promote", "--addr", promoted.addr)
	b.start()
	return promoted, b
}

// awaitMissingLink waits until a promoted node reports that it lacks the --mirror flag for "b".
func awaitMissingLink(n *node) {
	n.t.Helper()
	n.await("the missing link", func(s daemon.Status) bool {
		return s.Role == daemon.RoleMaster && !s.Healthy && strings.Contains(s.Reason, "/b: restart it with --mirror")
	})
}

// restartAsMirror restarts a promoted replica with the flags of the mirror "a" that it replaced.
func restartAsMirror(n *node) {
	n.t.Helper()
	n.stop()
	n.args = append(withoutFlag(n.args, "--replica-of"), "--feed", "a", "--mirror", "b")
	n.start()
}

func TestAPromotedReplicaOfAMirrorNamesItsMissingLinks(t *testing.T) {
	t.Parallel()
	promoted, b := promoteAMirrorsReplica(t, time.Minute)
	awaitMissingLink(promoted)
	b.do("set", "from the peer", "v")

	restartAsMirror(promoted)
	mustConverge(promoted, b)
	promoted.want("v", "get", "from the peer")
	if s := promoted.status(); !s.Healthy {
		t.Errorf("not healthy with its link: %s", s.Reason)
	}
}

func TestSuccessorOfAPromotedReplicaLacksTheLinksToo(t *testing.T) {
	t.Parallel()
	first, _ := promoteAMirrorsReplica(t, time.Minute)
	second := startNode(t, first.args[slices.Index(first.args, "--nats"):]...)
	second.awaitSync(first)
	second.do("catchup")
	first.stop()
	mustRun(t, "promote", "--addr", second.addr)
	second.await("missing links", func(s daemon.Status) bool {
		return strings.Contains(s.Reason, "restart it with --mirror")
	})
}

// A second promotion, with --force, tells the node that it is to lead without the missing links.
func TestAPromotedReplicaOfAMirrorCanLeadAlone(t *testing.T) {
	t.Parallel()
	promoted, _ := promoteAMirrorsReplica(t, time.Minute)
	promoted.stop()
	promoted.start()
	awaitMissingLink(promoted)
	mustFail(t, "does not merge", "promote", "--addr", promoted.addr)
	mustRun(t, "promote", "--force", "--addr", promoted.addr)
	promoted.stop()
	promoted.start()
	promoted.awaitHealthy()
}

func TestAPromotedReplicaOfAMirrorKeepsTheGraceGuard(t *testing.T) {
	t.Parallel()
	promoted, _ := promoteAMirrorsReplica(t, 100*time.Hour)
	restartAsMirror(promoted)
	promoted.awaitFollowing(sink.OutOfSync, "--tombstone-grace")
}
