package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/source"
)

// These tests upgrade and roll back nodes and consumers during writes, with each release's own binary.

func TestMasterAndReplicaUpgradeAndRollBack(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released string) {
		u := newRollingUpgrade(t)
		master := startNodeWith(t, released)
		u.keepWriting("w", master)
		replica := startNodeWith(t, released, "--replica-of", master.feed)
		var events outputBuffer
		tail := launchConsumerWith(t, released, &events, "tail", "tail", master.feed,
			"--checkpoint", filepath.Join(t.TempDir(), "checkpoint"))
		u.add(master, replica)
		u.exercise("all old", master)
		master.awaitConsumerSync("tail")

		u.restart(replica, binary)
		master.do("set", "large", multiMessageValue)
		u.add(startNode(t, "--replica-of", master.feed))
		u.exercise("old master with new replicas", master)
		mustAdminister(t, binary, replica)
		mustAdminister(t, released, replica)

		u.restart(master, binary)
		u.restart(replica, released)
		master.do("set", "large", multiMessageValue[1:])
		u.add(startNodeWith(t, released, "--replica-of", master.feed))
		u.exercise("new master with old replicas", master)
		mustAdminister(t, binary, replica)
		master.want("3", "wait", "3", "0")
		master.awaitConsumerSync("tail")

		u.restartConsumer(tail, binary)
		u.restart(master, released)
		u.exercise("master rolled back", master)
		master.awaitConsumerSync("tail")

		u.restartConsumer(tail, released)
		u.exercise("tail rolled back", master)

		u.mustHaveLostNothing()
		for _, n := range u.nodes[1:] {
			n.mustEqual(master)
		}
		master.awaitConsumerSync("tail")
		tail.stop()
		mustAddUpWithOneCopy(t, events.String(), master.contents())
	})
}

// mustAdminister runs one build's status, verify and backup commands against a replica of any build.
func mustAdminister(t *testing.T, program string, replica *node) {
	t.Helper()
	status := mustRunWith(t, program, "status", "--addr", replica.addr)
	if !strings.Contains(status, "replica at "+replica.addr) {
		t.Errorf("status printed %s", status)
	}
	mustRunWith(t, program, "verify", "--addr", replica.addr)
	mustRunWith(t, program, "backup", filepath.Join(t.TempDir(), "backup"), "--addr", replica.addr)
}

func TestKilledNodesUpgradeAndRollBack(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released string) {
		u := newRollingUpgrade(t)
		broker := startNATS(t, "")
		master := startNodeWith(t, released, "--nats", broker.url)
		replica := startNodeWith(t, released, "--nats", broker.url, "--replica-of", "main")
		u.add(master, replica)
		u.keepWriting("w", master)
		u.exercise("all old", master)

		for i, program := range []string{binary, released, binary} {
			for j, n := range []*node{replica, master} {
				n.kill()
				u.startAgain(n, program)
				u.exercise(fmt.Sprint("kill ", 2*i+j), master)
			}
		}
		u.mustHaveLostNothing()
		replica.mustEqual(master)
	})
}

func TestTargetsUpgradeAndRollBack(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released string) {
		redisAddr := testkit.StartRedis(t)
		u := newRollingUpgrade(t)
		broker := startNATS(t, "")
		master := startNodeWith(t, released, "--nats", broker.url)
		u.add(master)
		u.keepWriting("w", master)
		feed := broker.url + "/main"
		sinks := map[string]*process{
			"nats": launchConsumerWith(t, released, new(outputBuffer), "nats", "sink", feed, "--to", broker.url+"/shop"),
			"redis": launchConsumerWith(t, released, new(outputBuffer), "redis", "sink", feed,
				"--to", "redis://"+redisAddr+"?typed=true"),
		}

		exercise := func(stage string) {
			u.exercise(stage, master)
			for name := range sinks {
				master.awaitConsumerSync(name)
			}
		}
		exercise("all old")

		for _, p := range sinks {
			u.restartConsumer(p, binary)
		}
		exercise("old master with new sinks")

		u.restart(master, binary)
		for _, p := range sinks {
			u.restartConsumer(p, released)
		}
		exercise("new master with old sinks")

		u.mustHaveLostNothing()
		for name := range sinks {
			master.awaitConsumerSync(name)
			master.awaitConsumer(name, func(s source.SinkStatus) bool { return s.OutOfSyncCount == 0 })
		}
		mustAddUpWithOneCopy(t, storedEvents(t, broker.url, "shop"), master.contents())
		if diff := typedRedisContents(t, redisAddr).Diff(master.contents()); diff != "" {
			t.Errorf("in Redis, %s", diff)
		}

		if copies := redisCopies(t, redisAddr); copies != "1" {
			t.Errorf("Redis has had %q COPYs, want only the first", copies)
		}
	})
}

