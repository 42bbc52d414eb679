package daemon

import (
	"context"
	"log/slog"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// startInProcess starts a node on free ports, and closes it when the test ends.
func startInProcess(t *testing.T, c Config) *Node {
	t.Helper()
	if c.Dir == "" {
		c.Dir = t.TempDir()
	}
	if c.NATSListen == "" && (c.ReplicaOf == "" || c.Feed != "") {
		c.NATSListen = testkit.FreeAddr(t)
	}
	c.Listen = testkit.FreeAddr(t)
	c.Logger = slog.New(slog.DiscardHandler)
	n, err := Start(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n
}

// startRelease1 runs a command of release 1, and returns a function that kills it.
func startRelease1(t *testing.T, args ...string) (stop func()) {
	t.Helper()
	cmd := exec.Command(testkit.Release1(t), args...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // It may have ended already.
		_ = cmd.Wait()         // It reports the kill.
	})
	t.Cleanup(stop)
	return stop
}

// writeAtLevel2 imitates a command that stores a new kind of row.
func writeAtLevel2(n *Node) error {
	_, err := n.store.Write(func(tx *engine.Tx) error {
		if err := tx.NeedLevel(binlog.Level2); err != nil {
			return err
		}
		tx.Set(binlog.KVKey([]byte("raised")), []byte("v"))
		return nil
	})
	return err
}

func awaitSink(t *testing.T, n *Node, what string, ok func(source.SinkStatus) bool) source.SinkStatus {
	t.Helper()
	var found source.SinkStatus
	testkit.Eventually(t, func() string {
		sinks := n.Status().Sinks
		at := slices.IndexFunc(sinks, ok)
		if at >= 0 {
			found = sinks[at]
		}
		return testkit.Unless(at >= 0, "no sink is %s: %+v", what, sinks)
	})
	return found
}

func mustRefuseLevel2(t *testing.T, n *Node, name string) {
	t.Helper()
	if err := writeAtLevel2(n); err == nil || !strings.Contains(err.Error(), name+" reads only level 1") {
		t.Fatalf("the write gave %v, want a refusal that names %s", err, name)
	}
}

func awaitLevel2Write(t *testing.T, n *Node) {
	t.Helper()
	testkit.Eventually(t, func() string {
		err := writeAtLevel2(n)
		return testkit.Unless(err == nil, "the write is refused: %v", err)
	})
}

func awaitLevel2(t *testing.T, n *Node) {
	t.Helper()
	testkit.Eventually(t, func() string {
		s := n.Status()
		return testkit.Unless(s.Level == binlog.Level2 && s.Following[0].State == sink.Sync, "not in SYNC at level 2: %+v", s)
	})
}

func TestRelease1HoldsTheLevelDownAndThenStopsCleanly(t *testing.T) {
	t.Parallel()
	master := startInProcess(t, Config{})
	relay := startInProcess(t, Config{ReplicaOf: master.FeedURL(), Feed: "relayed"})
	oldDir := t.TempDir()
	oldAddr := testkit.FreeAddr(t)
	oldArgs := []string{"serve", "--dir", oldDir, "--listen", oldAddr, "--replica-of", relay.FeedURL()}
	stopOld := startRelease1(t, oldArgs...)

	// The master learns of the old replica through the relay.
	awaitSink(t, relay, "in SYNC", func(s source.SinkStatus) bool { return s.State == string(sink.Sync) })
	awaitSink(t, master, "held down", func(s source.SinkStatus) bool { return strings.Contains(s.LevelReason, oldAddr) })
	mustRefuseLevel2(t, master, oldAddr)

	stopOld()
	awaitLevel2Write(t, master)
	awaitLevel2(t, relay)
	if gaps := relay.Status().Following[0].OutOfSyncCount; gaps != 0 {
		t.Errorf("the relay met %d gaps", gaps)
	}
	awaitLevel2(t, startInProcess(t, Config{ReplicaOf: relay.FeedURL()}))

	stopOld = startRelease1(t, oldArgs...)
	old := awaitSink(t, relay, "waiting for a later release", func(s source.SinkStatus) bool {
		return s.State == string(sink.OutOfSync) && strings.Contains(s.Reason, "or a later one")
	})
	if old.OutOfSyncCount != 0 {
		t.Errorf("release 1 took the new content for a gap: %+v", old)
	}
	stopOld()
	upgraded := startInProcess(t, Config{Dir: oldDir, ReplicaOf: relay.FeedURL()})
	awaitLevel2(t, upgraded)
	if gaps := upgraded.Status().Following[0].OutOfSyncCount; gaps != 0 {
		t.Errorf("the upgraded replica met %d gaps", gaps)
	}

	if err := upgraded.Close(); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), testkit.Release1(t), oldArgs...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), `holds format "ssdbjet 2"`) {
		t.Errorf("release 1 on a folder of level 2: %v: %s", err, out)
	}
}

