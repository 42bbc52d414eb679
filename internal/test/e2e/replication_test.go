package e2e

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// startMasterAndReplica starts a separate broker, and a master and a replica that use it.
func startMasterAndReplica(t *testing.T, masterArgs ...string) (broker *natsServer, master, replica *node) {
	t.Helper()
	broker = startNATS(t, "")
	master = startNode(t, append([]string{"--nats", broker.url}, masterArgs...)...)
	return broker, master, startNode(t, "--nats", broker.url, "--replica-of", "main")
}

// openJetStream connects to a broker. The connection is closed when the test ends.
func openJetStream(t *testing.T, url string) jetstream.JetStream {
	t.Helper()
	nc, err := nats.Connect(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	if err != nil {
		t.Fatal(err)
	}
	return js
}

// snapshotDir copies a stopped server's folder. It returns a function that replaces the folder with that
// copy.
func snapshotDir(t *testing.T, dir string) (restoreSnapshot func()) {
	t.Helper()
	kept := filepath.Join(t.TempDir(), "kept")
	if err := os.CopyFS(kept, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	return func() {
		t.Helper()
		removeAll(t, dir)
		if err := os.CopyFS(dir, os.DirFS(kept)); err != nil {
			t.Fatal(err)
		}
	}
}

func removeAll(t *testing.T, dir string) {
	t.Helper()
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
}

// A client pushes rising numbers to a queue, while the master and the broker are killed in turn. The
// master must keep every acknowledged number, and a replica in SYNC must hold a prefix of its queue.
func TestKillsLoseNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t)
	replica.awaitSync(master)
	var mu sync.Mutex
	var acknowledged []string
	count := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(acknowledged)
	}
	done := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := 0; ; n++ {
			select {
			case <-done:
				return
			default:
			}
			if _, err := master.try("qpush", "q", strconv.Itoa(n)); err == nil {
				mu.Lock()
				acknowledged = append(acknowledged, strconv.Itoa(n))
				mu.Unlock()
			} else {
				transport.Sleep(t.Context(), 5*time.Millisecond)
			}
		}
	})
	stop := sync.OnceFunc(func() {
		close(done)
		writer.Wait()
	})
	defer stop()

	rng := rand.New(rand.NewPCG(8, 8))
	writes := func() {
		goal := count() + 1 + rng.IntN(60)
		testkit.Eventually(t, func() string { return testkit.Unless(count() >= goal, "the master takes no writes") })
	}
	for round := range max(4, scaled(16)) {
		writes()
		victim := []*process{&master.process, &broker.process}[round%2]
		victim.kill()
		if victim == &broker.process {
			writes()
		}
		victim.start()
		replica.awaitFollowing(sink.Sync, "")
		if held := replica.do("qslice", "q", "0", "-1"); !strings.HasPrefix(master.do("qslice", "q", "0", "-1"), held) {
			t.Fatalf("in round %d the replica is in SYNC with items that the master lacks", round)
		}
	}
	stop()
	replica.mustEqual(master)
	held := "," + master.do("qslice", "q", "0", "-1") + ","
	for _, n := range acknowledged {
		if strings.Count(held, ","+n+",") != 1 {
			t.Fatalf("acknowledged write %s is not there exactly once", n)
		}
	}
}

func TestMasterStartsAndWritesWithoutItsBroker(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t)
	replica.awaitSync(master)
	broker.kill()
	replica.awaitFollowing(sink.Disconnected, "cannot reach NATS")
	master.stop()
	master.start()
	master.do("set", "k", "offline")
	if s := master.status(); !s.Healthy || s.Publishing[0].State != source.Disconnected {
		t.Errorf("without its broker the master shows %+v", s)
	}
	broker.start()
	if link := replica.mustEqual(master); link.OutOfSyncCount != 0 {
		t.Errorf("catching up took %d gaps", link.OutOfSyncCount)
	}
}

func TestStopPublishesTheOutbox(t *testing.T) {
	t.Parallel()
	_, master, replica := startMasterAndReplica(t)
	replica.awaitSync(master)
	testkit.Fill(t, master.client(), 20_000)
	master.do("set", "last", "word")
	master.stop()
	replica.awaitReply("word", "get", "last")
	replica.awaitFollowing(sink.Disconnected, "stopped")
}

