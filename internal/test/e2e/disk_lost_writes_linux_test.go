package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// In these tests a failing disk drops writes that a running node has already applied. The node must notice
// that its store has gone back in time, and fetch those writes again.

// rememberJournalLength returns a function that truncates a running node's journal to its current length.
// That imitates a failing disk that drops the writes it had buffered.
func rememberJournalLength(n *node) (truncateJournal func()) {
	n.t.Helper()
	journals, err := filepath.Glob(filepath.Join(n.dir, "store", "*.log"))
	if err != nil || len(journals) != 1 {
		n.t.Fatalf("the journals are %q: %v", journals, err)
	}

	info, err := os.Stat(journals[0])
	if err != nil {
		n.t.Fatal(err)
	}
	return func() {
		if err := os.Truncate(journals[0], info.Size()); err != nil {
			n.t.Fatal(err)
		}
	}
}

func TestMirrorMergesAgainWhatItsStoreLost(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 2)
	a := m.nodes[0]
	b := m.nodes[1]
	fail, repair := failingDisk(t, a, "")
	b.start()
	mustConverge(a, b)

	truncateJournal := rememberJournalLength(a)
	b.do("set", "merged", "v")
	mustConverge(a, b)

	fail()
	truncateJournal()
	if _, err := a.try("set", "refused", "v"); err == nil {
		t.Fatal("a write passed on a failing disk")
	}

	repair()
	a.awaitLog("the store takes writes again")
	mustConverge(a, b)
	a.want("v", "get", "merged")
}

func TestIdleReplicaAppliesAgainWhatItsStoreLost(t *testing.T) {
	t.Parallel()
	// The replica of a mirror writes local metadata forty times in each --tombstone-grace period. It
	// therefore meets the disk fault even though the feed is idle.
	master := startMesh(t, 2).nodes[0]
	replica := newNode(t, "--replica-of", master.feed, "--tombstone-grace", "20s")
	fail, repair := failingDisk(t, replica, "")
	replica.awaitSync(master)

	truncateJournal := rememberJournalLength(replica)
	master.do("set", "applied", "v")
	replica.awaitSync(master)

	fail()
	truncateJournal()
	replica.awaitLog("a write to the store failed")
	repair()
	replica.awaitLog("the store takes writes again")
	replica.do("catchup", "60000")
	replica.want("v", "get", "applied")
}
