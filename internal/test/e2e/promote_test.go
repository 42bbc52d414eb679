package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check manual failover with `ssdbjet promote`, and the fencing of the old master.

// promote runs `ssdbjet promote` on the node. It must succeed, and its output must contain says.
func (n *node) promote(says string, flags ...string) {
	n.t.Helper()
	if out := mustRun(n.t, append([]string{"promote", "--addr", n.addr}, flags...)...); !strings.Contains(out, says) {
		n.t.Fatalf("promote said %q, want %q", out, says)
	}
}

// savedChanges returns the unpublished changes that the node saved to files when it was deposed. Each has
// the form "op key value".
func (n *node) savedChanges() (changes []string) {
	n.t.Helper()
	// Glob fails only on a malformed pattern.
	files, _ := filepath.Glob(filepath.Join(n.dir, "unpublished-*.jsonl"))
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			n.t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			var event struct{ Op, Key, Value string }
			if err := json.Unmarshal([]byte(line), &event); err != nil {
				n.t.Fatal(err)
			}
			changes = append(changes, strings.TrimSpace(event.Op+" "+event.Key+" "+event.Value))
		}
	}
	return changes
}

// mustHaveSaved fails the test unless savedChanges returns exactly want.
func (n *node) mustHaveSaved(want ...string) {
	n.t.Helper()
	if got := n.savedChanges(); !slices.Equal(got, want) {
		n.t.Fatalf("%s saved %q, want %q", n.addr, got, want)
	}
}

// fillForSlowCopy writes 256 KiB that do not compress, so that a COPY under --sync-speed takes long.
func (n *node) fillForSlowCopy() {
	n.t.Helper()
	client := n.client()
	value := make([]byte, 2048)
	for i := range 128 {
		_, _ = rand.Read(value) // Read never fails.
		testkit.MustDo(n.t, client, "set", fmt.Sprint("bulk", i), string(value))
	}
}

// awaitHalfCopied waits until the node's first COPY has begun.
func (n *node) awaitHalfCopied() {
	n.t.Helper()
	n.await("a COPY under way", func(s daemon.Status) bool {
		return s.Dataset != 0 && s.Following[0].State == sink.Copy
	})
}

// The master dies with unpublished writes. The promoted replica first applies the rest of the feed, and
// the other replica follows it without a COPY. The old master returns as a replica, and saves the writes
// that were lost.
func TestPromoteAfterACrash(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	network := testkit.StartNetworkProxy(t, broker.addr, 0)
	old := startNode(t, "--nats", "nats://"+network.Addr)
	successor := startNode(t, "--nats", broker.url, "--replica-of", "main")
	other := startNode(t, "--nats", broker.url, "--replica-of", "main")
	old.do("set", "kept", "1")
	successor.awaitSync(old)
	copied := other.awaitSync(old).Copy
	successor.mustRefuse(old.addr, "set", "k", "v")
	mustFail(t, "the master at "+old.addr+" is alive", "promote", "--addr", successor.addr)
	mustFail(t, "the master already", "promote", "--addr", old.addr)

	successor.stop()
	old.do("set", "drained", "2")
	other.awaitSync(old)
	network.Cut()
	old.do("set", "lost", "3")
	old.do("del", "kept")
	old.kill()
	successor.start()
	successor.promote("this node is the master")
	successor.want("3", "incr", "drained")
	if l := other.mustEqual(successor); l.OutOfSyncCount != 0 || l.Copy != copied {
		t.Errorf("the other replica copied again: %+v", l)
	}

	other.mustRefuse(successor.addr, "set", "k", "v")

	successor.kill()
	successor.start()
	successor.want("4", "incr", "drained")

	network.Restore()
	old.start()
	old.mustEqual(successor)
	old.want("1", "get", "kept")
	old.mustHaveSaved("set lost 3", "del kept")
	old.mustRefuse(successor.addr, "set", "k", "v")

	// The old master remembers that it is a replica, even if it restarts while the new master is down.
	successor.stop()
	old.stop()
	old.start()
	old.mustRefuse("replica", "set", "k", "v")

	old.promote("this node is the master")
	successor.start()
	old.want("5", "incr", "drained")
	successor.mustEqual(old)
	successor.mustHaveSaved()
}

func TestPromoteRefusesAnUnfinishedCopy(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	master := startNode(t, "--nats", broker.url, "--sync-speed", "8KiB")
	master.fillForSlowCopy()
	replica := startNode(t, "--nats", broker.url, "--replica-of", "main")
	replica.awaitHalfCopied()
	master.kill()
	mustFail(t, "COPY is not finished", "promote", "--addr", replica.addr)
	mustFail(t, "COPY is not finished", "promote", "--force", "--addr", replica.addr)
}

