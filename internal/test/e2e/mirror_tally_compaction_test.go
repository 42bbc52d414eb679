package e2e

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This test checks tally compaction, which merges old per-node contributions to a mirrored counter.

var compactedCounter = binlog.KVKey([]byte("n"))

// incrementAMonthAgo adds 1 to the counter in a stopped master's folder, with the clock set a month back.
// Each call creates a separate tally.
func incrementAMonthAgo(n *node) {
	n.t.Helper()
	store, err := engine.Open(n.dir, engine.Options{Now: func() time.Time { return time.Now().AddDate(0, -1, 0) }})
	if err != nil {
		n.t.Fatal(err)
	}

	_, err = store.Lead(engine.LeadOptions{Mirrored: true})
	if err == nil {
		_, err = store.Write(func(tx *engine.Tx) error {
			_, err := tx.Incr(compactedCounter, 1)
			return err
		})
	}

	if err = errors.Join(err, store.Close()); err != nil {
		n.t.Fatal(err)
	}
}

// storedCounter returns the counter's row in the folder of a stopped node.
func storedCounter(n *node) (row binlog.Row) {
	n.t.Helper()
	store, err := engine.Open(n.dir, engine.Options{})
	if err != nil {
		n.t.Fatal(err)
	}

	err = store.Read(func(v *engine.View) error {
		stored, _ := v.Stored(compactedCounter)
		row = stored.Clone()
		return nil
	})

	if err = errors.Join(err, store.Close()); err != nil {
		n.t.Fatal(err)
	}
	return row
}

// The current build compacts three old tallies into the counter's base value. Its peer runs release 1,
// which cannot compact, but must end with the same row.
func TestMirrorCompactsOldTalliesBesideRelease1(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 2)
	current := m.nodes[0]
	old := m.nodes[1]
	old.path = testkit.Release1(t)
	for range 3 {
		incrementAMonthAgo(current)
	}

	current.start()
	old.start()
	mustConverge(current, old)

	// Reading a stored row needs a stopped node, so the test reads a replica while both masters run.
	replica := newNode(t, "--replica-of", current.feed)
	count := 3
	testkit.Eventually(t, func() string {
		current.do("incr", "n")
		old.do("incr", "n")
		count += 2
		replica.start()
		replica.awaitReply(strconv.Itoa(count), "get", "n")
		replica.stop()
		row := storedCounter(replica)
		return testkit.Unless(string(row.Value) == "3", "the old tallies are not compacted: %+v", row)
	})

	mustConverge(current, old)
	old.want(strconv.Itoa(count), "get", "n")

	current.stop()
	old.stop()
	here := storedCounter(current)
	there := storedCounter(old)
	if !here.Equal(there) {
		t.Errorf("the mirror holds %+v, and release 1 %+v", here, there)
	}
}