func TestReplicaKeepsItsDataWhenTheMasterIsWiped(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	master.do("multi_set", "a", "1", "b", "2", "c", "3")
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)
	master.kill()
	removeAll(t, master.dir)
	master.start()
	master.do("multi_set", "v", "1", "w", "2", "x", "3", "y", "4", "z", "5")
	for range 2 {
		replica.awaitFollowing(sink.OutOfSync, "resync --replace")
		replica.want("a,b,c", "keys", "", "", "10")
		mustRun(t, "resync", "--addr", replica.addr)
		replica.awaitFollowing(sink.OutOfSync, "resync --replace")
		replica.stop()
		replica.start()
	}
	mustRun(t, "resync", "--replace", "--addr", replica.addr)
	replica.mustEqual(master)
}

func TestWipedMasterIsRefusedByItsOldFeed(t *testing.T) {
	t.Parallel()
	_, master, replica := startMasterAndReplica(t)
	master.do("set", "old", "1")
	replica.awaitSync(master)
	master.kill()
	removeAll(t, master.dir)
	master.start()
	if _, err := master.try("set", "new", "1"); err == nil || !strings.Contains(err.Error(), "not this node's") {
		t.Fatalf("a write to the wiped master gave %v", err)
	}
	replica.awaitFollowing(sink.OutOfSync, "keeps its data")
	mustRun(t, "resync", "--replace", "--addr", master.addr)
	master.awaitReply("1", "set", "new", "1")
	replica.awaitFollowing(sink.OutOfSync, "give this data up")
	replica.want("1", "get", "old")
}

// The master's folder, with its embedded broker, is replaced by an older copy. It then writes something
// else at the seq that the replica has reached, and the replica must notice the gap.
func TestReplicaFollowsARolledBackMaster(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	master.do("set", "k", "backed up")
	master.stop()
	restoreSnapshot := snapshotDir(t, master.dir)
	master.start()
	master.do("set", "k", "lost")
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)
	master.stop()
	restoreSnapshot()
	master.start()
	master.do("set", "other", "at the same seq")
	if link := replica.mustEqual(master); link.OutOfSyncCount == 0 {
		t.Error("no gap was counted")
	}
	replica.want("backed up", "get", "k")
}

func TestMasterReplaysWhatOnlyItsFeedStillHas(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t)
	replica.awaitSync(master)
	master.stop()
	restoreSnapshot := snapshotDir(t, master.dir)
	master.start()
	master.do("qpush", "q", "a", "b")
	master.stop()
	restoreSnapshot()
	master.start()
	master.want("a,b", "qslice", "q", "0", "-1")
	if link := replica.mustEqual(master); link.OutOfSyncCount != 0 {
		t.Errorf("the replay cost %d gaps", link.OutOfSyncCount)
	}

	// Without its broker the master cannot replay. It accepts new writes, and those replace the old ones.
	master.stop()
	broker.stop()
	restoreSnapshot()
	master.start()
	master.do("qpush", "q", "c")
	broker.start()
	replica.mustEqual(master)
	replica.want("c", "qslice", "q", "0", "-1")
}

func TestBrokerThatLostMessagesGetsThemAgain(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t)
	replica.awaitSync(master)
	broker.stop()
	restoreSnapshot := snapshotDir(t, broker.dir)
	replica.stop()
	broker.start()
	master.do("set", "k", "acknowledged, then lost")
	master.await("all published", func(s daemon.Status) bool { return s.Publishing[0].Published == s.Position })
	broker.stop()
	restoreSnapshot()
	broker.start()
	replica.start()
	if link := replica.mustEqual(master); link.OutOfSyncCount != 0 {
		t.Errorf("it cost %d gaps", link.OutOfSyncCount)
	}
}

// The stream is deleted twice: once while the replica runs, and once while it is paused for long enough to
// miss changes.
func TestStreamDeletedUnderASink(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t, "--retention", "1MiB")
	js := openJetStream(t, broker.url)
	for _, inactive := range []bool{false, true} {
		replica.awaitSync(master)
		if inactive {
			replica.signal(syscall.SIGSTOP)
		}
		if err := js.DeleteStream(t.Context(), transport.StreamName("main")); err != nil {
			t.Fatal(err)
		}
		master.do("qpush", "q", "item")
		if inactive {
			overflowRetention(master)
			replica.signal(syscall.SIGCONT)
		}
		if link := replica.mustEqual(master); inactive && link.OutOfSyncCount == 0 {
			t.Error("no gap was counted")
		}
	}
}