func TestSidecarAndRelayUpgradeAndRollBack(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released string) {
		u := newRollingUpgrade(t)
		// A master speaks SSDB's replication protocol, so it can stand in for SSDB.
		upstream := startNodeWith(t, released)
		upstream.do("set", "first", "1")
		broker := startNATS(t, "")
		sidecar := startNodeWith(t, released, "--nats", broker.url, "--upstream", "ssdb://"+upstream.addr)
		relay := startNodeWith(t, released, "--nats", broker.url, "--replica-of", "main", "--feed", "relayed")
		leaf := startNodeWith(t, released, "--nats", broker.url, "--replica-of", "relayed")
		u.add(sidecar, relay, leaf)
		u.keepWriting("w", upstream)

		for i, program := range []string{binary, released} {
			for j, n := range []*node{relay, sidecar} {
				u.restart(n, program)
				u.exercise(fmt.Sprint("restart ", 2*i+j), upstream)
			}
		}
		u.mustHaveLostNothing()

		// A promotion is stored in the data folder, and overrides --upstream in either build.
		mustRunWith(t, released, "promote", "--addr", sidecar.addr)
		for i, program := range []string{binary, released} {
			u.restart(sidecar, program)
			sidecar.want(fmt.Sprint(i+1), "incr", "promoted")
			leaf.awaitReply(fmt.Sprint(i+1), "get", "promoted")
			u.mustNotHaveCopied(relay)
			u.mustNotHaveCopied(leaf)
		}
	})
}

func TestMixedFailoverGroupHandsOverBothWays(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released string) {
		u := newRollingUpgrade(t)
		broker := startNATS(t, "")
		flags := []string{"--failover", "--ack", "stream", "--nats", broker.url}

		// With only two members, the test knows which node takes over in each handover.
		a := awaitLeader(startNodeWith(t, released, flags...))
		b := startNodeWith(t, released, flags...)
		u.add(a, b)
		u.keepWriting("w", a, b)
		u.exercise("all old", a)

		u.restart(b, binary)
		u.exercise("old leader with new standby", awaitLeader(a, b))

		handOver := func(stage string, end func(*node), program string) {
			t.Helper()
			leader := awaitLeader(a, b)
			successor := slices.DeleteFunc([]*node{a, b}, func(n *node) bool { return n == leader })[0]
			end(leader)
			awaitLeader(successor)
			u.startAgain(leader, program)
			u.exercise(stage, awaitLeader(a, b))
		}

		handOver("handover from old to new", (*node).stop, released)
		handOver("handover from new to old", (*node).stop, binary)

		// In any release, a node that crashes with an unpublished write has to copy again. The test
		// forbids a second COPY, so it crashes the leader between writes.
		crash := func(leader *node) {
			u.attempts.Lock()
			defer u.attempts.Unlock()
			leader.kill()
		}

		handOver("crash of the old leader", crash, released)
		handOver("crash of the new leader", crash, binary)
		handOver("all new", (*node).stop, binary)
		u.mustHaveLostNothing()
	})
}

func TestNewBackupRestoresInEveryRelease(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released string) {
		master := startNode(t)
		writeEveryOp(master, "saved")
		master.awaitEmptyOutbox()
		restored := newNode(t, "--replica-of", master.feed)
		restored.path = released
		mustRunWith(t, released, "restore", master.backUp(), "--dir", restored.dir)
		writeEveryOp(master, "later")
		restored.start()
		restored.mustEqual(master)
		mustHoldEveryOp(restored, "saved")
		newRollingUpgrade(t).mustNotHaveCopied(restored)
	})
}