func TestPromoteTakesOverFromALiveMaster(t *testing.T) {
	t.Parallel()
	old := startNode(t)
	successor := startNode(t, "--replica-of", old.feed)
	successor.awaitSync(old)

	client := old.client()
	acked := make(chan int)
	go func() {
		for n := 0; ; n++ {
			if reply, err := client.Do(t.Context(), "incr", "n"); err != nil || reply.Err() != nil {
				acked <- n
				return
			}
		}
	}()

	successor.await("writes", func(s daemon.Status) bool { return s.Position.Seq > 0 })
	successor.promote("no write is lost", "--force")

	// The last write may have been stored without its reply reaching the client.
	n := <-acked
	got := successor.do("incr", "n", "0")
	if got != fmt.Sprint(n) && got != fmt.Sprint(n+1) {
		t.Errorf("the new master counts %s of %d acknowledged increments", got, n)
	}
	if l := old.mustEqual(successor); l.OutOfSyncCount != 0 {
		t.Errorf("the old master copied again: %+v", l)
	}
	old.mustHaveSaved()
}

func TestPromoteWithoutTheBroker(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	old := startNode(t, "--nats", broker.url)
	successor := startNode(t, "--nats", broker.url, "--replica-of", "main")
	old.do("set", "kept", "1")
	successor.awaitSync(old)

	successor.stop()
	old.do("set", "published", "2")
	old.stop()
	broker.stop()
	successor.start()
	mustFail(t, "with --force this node leads all the same", "promote", "--addr", successor.addr)

	successor.promote("is lost here", "--force")
	successor.do("set", "new", "3")
	if s := successor.status(); s.Publishing[0].Unpublished != 1 {
		t.Errorf("one write is unpublished, but the status says %+v", s.Publishing[0])
	}

	successor.kill()
	broker.start()
	successor.start()
	successor.await("its feed", func(s daemon.Status) bool {
		return s.Healthy && s.Publishing[0].Published == s.Position
	})

	old.start()
	old.mustEqual(successor)
	old.want("kept,1,new,3", "scan", "", "", "10")
	old.mustHaveSaved("set published 2")
}

// A replica is promoted with --force while it is cut off, but the master keeps writing. The forced node
// must yield when it comes back.
func TestStaleForceGivesWayToALiveMaster(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	network := testkit.StartNetworkProxy(t, broker.addr, 0)
	master := startNode(t, "--nats", broker.url)
	forced := startNode(t, "--nats", "nats://"+network.Addr, "--replica-of", "main")
	forced.awaitSync(master)

	network.Cut()
	forced.promote("is lost here", "--force")
	forced.do("set", "k", "forced")
	forced.kill()
	master.do("set", "k", "kept")

	network.Restore()
	forced.start()
	forced.awaitLog("took the feed while this node was away")
	forced.mustEqual(master)
	master.want("kept", "get", "k")
	forced.mustHaveSaved("set k forced")
}

// A standby that restarts without --failover must not become a master.
func TestFailoverNodeLeadsOnlyByItsLease(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	leader := startNode(t, "--nats", broker.url, "--failover")
	awaitLeader(leader).do("set", "k", "1")
	other := startNode(t, "--nats", broker.url, "--failover")
	other.awaitSync(leader)
	other.stop()
	other.args = slices.DeleteFunc(other.args, func(arg string) bool { return arg == "--failover" })
	leader.stop()
	other.start()
	other.mustRefuse("replica", "set", "k", "2")
}

// A replica holds another dataset, so it cannot follow the feed. promote must still ask the feed's live
// writer, and respect its refusal to hand over.
func TestForceWithAGapStillAsksTheWriter(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	leader := startNode(t, "--nats", broker.url, "--failover")
	foreign := startNode(t)
	awaitLeader(leader).do("set", "k", "1")
	foreign.do("set", "k", "another dataset")
	foreign.stop()
	replica := newNode(t, "--nats", broker.url, "--replica-of", "main")
	replica.args[slices.Index(replica.args, replica.dir)] = foreign.dir
	replica.start()
	mustFail(t, "is alive", "promote", "--addr", replica.addr)
	mustFail(t, "does not hand over", "promote", "--force", "--addr", replica.addr)
}

func TestPausedMasterIsFenced(t *testing.T) {
	t.Parallel()
	// Of these two late writes, the first changes the old master's store and the second does not.
	for _, late := range [][]string{{"set", "k", "late"}, {"del", "k"}} {
		t.Run(late[0], func(t *testing.T) {
			t.Parallel()
			broker := startNATS(t, "")
			old := startNode(t, "--nats", broker.url, "--ack", "stream")
			successor := startNode(t, "--nats", broker.url, "--ack", "stream", "--replica-of", "main")
			client := old.client()
			testkit.MustDo(t, client, "set", "kept", "1")
			successor.awaitSync(old)

			old.signal(syscall.SIGSTOP)
			successor.promote("this node is the master")
			successor.do("set", "k", "new")

			ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
			defer cancel()
			defer context.AfterFunc(ctx, func() { client.Close() })()
			client.Send(late...)
			if err := client.Flush(); err != nil {
				t.Fatal(err)
			}

			old.signal(syscall.SIGCONT)
			if reply, err := client.Receive(); err == nil && string(reply[0]) == "ok" {
				t.Errorf("the deposed master acknowledged %q", late)
			}
			old.awaitFollowing(sink.Sync, "")
			old.mustEqual(successor)
			successor.want("new", "get", "k")
		})
	}
}
