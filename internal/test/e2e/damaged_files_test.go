package e2e

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests truncate, remove or corrupt the files of a store or a broker. A node must recover its data
// or report the damage.

// writeUntilFlushed writes to a master until each of the nodes has one more table, and no journal that
// still waits to be flushed. It then writes one more row, which is only in the journal.
func writeUntilFlushed(master *node, nodes ...*node) {
	master.t.Helper()
	rng := rand.New(rand.NewPCG(6, 6))
	written := 0
	write := func() {
		master.do("set", numberedKeys("row")(written), randomValue(rng, 10_000))
		written++
	}

	tables := map[*node]int{}
	for _, n := range nodes {
		tables[n] = len(n.storeFiles("*.ldb"))
	}

	// This is a large part of a write buffer of 1 MiB.
	for range 50 {
		write()
	}

	for _, n := range nodes {
		// goleveldb may delay a flush until the next buffer is full, so keep writing.
		testkit.Eventually(n.t, func() string {
			write()
			flushed := len(n.storeFiles("*.ldb")) > tables[n] && len(n.storeFiles("*.log")) == 1
			return testkit.Unless(flushed, "%s has flushed no table", n.addr)
		})
	}
	write()
}

// truncateManifest removes the last byte of a stopped node's LevelDB manifest.
func truncateManifest(t *testing.T, n *node) {
	t.Helper()
	path := n.storeFiles("MANIFEST-*")[0]
	info, err := os.Stat(path)
	if err == nil {
		err = os.Truncate(path, info.Size()-1)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestTruncatedManifestLosesNoRows(t *testing.T) {
	t.Parallel()
	a := newNode(t, "--write-buffer-size", "1MiB")
	b := newNode(t, "--write-buffer-size", "1MiB")
	a.args = append(a.args, "--mirror", b.feed)
	b.args = append(b.args, "--mirror", a.feed)
	a.start()
	b.start()
	replica := startNode(t, "--replica-of", a.feed, "--write-buffer-size", "1MiB")
	a.awaitWrites()
	writeUntilFlushed(a, a, b, replica)
	a.do("set", "last", "row")
	b.awaitReply("row", "get", "last")
	replica.awaitSync(a)

	want := a.contents()
	for name, n := range map[string]*node{"master": a, "mirror": b, "replica": replica} {
		n.kill()
		truncateManifest(t, n)
		n.start()
		n.awaitHealthy()
		if diff := n.contents().Diff(want); diff != "" {
			t.Errorf("the %s is healthy, but %s", name, diff)
		}
	}
}

func TestNodeDoesNotStartWithoutATable(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.do("set", "k", "v")
	n.do("compact")
	n.stop()
	for _, table := range n.storeFiles("*.ldb") {
		if err := os.Remove(table); err != nil {
			t.Fatal(err)
		}
	}
	mustFail(t, "is missing", n.args...)
}

func TestFolderOpensAfterARollbackToRelease1(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--write-buffer-size", "1MiB")
	var want testkit.Contents
	for round, path := range []string{binary, testkit.Release1(t), binary} {
		n.path = path
		n.start()
		if diff := n.contents().Diff(want); round > 0 && diff != "" {
			t.Fatalf("at start %d, %s", round+1, diff)
		}
		n.awaitWrites()
		writeUntilFlushed(n, n)
		want = n.contents()
		n.kill()
	}
}

// Release 1 opened a truncated manifest without a warning, and left a store that lacks rows although all
// its files are valid. verify must find that, and must not spread the loss to a replica.
func TestVerifyFindsWritesThatRelease1Lost(t *testing.T) {
	t.Parallel()
	master := newNode(t, "--write-buffer-size", "1MiB")
	master.path = testkit.Release1(t)
	master.start()
	replica := startNode(t, "--replica-of", master.feed)
	writeUntilFlushed(master, master) // This first table holds the store's history, and survives.
	writeUntilFlushed(master, master)
	replica.awaitSync(master)

	want := replica.contents()
	replica.stop()
	master.kill()
	truncateManifest(t, master)
	master.start()
	master.stop()
	master.path = binary
	master.start()
	mustFail(t, "writes from before its position are missing", "verify", "--local", "--addr", master.addr)

	master.stop()
	master.start()
	if s := master.status(); s.Healthy || !strings.Contains(s.Reason, "promote a replica") {
		t.Errorf("the master shows %+v", s)
	}

	replica.start()
	replica.awaitFollowing(sink.Sync, "")
	mustFail(t, "writes from before its position are missing", "verify", "--repair", "--addr", replica.addr)
	if diff := replica.contents().Diff(want); diff != "" {
		t.Errorf("after the repair, %s", diff)
	}
}

func TestReplicaConvergesAfterTheBrokersFilesAreCorrupted(t *testing.T) {
	t.Parallel()
	for name, corrupt := range map[string]func(data []byte) []byte{
		"cut":     func(data []byte) []byte { return data[:len(data)/2] },
		"zeroed":  func(data []byte) []byte { return bytes.Repeat([]byte{0}, len(data)) },
		"removed": func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master := startNode(t)
			replica := startNode(t, "--replica-of", master.feed)
			for round, pattern := range []string{"*.blk", "index.db", "meta.inf", "meta.sum"} {
				replica.mustEqual(master)
				replica.stop()
				for i := range 5 {
					master.do("set", numberedKeys(pattern)(i), "v")
				}

				if round == 0 {
					master.kill()
				} else {
					master.stop()
				}

				corruptFiles(t, filepath.Join(master.dir, "nats"), pattern, corrupt)
				master.start()
				replica.start()
				master.awaitWrites()
			}
			replica.mustEqual(master)
		})
	}
}

