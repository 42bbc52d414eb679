package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check the sidecar, which follows an SSDB server and can be promoted to replace it. Tests
// that need a real SSDB are skipped unless SSDB_SERVER names its binary.

// ssdbInfo returns one field of a server's `info binlogs`, or "" if it is missing.
func ssdbInfo(t testing.TB, c *protocol.Client, name string) string {
	t.Helper()
	info := strings.Join(testkit.MustDo(t, c, "info", "binlogs"), "\n")
	match := regexp.MustCompile(name + `\s*: (\S+)`).FindStringSubmatch(info)
	if match == nil {
		return ""
	}
	return match[1]
}

// mustMatchUpstream waits for SYNC with an upstream, and fails the test if the sidecar's data then differs
// from it. Nothing may write to the upstream meanwhile.
func (n *node) mustMatchUpstream(upstream *protocol.Client) daemon.Link {
	n.t.Helper()
	seq := ssdbInfo(n.t, upstream, "max_seq")
	link := n.await("SYNC at seq "+seq, func(s daemon.Status) bool {
		return len(s.Following) == 1 && s.Following[0].State == sink.Sync &&
			strconv.FormatUint(s.Following[0].Position.Seq, 10) == seq
	}).Following[0]
	if diff := n.contents().Diff(testkit.ServedContents(n.t, upstream)); diff != "" {
		n.t.Fatalf("the sidecar says SYNC, but %s", diff)
	}
	return link
}

// cutOver takes a sidecar from its first COPY to its promotion, and returns it. The upstream at addr takes
// constant writes, and a replica follows the sidecar. The sidecar is killed once during COPY and once in
// SYNC.
func cutOver(t *testing.T, addr string, connect func() *protocol.Client, keys int) *node {
	upstream := connect()
	rng := rand.New(rand.NewPCG(4, 4))
	testkit.Fill(t, upstream, keys)
	stop := testkit.StartWriteLoad(t, connect(), func() []string { return testkit.RandomWrite(rng, keys) })
	sidecar := startNode(t, "--upstream", "ssdb://"+addr)
	replica := startNode(t, "--replica-of", sidecar.feed)
	atKill := sidecar.await("rows of COPY", func(s daemon.Status) bool {
		return s.Following[0].Copy.Rows > uint64(keys) || s.Following[0].State == sink.Sync
	})

	t.Log("killed at: ", atKill.Following[0].Reason)
	sidecar.kill()
	sidecar.start()
	sidecar.awaitFollowing(sink.Sync, "")
	replica.awaitFollowing(sink.Sync, "")

	sidecar.kill()
	sidecar.start()
	sidecar.awaitFollowing(sink.Sync, "")
	if _, err := sidecar.try("set", "k", "v"); err == nil || !strings.Contains(err.Error(), addr) {
		t.Fatalf("a write to the sidecar: %v", err)
	}
	mustFail(t, "still takes writes", "promote", "--addr", sidecar.addr)

	writes := stop()
	t.Log(writes, " writes")
	if link := sidecar.mustMatchUpstream(upstream); link.OutOfSyncCount != 0 || link.LagChanges != 0 {
		t.Fatalf("%+v", link)
	}
	before := replica.mustEqual(sidecar)

	testkit.MustDo(t, upstream, "setx", "last", "write", "1000")
	mustRun(t, "promote", "--addr", sidecar.addr)
	sidecar.want("write", "get", "last")
	if ttl, _ := strconv.Atoi(sidecar.do("ttl", "last")); ttl < 900 {
		t.Fatalf("the key has %d s left", ttl)
	}

	testkit.MustDo(t, upstream, "set", "last", "too late")
	sidecar.do("qpush_back", "zz", "ours")
	sidecar.stop()
	sidecar.start()
	sidecar.awaitLog("was promoted")

	sidecar.do("qpop_front", "zz")
	sidecar.want("write", "get", "last")
	after := replica.mustEqual(sidecar)
	if after.OutOfSyncCount != before.OutOfSyncCount || after.Copy.Rows != before.Copy.Rows {
		t.Fatalf("the replica copied again: %+v, and before %+v", after, before)
	}
	return sidecar
}