func TestValuesLargerThanAMessage(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	rng := rand.New(rand.NewPCG(9, 9))
	copied := randomValue(rng, scaled(31_000_000))
	followed := randomValue(rng, scaled(31_000_000))
	master.do("set", "copied", copied)
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)
	master.do("hset", "h", "followed", followed)
	if link := replica.awaitSync(master); link.OutOfSyncCount != 0 {
		t.Errorf("it cost %d gaps", link.OutOfSyncCount)
	}
	replica.want(copied, "get", "copied")
	replica.want(followed, "hget", "h", "followed")
}

func TestValueLargerThanTheRetention(t *testing.T) {
	t.Parallel()
	master := startNode(t, "--retention", "1MiB")
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)
	master.do("set", "big", randomValue(rand.New(rand.NewPCG(10, 10)), 5<<20))
	replica.mustEqual(master)
	master.do("set", "small", "1")
	replica.mustEqual(master)
}

func TestDamagedMessagesAreNeverApplied(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t)
	master.do("set", "k", "right")
	replica.awaitSync(master)
	js := openJetStream(t, broker.url)
	stream, err := js.Stream(t.Context(), transport.StreamName("main"))
	if err != nil {
		t.Fatal(err)
	}

	// Replace the replica's next message with a copy that has one wrong bit, and add two invalid messages.
	replica.stop()
	master.do("set", "k", "wrong")
	master.stop()
	last, err := stream.GetLastMsgForSubject(t.Context(), "ssdbjet._.main.log")
	if err == nil {
		err = stream.DeleteMsg(t.Context(), last.Sequence)
	}
	if err != nil {
		t.Fatal(err)
	}
	last.Data[len(last.Data)-1] ^= 1
	for _, data := range [][]byte{last.Data, []byte("not a message at all"), nil} {
		if _, err := js.Publish(t.Context(), last.Subject, data); err != nil {
			t.Fatal(err)
		}
	}
	replica.start()
	replica.awaitLog("checksum is wrong")
	replica.want("right", "get", "k")
	if dump := mustRun(t, "binlog", broker.url+"/main"); !strings.Contains(dump, `set kv "k" = "right"`) || !strings.Contains(dump, "DAMAGED") {
		t.Errorf("binlog printed:\n%s", dump)
	}
	master.start()
	replica.mustEqual(master)
	replica.want("wrong", "get", "k")
}

func TestReplicaHidesAnExpiredKeyWithoutItsMaster(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)
	master.do("setx", "k", "v", "3")
	at := replica.awaitSync(master).Position
	master.kill()
	replica.awaitReply("0", "exists", "k")
	replica.want("", "scan", "", "", "10")
	if now := replica.status().Position; now != at {
		t.Errorf("the replica has moved from %v to %v by itself", at, now)
	}
}

// A key's deadline is extended while the replica is down. The key "witness" keeps the old deadline, so its
// expiry shows when that has passed.
func TestRenewedKeyLivesOnARestartedReplica(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)
	master.do("setx", "k", "v", "5")
	master.do("setx", "witness", "v", "5")
	replica.awaitSync(master)
	replica.kill()
	master.want("1", "expire", "k", "1000")
	replica.start()
	replica.awaitReply("0", "exists", "witness")
	replica.mustEqual(master)
	replica.want("v", "get", "k")
	if ttl, _ := strconv.Atoi(replica.do("ttl", "k")); ttl < 800 {
		t.Errorf("the key has %d s left on the replica", ttl)
	}
}

func TestFlushdbReachesRunningAndStoppedReplicas(t *testing.T) {
	t.Parallel()
	master := startNode(t, "--retention", "1MiB")
	testkit.Fill(t, master.client(), 3000)
	attached := startNode(t, "--replica-of", master.feed)
	inactive := startNode(t, "--replica-of", master.feed)
	attached.awaitSync(master)
	inactive.awaitSync(master)
	inactive.stop()
	master.do("flushdb")
	attached.mustEqual(master)
	overflowRetention(master)
	inactive.start()
	inactive.mustEqual(master)
	if diff := inactive.contents().Diff(testkit.Contents{}); diff != "" {
		t.Errorf("after flushdb, %s", diff)
	}
}