func TestRelease1RefusesABackupOfLevel2(t *testing.T) {
	t.Parallel()
	file := filepath.Join("..", "internal", "storage", "backup", "testdata", "level2.sjb")
	out, err := exec.CommandContext(t.Context(), testkit.Release1(t), "restore", file, "--check").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "or a later one") {
		t.Errorf("release 1 gave %v: %s", err, out)
	}
}

// checkpointOnly is a user's target that was written for level 1.
type checkpointOnly struct{ checkpoint binlog.Checkpoint }

func (c *checkpointOnly) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	return c.checkpoint, nil
}

func (c *checkpointOnly) Apply(_ context.Context, b binlog.Batch) error {
	c.checkpoint = b.Checkpoint
	return nil
}

func TestATargetSeesOnlyTheLevelThatItAsksFor(t *testing.T) {
	t.Parallel()
	master := startInProcess(t, Config{})
	target := &checkpointOnly{}
	// follow runs a sink until it is in a state, then calls meanwhile, and stops it.
	follow := func(level binlog.Level, state sink.State, reason string, meanwhile func()) {
		t.Helper()
		s, err := sink.New(sink.Config{Feed: master.FeedURL(), Target: target, Name: "reports", Level: level})
		if err != nil {
			t.Fatal(err)
		}
		running := startTask(s.Run)
		defer func() { _ = running.stop() }() // The target's Checkpoint never fails.
		awaitSink(t, master, string(state), func(s source.SinkStatus) bool {
			return s.State == string(state) && strings.Contains(s.Reason, reason)
		})
		meanwhile()
	}
	follow(binlog.Level1, sink.Sync, "", func() { mustRefuseLevel2(t, master, "reports") })
	awaitLevel2Write(t, master)
	follow(binlog.Level1, sink.OutOfSync, "raise Level in its sink.Config", func() {})
	if target.checkpoint.Level != binlog.Level1 {
		t.Fatalf("the target was given %+v", target.checkpoint)
	}
	follow(binlog.Level2, sink.Sync, "", func() {})
	if target.checkpoint.Level != binlog.Level2 || target.checkpoint.Gaps != 0 {
		t.Errorf("the target is at %+v", target.checkpoint)
	}
}

func TestMirrorsPassTheLevelOn(t *testing.T) {
	t.Parallel()
	addrA := testkit.FreeAddr(t)
	addrB := testkit.FreeAddr(t)
	a := startInProcess(t, Config{NATSListen: addrA, Mirrors: []string{"nats://" + addrB + "/main"}})
	b := startInProcess(t, Config{NATSListen: addrB, Mirrors: []string{"nats://" + addrA + "/main"}})
	awaitSink(t, a, "in SYNC", func(s source.SinkStatus) bool { return s.State == string(sink.Sync) })
	awaitLevel2Write(t, a)
	awaitLevel2(t, b)
}

func TestTheLevelWaitsForSinksThatHaveYetToReport(t *testing.T) {
	silent := source.SinkStatus{Name: "old", Kind: "replica", Silent: true}
	if err := (followerLevels{sinks: []source.SinkStatus{silent}}).check(binlog.Level2); err == nil {
		t.Error("the level may rise before every sink has reported")
	}
	if err := (followerLevels{sinks: []source.SinkStatus{silent}, complete: true}).check(binlog.Level2); err != nil {
		t.Errorf("a sink that has stopped holds the level down: %v", err)
	}
}