// After the cutover from a real SSDB, a real SSDB slave follows the new master, as in a rollback.
func TestSidecarOfRealSSDBThereAndBack(t *testing.T) {
	t.Parallel()
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{})
	mustFail(t, "does not answer as an ssdbjet node", "status", "--addr", ssdb.Addr)
	master := cutOver(t, ssdb.Addr, ssdb.Client, scaled(100_000))

	master.do("del", "last")
	slave := testkit.StartSSDB(t, testkit.SSDBOptions{SlaveOf: master.addr}).Client()
	master.await("the slave", func(s daemon.Status) bool { return s.Sinks[len(s.Sinks)-1].Kind == "ssdb" })
	master.do("qset", "aa", "1", "X")
	testkit.Eventually(t, func() string {
		state := ssdbInfo(t, slave, "status") + " " + ssdbInfo(t, slave, "last_seq")
		return testkit.Unless(state == fmt.Sprint("SYNC ", master.status().Position.Seq), "the slave is at %s", state)
	})

	if diff := testkit.ServedContents(t, slave).Diff(master.contents()); diff != "" {
		t.Fatal(diff)
	}
}

// This is the cutover without a real SSDB: an ssdbjet master serves SSDB's replication protocol.
func TestSidecarOfOurOwnSync140(t *testing.T) {
	t.Parallel()
	upstream := startNode(t, "--sync-speed", "2MiB")
	cutOver(t, upstream.addr, upstream.client, 4000)
}

// SSDB is restored from a backup and reuses seqs for other writes. verify must find the differences, and
// resync must remove them.
func TestSidecarAfterRealSSDBIsRestored(t *testing.T) {
	t.Parallel()
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{})
	backup := t.TempDir()
	testkit.Fill(t, ssdb.Client(), 5000)
	ssdb.Kill()
	if err := os.CopyFS(backup, os.DirFS(ssdb.Dir)); err != nil {
		t.Fatal(err)
	}

	ssdb.Start()
	testkit.MustDo(t, ssdb.Client(), "set", "lost", "1")
	sidecar := startNode(t, "--upstream", "ssdb://"+ssdb.Addr)
	sidecar.mustMatchUpstream(ssdb.Client())

	sidecar.stop()
	ssdb.Kill()
	ssdb.Dir = backup
	ssdb.Start()
	testkit.MustDo(t, ssdb.Client(), "multi_set", "new1", "1", "new2", "2")
	sidecar.start()
	sidecar.awaitReply("2", "get", "new2")

	stdout, stderr, status := run(t, "verify", "--addr", sidecar.addr)
	if status == 0 || !strings.Contains(stdout, `"lost"`) || !strings.Contains(stdout, `"new1"`) {
		t.Fatalf("verify ended with %d: %s%s", status, stdout, stderr)
	}
	sidecar.awaitFollowing(sink.OutOfSync, "resync")

	mustRun(t, "resync", "--addr", sidecar.addr)
	sidecar.mustMatchUpstream(ssdb.Client())
	mustRun(t, "verify", "--addr", sidecar.addr)
}

func TestSlaveofIsIdempotentAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	const password = "an upstream's password"
	upstream := startNode(t, "--auth", password)
	n := startNode(t)
	upstream.do("qpush_back", "q", "a", "b")
	host, port, _ := strings.Cut(upstream.addr, ":")
	n.do("set", "mine", "1")
	if _, err := n.try("slaveof", "id", host, port); err == nil || !strings.Contains(err.Error(), "holds data") {
		t.Fatalf("slaveof on a node with data: %v", err)
	}

	n.do("del", "mine")
	n.do("slaveof", "id", host, port, "wrong")
	n.awaitFollowing(sink.Disconnected, "refuses the password")
	if _, err := n.try("qsize", "q"); err == nil {
		t.Fatal("a read was served before the first COPY")
	}
	mustFail(t, "unfinished copy", "promote", "--force", "--addr", n.addr)

	for range 2 {
		n.do("slaveof", "id", host, port, password)
	}
	n.mustMatchUpstream(upstream.client())

	n.kill()
	upstream.do("qpush_back", "q", "c")
	n.start()
	n.mustMatchUpstream(upstream.client())
	if n.status().Role != daemon.RoleSidecar ||
		strings.Contains(n.log.String()+n.do("jet", "status")+n.do("info"), password) {
		t.Fatalf("no sidecar, or the password is shown: %+v", n.status())
	}

	upstream.kill()
	n.awaitFollowing(sink.Disconnected, "")
	mustFail(t, "--force", "promote", "--addr", n.addr)
	mustRun(t, "promote", "--force", "--addr", n.addr)
	n.do("setx", "brief", "v", "1")
	at := n.status().Position.Seq
	n.await("the key's expiry", func(s daemon.Status) bool { return s.Position.Seq > at })
	n.want("a,b,c", "qslice", "q", "0", "-1")
}

