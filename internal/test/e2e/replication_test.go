package e2e

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// These tests check that a replica follows its master's feed through kills, broker outages, and large or
// damaged messages.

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
	dump := mustRun(t, "binlog", broker.url+"/main")
	if !strings.Contains(dump, `set kv "k" = "right"`) || !strings.Contains(dump, "DAMAGED") {
		t.Errorf("binlog printed:\n%s", dump)
	}

	master.start()
	replica.mustEqual(master)
	replica.want("wrong", "get", "k")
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
