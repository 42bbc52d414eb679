package mirror_test

import (
	"fmt"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// These tests cover a replica of a mirror that is promoted, and opens links of its own.

// A master of release 1 tells its replicas nothing of its links.
func TestTheGraceGuardHoldsWithoutTheOldMastersLinks(t *testing.T) {
	t.Parallel()
	masters := newCluster(t, 2).masters
	promoted := masters[0]
	peer := masters[1]
	promoted.set("k", "v")
	promoted.write(func(tx *engine.Tx) { mirror.InheritUnknown(tx) })
	promoted.advanceClock(grace / 2)
	promoted.wantRefusal(peer, "resync --merge")
}

func TestAPromotedReplicaWithUnknownLinksMakesAnInitialCopy(t *testing.T) {
	t.Parallel()
	masters := newCluster(t, 2).masters
	promoted := masters[0]
	peer := masters[1]
	promoted.set("0", "v")
	for i := range 2 * chunkRows {
		peer.set(fmt.Sprint(i), "v")
	}
	promoted.write(func(tx *engine.Tx) { mirror.InheritUnknown(tx) })
	link := promoted.links[peer.id]
	_, err := link.step()
	promoted.must(err)
	if !link.InInitialCopy() {
		t.Error("the link is not in an initial COPY after its first batch")
	}
	promoted.pull(peer)
	if link.InInitialCopy() {
		t.Error("the link is still in an initial COPY after its last batch")
	}
}

func TestAFormerMasterDoesNotResumeAnOldCheckpointWithInheritedTimes(t *testing.T) {
	a, b, _ := threeSyncedMasters(t)
	peer := a.links[b.id].Peer()
	a.write(func(tx *engine.Tx) { mirror.Inherit(tx, []mirror.Peer{peer}) })
	a.restart(false)
	a.pull(b)
	if copies := a.links[b.id].copies; copies != 1 {
		t.Errorf("the link began with %d COPYs, want 1", copies)
	}
}