func TestSidecarFolderIsNoMasterUntilPromoted(t *testing.T) {
	t.Parallel()
	upstream := startNode(t)
	upstream.do("set", "k", "v")
	n := startNode(t, "--upstream", "ssdb://"+upstream.addr)
	n.mustMatchUpstream(upstream.client())
	n.stop()
	mustFail(t, "ssdbjet promote", "serve", "--dir", n.dir, "--listen", n.addr, "--nats-listen", n.natsAddr)
}

// After a power cut, the feed gives the store its last writes back, but not its position in SSDB's binlog.
// The pops among those writes must not be applied twice, so the sidecar has to copy again.
func TestSidecarThatLostItsLastWrites(t *testing.T) {
	t.Parallel()
	upstream := startNode(t)

	// A sidecar compares a sample of its rows when it reconnects. These queues fill that sample, so that
	// it does not include "zz".
	c := upstream.client()
	for i := range 1100 {
		testkit.MustDo(t, c, "qpush_back", fmt.Sprint("q", i), "x")
	}

	upstream.do("qpush_back", "zz", "a", "b", "c")
	n := startNode(t, "--upstream", "ssdb://"+upstream.addr)
	earlier := t.TempDir()
	n.mustMatchUpstream(c)

	n.stop()
	store := filepath.Join(n.dir, "store")
	if err := os.CopyFS(earlier, os.DirFS(store)); err != nil {
		t.Fatal(err)
	}

	n.start()
	upstream.do("qpop_front", "zz")
	n.mustMatchUpstream(c)
	n.stop()
	if err := errors.Join(os.RemoveAll(store), os.CopyFS(store, os.DirFS(earlier))); err != nil {
		t.Fatal(err)
	}

	n.start()
	if link := n.mustMatchUpstream(c); link.OutOfSyncCount != 1 {
		t.Fatalf("it did not copy again: %+v", link)
	}
}

// SSDB takes a write with its binlog turned off, while the sidecar is down. Neither the sidecar nor its
// replica may report SYNC until a resync has fetched that write.
func TestNothingBehindASidecarSaysSyncAfterUnloggedWrites(t *testing.T) {
	t.Parallel()
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{})
	testkit.Fill(t, ssdb.Client(), 5000)
	sidecar := startNode(t, "--upstream", "ssdb://"+ssdb.Addr)
	replica := startNode(t, "--replica-of", sidecar.feed)
	sidecar.awaitFollowing(sink.Sync, "")
	replica.awaitSync(sidecar)

	sidecar.stop()
	replica.await("the sidecar's absence", func(s daemon.Status) bool { return s.Following[0].State != sink.Sync })

	ssdb.Kill()
	ssdb.NoBinlog = true
	ssdb.Start()
	testkit.MustDo(t, ssdb.Client(), "set", "unlogged", "1")
	ssdb.Kill()
	ssdb.NoBinlog = false
	ssdb.Start()

	sidecar.start()
	replica.await("the sidecar's finding", func(s daemon.Status) bool {
		for _, link := range []daemon.Link{s.Following[0], sidecar.status().Following[0]} {
			if link.State == sink.Sync {
				t.Fatalf("the %s says SYNC without the unlogged write", link.Kind)
			}
		}
		return strings.Contains(s.Following[0].Reason, `"unlogged"`)
	})

	mustRun(t, "resync", "--addr", sidecar.addr)
	replica.awaitReply("1", "get", "unlogged")
	replica.awaitSync(sidecar)
}
