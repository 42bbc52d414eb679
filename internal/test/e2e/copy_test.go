package e2e

import (
	"flag"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check COPY, by which a replica gets its first data and repairs a gap in the feed.

func TestCopyUnderWritesResumesAfterKills(t *testing.T) {
	t.Parallel()
	keys := scaled(140_000)
	rows := keys * 9 / 4
	master := startNode(t, "--sync-speed", strconv.Itoa(rows*4))
	testkit.Fill(t, master.client(), keys)
	rng := rand.New(rand.NewPCG(2, 2))
	stopWrites := testkit.StartWriteLoad(t, master.client(), func() []string { return testkit.RandomWrite(rng, keys) })

	replica := startNode(t, "--replica-of", master.feed)
	for range 2 {
		replica.awaitCopy(rows / 4)
		if _, err := replica.try("get", "key0000001"); err == nil || !strings.Contains(err.Error(), "COPY") {
			t.Fatalf("a read during the first COPY gave %v", err)
		}
		replica.kill()
		replica.start()
	}

	replica.awaitFollowing(sink.Sync, "")
	if writes := stopWrites(); writes < 100 {
		t.Fatalf("only %d writes met the COPY", writes)
	}
	link := replica.mustEqual(master)
	if link.Copy.Rows > uint64(rows)*7/10 || link.OutOfSyncCount != 0 {
		t.Errorf("the last run copied %d of %d rows and met %d gaps: it did not resume at its cursor",
			link.Copy.Rows, rows, link.OutOfSyncCount)
	}

	if _, err := replica.try("set", "k", "v"); err == nil || !strings.Contains(err.Error(), master.addr) {
		t.Errorf("a write to the replica gave %v, which does not name the master", err)
	}
}

var repairValueSize = flag.Int("heal-values", 100, "the size of the values in TestStaleReplicaIsRepairedByDigests")

// A replica is stopped while a few rows change and the stream drops its position. The second COPY compares
// digests, so it must transfer only a small share of what the first one did.
func TestStaleReplicaIsRepairedByDigests(t *testing.T) {
	t.Parallel()
	rows := 200_000
	size := *repairValueSize
	rng := rand.New(rand.NewPCG(3, 3))
	if testing.Short() {
		t.Skip("the share that a repair moves depends on the store's size")
	}

	master := startNode(t, "--retention", "4MiB")
	c := master.client()
	key := numberedKeys("key")
	setRandomValues(t, c, rng, rows, size, key)
	network := testkit.StartNetworkProxy(t, master.natsAddr, 0)
	replica := startNode(t, "--replica-of", "nats://"+network.Addr+"/main")
	replica.awaitSync(master)

	replica.stop()
	first := network.Bytes()

	picks := rng.Perm(rows)
	deleted := picks[:rows/2000]
	hot := picks[rows/2000:][:rows/200]
	for _, i := range deleted {
		testkit.MustDo(t, c, "del", key(i))
	}

	setRandomValues(t, c, rng, 6<<20/size, size, func(i int) string { return key(hot[i%len(hot)]) })
	master.awaitEmptyOutbox()

	replica.start()
	link := replica.awaitSync(master)
	repairBytes := network.Bytes() - first
	t.Logf("the first COPY moved %d bytes and the repair %d: %.1f%%",
		first, repairBytes, 100*float64(repairBytes)/float64(first))
	if link.OutOfSyncCount != 1 || repairBytes > first*15/100 {
		t.Errorf("%d gaps, and the repair moved %d bytes after a first COPY of %d",
			link.OutOfSyncCount, repairBytes, first)
	}
	replica.awaitLog("OUT_OF_SYNC")
	replica.mustEqual(master)
}

// A replica is killed during COPY, and the stream then drops changes that it has not read. Some are to
// rows that it has copied, so it must notice the gap. The others are to rows beyond its cursor, which it
// would ignore anyway.
func TestGapUnderAStalledCopyIsSeen(t *testing.T) {
	t.Parallel()
	master := startNode(t, "--retention", "1MiB", "--sync-speed", "1MiB")
	setRandomValues(t, master.client(), rand.New(rand.NewPCG(4, 4)), 3000, 1000, numberedKeys("key"))
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitCopy(300)
	replica.kill()
	master.do("set", "key0000001", "changed")
	master.do("del", "key0000002")
	overflowRetention(master)
	replica.start()
	if link := replica.mustEqual(master); link.OutOfSyncCount != 1 {
		t.Errorf("%d gaps were counted, want 1", link.OutOfSyncCount)
	}
	replica.want("changed", "get", "key0000001")
	replica.want("0", "exists", "key0000002")
}

func TestSecondCopyRemovesKeysAndDuplicatesNoQueueItems(t *testing.T) {
	t.Parallel()
	master := startNode(t, "--retention", "1MiB")
	master.do("set", "gone", "1")
	master.do("qpush", "q", "a", "b")
	master.do("zset", "z", "m", "1")
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)

	replica.stop()
	master.do("del", "gone")
	master.do("zset", "z", "m", "2")
	overflowRetention(master)
	replica.start()
	replica.mustEqual(master)
	replica.want("0", "exists", "gone")
	replica.want("a,b", "qslice", "q", "0", "-1")
	replica.want("m,2", "zscan", "z", "", "", "", "10")

	mustRun(t, "resync", "--addr", replica.addr)
	if link := replica.mustEqual(master); link.Copy.Rows != 0 {
		t.Errorf("a resync of an equal replica moved %d rows", link.Copy.Rows)
	}
}

