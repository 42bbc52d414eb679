package e2e

import (
	"net"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check the `slaveof` request, which turns an empty master into a sidecar, and how to undo it.

// slaveofRequest returns the request that makes a node follow the server at addr.
func slaveofRequest(addr string) []string {
	host, port, _ := net.SplitHostPort(addr)
	return []string{"slaveof", "id", host, port}
}

func TestSlaveofItselfIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	_, port, _ := net.SplitHostPort(n.addr)
	relay := testkit.StartNetworkProxy(t, n.addr, 0)
	for _, addr := range []string{
		n.addr,
		"localhost:" + port,
		"[::ffff:127.0.0.1]:" + port,
		"127.0.0.1:0" + port,
		relay.Addr,
	} {
		n.mustRefuse("this node itself", slaveofRequest(addr)...)
	}

	n.do("set", "k", "v")

	other := newNode(t)
	mustFail(t, "this node itself", append(other.args, "--upstream", "ssdb://"+other.addr)...)
}

func TestSlaveofItselfIsRefusedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--auth", "a password")
	_, port, _ := net.SplitHostPort(n.addr)
	n.mustRefuse("this node itself", "slaveof", "id", "localhost", port)
}

func TestSlaveofAHostThatNeverAnswersIsUndone(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()

	n := startNode(t)
	n.do(slaveofRequest(silent.Addr().String())...)
	n.kill()
	n.start()
	mustFail(t, "slaveof no one", "promote", "--force", "--addr", n.addr)

	n.do("slaveof", "no", "one")
	n.do("set", "k", "v")
	n.do("slaveof", "NO", "ONE")
	n.kill()
	n.start()
	n.want("v", "get", "k")
	n.do("set", "k", "w")
}

func TestSlaveofIsUndoneInTheMiddleOfItsCopy(t *testing.T) {
	t.Parallel()
	upstream := startNode(t, "--sync-speed", "32KiB")
	n := startNode(t)
	testkit.Fill(t, upstream.client(), 5000)
	replica := startNode(t, "--replica-of", n.feed)
	replica.awaitSync(n)

	n.do(slaveofRequest(upstream.addr)...)
	n.await("rows of COPY", func(s daemon.Status) bool { return len(s.Following) > 0 && s.Following[0].Copy.Rows > 0 })
	n.do("slaveof", "no", "one")
	n.do("set", "k", "v")
	if diff := n.contents().Diff(testkit.Contents{Keys: map[string]string{"k": "v"}}); diff != "" {
		t.Fatal(diff)
	}
	replica.mustEqual(n)
}

// A promoted sidecar refuses to follow another upstream. The test follows the advice in its errors, which
// must then succeed.
func TestPromotedSidecarGivesAdviceThatWorks(t *testing.T) {
	t.Parallel()
	first := startNode(t)
	second := startNode(t)
	first.do("set", "k", "first")
	second.do("set", "k", "second")
	n := newNode(t)
	plain := slices.Clone(n.args)
	n.args = append(n.args, "--upstream", "ssdb://"+first.addr)
	n.start()
	n.awaitFollowing(sink.Sync, "")

	mustRun(t, "promote", "--addr", n.addr)
	n.mustRefuse("restart it without", slaveofRequest(second.addr)...)
	n.stop()
	mustFail(t, "was promoted", append(slices.Clone(plain), "--upstream", "ssdb://"+second.addr)...)

	n.args = plain
	n.start()
	n.do("flushdb")
	n.do(slaveofRequest(second.addr)...)
	n.mustMatchUpstream(second.client())
	n.mustRefuse("ssdbjet promote", "slaveof", "no", "one")
}
