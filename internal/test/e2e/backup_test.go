package e2e

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests back up running nodes, and restore them in each role.

// backUp runs `ssdbjet backup` against the node, and returns the path of the file.
func (n *node) backUp() string {
	n.t.Helper()
	file := filepath.Join(n.t.TempDir(), "b.sjb")
	mustRun(n.t, "backup", file, "--addr", n.addr)
	return file
}

// restoreFrom kills the node, replaces its data folder with a backup, and starts it.
func (n *node) restoreFrom(file string, flags ...string) {
	n.t.Helper()
	n.kill()
	if err := os.RemoveAll(n.dir); err != nil {
		n.t.Fatal(err)
	}
	mustRun(n.t, append([]string{"restore", file, "--dir", n.dir}, flags...)...)
	n.start()
}

// A replica that is restored from a backup taken under writes resumes from the feed, with a node id of its
// own. The test also checks what backup and restore refuse to do.
func TestRestoredReplicaResumesWithoutCopy(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	keys := scaled(5000)
	rng := rand.New(rand.NewPCG(6, 6))
	testkit.Fill(t, master.client(), keys)
	stop := testkit.StartWriteLoad(t, master.client(), func() []string { return testkit.RandomWrite(rng, keys) })
	from := master

	// The first round restores the master's backup, and the second a replica's.
	for range 2 {
		replica := newNode(t, "--replica-of", master.feed)
		replica.restoreFrom(from.backUp())
		replica.awaitFollowing(sink.Sync, "")
		from = replica
	}

	stop()
	master.do("set", "after", "backup")
	link := from.mustEqual(master)
	copied := link.Copy.Bytes != 0 || link.OutOfSyncCount != 0
	if copied || from.status().Node == master.status().Node {
		t.Errorf("the restored replica copied, or kept the node's id: %+v", link)
	}

	notABackup := writeFile(t, "notes.txt", "no backup")
	mustFail(t, "is no backup", "backup", notABackup, "--addr", master.addr)
	mustFail(t, "is no backup", "restore", notABackup, "--dir", filepath.Join(t.TempDir(), "d"))
	mustFail(t, "not empty", "restore", master.backUp(), "--dir", master.dir)

	piped := mustRun(t, "backup", "-", "--addr", master.addr)
	mustRun(t, "restore", "--check", writeFile(t, "piped", piped))

	empty := startNode(t, "--replica-of", "nats://"+master.natsAddr+"/other")
	dir := t.TempDir()
	mustFail(t, "no complete copy", "backup", filepath.Join(dir, "b"), "--addr", empty.addr)
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("a failed backup left %v", left)
	}
}

// startWithOldBackup starts a master and a replica, and returns a backup that lacks their last write.
func startWithOldBackup(t *testing.T, natsURL string) (master, replica *node, file string) {
	t.Helper()
	master = startNode(t, "--nats", natsURL)
	replica = startNode(t, "--replica-of", natsURL+"/main")
	master.do("set", "k", "saved")
	file = master.backUp()
	master.do("multi_set", "k", "later", "other", "later")
	replica.awaitSync(master)
	return master, replica, file
}

// A restored master replays its feed up to the present. With --rewind it stays at the backup, and its
// replica goes back to the backup too.
func TestRestoredMaster(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	master, replica, file := startWithOldBackup(t, broker.url)

	// Without --rewind, no write that the feed holds is lost.
	master.restoreFrom(file)
	master.awaitReply("later", "get", "k")
	mustRun(t, "promote", "--addr", master.addr)
	master.do("set", "more", "later")
	if link := replica.mustEqual(master); link.OutOfSyncCount != 0 {
		t.Errorf("the replica met a gap: %+v", link)
	}

	master.restoreFrom(file, "--rewind")
	master.await("a master", func(s daemon.Status) bool { return s.Role == daemon.RoleMaster && s.Healthy })
	master.do("set", "new", "1")
	replica.mustEqual(master)
	replica.want("k,saved,new,1", "scan", "", "", "9")

	master.stop()
	master.start()
	master.awaitReply("2", "incr", "new", "1")

	dir := filepath.Join(t.TempDir(), "d")
	mustRun(t, "restore", file, "--rewind", "--dir", dir)
	mustFail(t, "--rewind", "serve", "--dir", dir, "--listen", "127.0.0.1:0", "--replica-of", broker.url+"/main")
}

func TestRewindFencesALiveMaster(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	old, replica, file := startWithOldBackup(t, broker.url)

	master := newNode(t, "--nats", broker.url)
	master.restoreFrom(file, "--rewind")
	old.await("a replica", func(s daemon.Status) bool { return s.Role == daemon.RoleReplica })
	master.awaitReply("1", "set", "new", "1")
	for _, n := range []*node{old, replica} {
		n.mustEqual(master)
		n.want("k,saved,new,1", "scan", "", "", "9")
	}
}

func TestRestoredMirrorGetsItsOwnLaterWritesBack(t *testing.T) {
	t.Parallel()
	nodes := startMesh(t, 2).nodes
	a := nodes[0]
	b := nodes[1]
	for _, request := range []string{"incr n 1", "set gone 1", "del gone", "set doomed 1"} {
		a.do(strings.Fields(request)...)
	}
	mustConverge(a, b)

	file := a.backUp()
	a.do("incr", "n", "10")
	b.do("del", "doomed")
	mustConverge(a, b)

	a.restoreFrom(file)
	a.do("incr", "n", "100")
	for _, n := range nodes {
		n.awaitReply("n,111", "scan", "", "", "9")
	}
}

func TestRestoredSidecarResumesFromItsPosition(t *testing.T) {
	t.Parallel()
	upstream := startNode(t)
	upstream.do("set", "k", "saved")
	sidecar := startNode(t, "--upstream", "ssdb://"+upstream.addr)
	sidecar.awaitFollowing(sink.Sync, "")
	file := sidecar.backUp()
	upstream.do("set", "k", "later")
	sidecar.restoreFrom(file)
	sidecar.awaitReply("later", "get", "k")
	sidecar.mustVerify("", 0)
}