func TestPopFromACopiedQueueDuringCopy(t *testing.T) {
	t.Parallel()
	master := startNode(t, "--sync-speed", "256KiB")
	master.do("qpush", "zz", "a", "b", "c")
	rng := rand.New(rand.NewPCG(5, 5))
	members := []string{"multi_zset", "late"}

	// Sorted sets are copied after queues, so these prolong the COPY.
	for range 4000 {
		members = append(members, randomValue(rng, 200), "1")
	}

	master.do(members...)
	replica := startNode(t, "--replica-of", master.feed)
	replica.await("a cursor past the queue", func(s daemon.Status) bool {
		return strings.HasPrefix(s.Following[0].Copy.Cursor, "zset")
	})
	master.want("a", "qpop", "zz")
	replica.mustEqual(master)
	replica.want("b,c", "qslice", "zz", "0", "-1")
}

// After a pop, a queue's first item no longer has its original index. A qset on the master must still
// change the same item on a replica that got the queue by COPY.
func TestQsetAfterPopAndCopy(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	master.do("qpush", "q", "a", "b", "c", "d")
	master.do("qpop", "q")
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)
	master.do("qset", "q", "0", "X")
	replica.mustEqual(master)
	replica.want("X,c,d", "qslice", "q", "0", "-1")
}

// A busy machine can only make COPY slower, so only the lower bound is tested.
func TestSyncSpeedLimitsCopy(t *testing.T) {
	t.Parallel()
	size := scaled(16 << 20)
	master := startNode(t, "--sync-speed", "1MiB")
	setRandomValues(t, master.client(), rand.New(rand.NewPCG(6, 6)), size>>12, 4<<10, numberedKeys("key"))
	began := time.Now()
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitFollowing(sink.Sync, "")

	took := time.Since(began)
	least := time.Duration(size) * time.Second >> 20 * 9 / 10
	t.Logf("%d bytes took %v", size, took)
	if took < least {
		t.Errorf("COPY took %v, but cannot take less than %v", took, least)
	}
}

// The only chunk takes longer than a sink waits for any single message. The sink must keep waiting while
// its parts arrive, and not request it again.
func TestSlowChunkIsWaitedFor(t *testing.T) {
	t.Parallel()
	master := startNode(t, "--sync-speed", "32KiB")
	size := scaled(400 << 10)
	master.do("set", "big", randomValue(rand.New(rand.NewPCG(7, 7)), size))
	network := testkit.StartNetworkProxy(t, master.natsAddr, 0)
	replica := startNode(t, "--replica-of", "nats://"+network.Addr+"/main")
	replica.awaitSync(master)

	// The value crosses twice: in base64 as the stream's last message, and then in the chunk.
	moved := network.Bytes()
	if moved > int64(size)*5/2+30_000 || strings.Contains(replica.log.String(), "DISCONNECTED") {
		t.Errorf("COPY of %d bytes moved %d, or was interrupted", size, moved)
	}
	replica.mustEqual(master)
}

func TestRelayServesFurtherReplicas(t *testing.T) {
	t.Parallel()
	master := startNode(t, "--retention", "1MiB")
	testkit.Fill(t, master.client(), 2000)
	relay := newNode(t, "--replica-of", master.feed, "--feed", "main")
	leaf := startNode(t, "--replica-of", relay.feed)
	leaf.awaitFollowing(sink.Disconnected, "cannot reach NATS")

	relay.start()
	leaf.mustEqual(master)

	master.do("set", "k", "through the relay")
	leaf.do("catchup")
	leaf.want("through the relay", "get", "k")
	if link := leaf.mustEqual(master); link.OutOfSyncCount != 0 {
		t.Errorf("the leaf met %d gaps", link.OutOfSyncCount)
	}

	// The relay recovers by COPY. That leaves a gap in its own feed, which the leaf must detect.
	relay.stop()
	master.do("del", "k")
	overflowRetention(master)
	relay.start()
	if link := leaf.mustEqual(master); link.OutOfSyncCount == 0 {
		t.Error("the leaf saw no gap")
	}
	if _, err := leaf.try("set", "k", "v"); err == nil || !strings.Contains(err.Error(), master.addr) {
		t.Errorf("a write to the leaf gave %v, which does not name the master", err)
	}
	master.stop()
	leaf.awaitFollowing(sink.Disconnected, "relay")
}
