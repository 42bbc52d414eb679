package e2e

import (
	encoding "encoding/binary"
	"errors"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check the cases in which a mirror must stop merging: a peer's clock is ahead, or a link has
// been down for longer than tombstones are kept. One more checks that a wiped mirror may take its feed
// back.

func TestAMirrorWithAFastClockIsPaused(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 2)
	a := m.nodes[0]
	fast := m.nodes[1]
	store, err := engine.Open(fast.dir, engine.Options{Now: func() time.Time { return time.Now().Add(time.Hour) }})
	if err == nil {
		_, err = store.Lead(engine.LeadOptions{Mirrored: true})
	}

	if err == nil {
		_, err = store.Write(func(tx *engine.Tx) error {
			tx.Set(binlog.KVKey([]byte("k")), []byte("future"))
			return nil
		})
	}

	if err != nil || store.Close() != nil {
		t.Fatal(err)
	}
	a.start()
	a.do("setx", "k", "honest", "600")
	fast.start()
	a.awaitFollowing(sink.OutOfSync, "ahead of this node's clock")
	a.want("honest", "get", "k")

	fast.stop()
	removeAll(t, fast.dir)
	fast.start()
	mustConverge(a, fast)
	fast.want("honest", "get", "k")
}

// backdateLinks restarts a mirror, with its link recorded as last caught up the given time ago. Waiting
// out a short --tombstone-grace would not do: on a busy machine it would also expire unasked.
func backdateLinks(n *node, ago time.Duration) {
	n.t.Helper()
	peer := n.status().Following[0]
	n.stop()
	store, err := engine.Open(n.dir, engine.Options{})
	if err != nil {
		n.t.Fatal(err)
	}

	_, err = store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta("mirror/peer/"+peer.Dataset.String(),
			encoding.BigEndian.AppendUint64(nil, uint64(time.Now().Add(-ago).UnixMilli())))
		return nil
	})

	if err = errors.Join(err, store.Close()); err != nil {
		n.t.Fatal(err)
	}
	n.start()
}

// The tombstone grace expires on the link that is cut, but not on the opposite link, which is only idle.
func TestALinkGrowsStaleOnlyWhenCut(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 2, "--tombstone-grace", "20s")
	a := m.nodes[0]
	b := m.nodes[1]
	a.start()
	b.start()
	b.awaitFollowing(sink.Sync, "")
	a.awaitFollowing(sink.Sync, "")
	m.networks[[2]*node{a, b}].Cut()
	a.awaitFollowing(sink.OutOfSync, "--tombstone-grace")
	b.awaitFollowing(sink.Sync, "")
}

func TestMirrorsThatWereApartTooLongWaitForResync(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--merge", "--replace"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			m := startMesh(t, 2, "--tombstone-grace", "1h")
			a := m.nodes[0]
			away := m.nodes[1]
			replica := startNode(t, "--replica-of", away.feed)
			m.cut(a, away)
			for _, n := range m.nodes {
				backdateLinks(n, time.Hour)
			}

			a.do("set", "stayed", "v")
			away.do("set", "away", "v")
			for _, n := range m.nodes {
				n.awaitFollowing(sink.OutOfSync, "--tombstone-grace")
			}

			m.restore()
			for _, n := range m.nodes {
				n.awaitLog("not merging: this link was last caught up")
			}
			a.want("0", "exists", "away")
			mustFail(t, "resync --merge", "resync", "--addr", a.addr)

			mustRun(t, "resync", mode, "--addr", away.addr)
			away.awaitReply("v", "get", "stayed")
			mustRun(t, "resync", "--merge", "--addr", a.addr)
			a.await("a finished COPY", func(s daemon.Status) bool {
				return s.Following[0].Position == away.status().Position
			})
			replica.mustEqual(away)

			for _, n := range m.nodes {
				n.want(map[string]string{"--merge": "1", "--replace": "0"}[mode], "exists", "away")
			}
		})
	}
}

func TestAWipedMirrorTakesItsFeedBackOnASharedBroker(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	a := startNode(t, "--nats", broker.url, "--feed", "a", "--mirror", "b")
	b := startNode(t, "--nats", broker.url, "--feed", "b", "--mirror", "a")
	a.do("incr", "n", "5")
	mustConverge(a, b)

	a.kill()
	removeAll(t, a.dir)
	a.start()
	a.awaitReply("5", "get", "n")

	a.do("incr", "n", "1")
	mustConverge(a, b)
	b.want("6", "get", "n")
}