// corruptFiles rewrites each file below dir whose name matches the pattern. It removes the file if corrupt
// returns nil.
func corruptFiles(t *testing.T, dir, pattern string, corrupt func([]byte) []byte) {
	t.Helper()
	found := false
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if matches, _ := filepath.Match(pattern, filepath.Base(path)); err != nil || !matches || entry.IsDir() {
			return err
		}
		found = true
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if data = corrupt(data); data == nil {
			return os.Remove(path)
		}
		return os.WriteFile(path, data, 0o600)
	})

	if err != nil || !found {
		t.Fatalf("no %s in %s: %v", pattern, dir, err)
	}
}

// The damaged value has been overwritten, so only the outbox holds it. The master cannot publish that
// commit: it must leave a gap, and report the damage.
func TestDamagedOutboxIsSkippedAndTheReplicaCopies(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t)
	replica.awaitSync(master)
	broker.stop()
	rng := rand.New(rand.NewPCG(12, 12))
	overwritten := randomValue(rng, 20_000)
	for _, value := range []string{randomValue(rng, 20_000), overwritten, randomValue(rng, 20_000)} {
		master.do("set", "k", value)
	}

	master.do("compact")
	master.stop()
	damageBlock(t, master.dir, overwritten[10_000:10_016])
	master.start()
	broker.start()
	if link := replica.mustEqual(master); link.OutOfSyncCount == 0 {
		t.Error("no gap was counted")
	}
	if s := master.status(); s.Healthy || !strings.Contains(s.Reason, "empty --dir") {
		t.Errorf("the damaged master shows %+v", s)
	}
}

func TestDamagedReplicaLeavesSync(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	value := randomValue(rand.New(rand.NewPCG(13, 13)), 20_000)
	master.do("multi_set", "a block of its own", value[:8000], "k", value)
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)

	replica.do("compact")
	replica.stop()
	damageBlock(t, replica.dir, value[10_000:10_016])
	replica.start()
	if _, err := replica.try("get", "k"); err == nil {
		t.Fatal("a damaged value was served")
	}
	replica.awaitFollowing(sink.OutOfSync, "empty --dir")
}
