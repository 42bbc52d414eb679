package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// This file sets up masters that mirror each other.

// mesh is a group of masters that each run an embedded broker, and mirror all the others through network
// proxies that a test can cut.
type mesh struct {
	nodes    []*node
	networks map[[2]*node]*testkit.NetworkProxy // The first node follows the second.
}

// newMesh returns masters that have not started.
func newMesh(t testing.TB, size int, args ...string) *mesh {
	m := &mesh{networks: map[[2]*node]*testkit.NetworkProxy{}}
	for range size {
		m.nodes = append(m.nodes, newNode(t, args...))
	}

	for _, n := range m.nodes {
		for _, peer := range m.nodes {
			if peer != n {
				network := testkit.StartNetworkProxy(t, peer.natsAddr, 0)
				m.networks[[2]*node{n, peer}] = network
				n.args = append(n.args, "--mirror", "nats://"+network.Addr+"/main")
			}
		}
	}
	return m
}

// startMesh starts the masters, and waits until they are in SYNC with each other.
func startMesh(t testing.TB, size int, args ...string) *mesh {
	m := newMesh(t, size, args...)
	for _, n := range m.nodes {
		n.start()
	}
	mustConverge(m.nodes...)
	return m
}

// cut disconnects the given masters from one another.
func (m *mesh) cut(nodes ...*node) {
	for ends, network := range m.networks {
		if slices.Contains(nodes, ends[0]) && slices.Contains(nodes, ends[1]) {
			network.Cut()
		}
	}
}

// restore reconnects all masters.
func (m *mesh) restore() {
	for _, network := range m.networks {
		network.Restore()
	}
}

// mustConverge waits until each link of the masters is in SYNC at the current position of one of them, and
// fails the test if their data then differs. It returns their statuses.
func mustConverge(masters ...*node) (all []daemon.Status) {
	t := masters[0].t
	t.Helper()
	testkit.Eventually(t, func() string {
		all = all[:0]
		for _, n := range masters {
			all = append(all, n.status())
		}

		for i, s := range all {
			for _, l := range s.Following {
				caughtUp := slices.ContainsFunc(all, func(peer daemon.Status) bool { return peer.Position == l.Position })
				if l.State != sink.Sync || !caughtUp {
					return fmt.Sprintf("%s is not in SYNC: %+v", s.Address, l)
				}
			}
			if masters[i].status().Position != s.Position {
				return s.Address + " still writes to its feed"
			}
		}
		return ""
	})

	first := masters[0].contents()
	for _, n := range masters[1:] {
		if diff := n.contents().Diff(first); diff != "" {
			t.Fatalf("%s says SYNC, but %s", n.addr, diff)
		}
	}
	return all
}
