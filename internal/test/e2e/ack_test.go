package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check what an acknowledged write guarantees in each --ack mode, and with `wait` and
// `catchup`.

func TestAckModesSurviveAKill(t *testing.T) {
	t.Parallel()
	mustFail(t, "--ack is local, fsync or stream", "serve", "--ack", "quorum")
	for _, mode := range []string{"local", "fsync", "stream"} {
		n := startNode(t, "--ack", mode)
		for i := range 20 {
			n.want(fmt.Sprint(i+1), "incr", "n")
			if s := n.status(); mode == "stream" && s.Publishing[0].Published != s.Position {
				t.Fatalf("a reply came at %v, with the stream at %v", s.Position, s.Publishing[0].Published)
			}
		}
		n.kill()
		n.start()
		n.want("21", "incr", "n")
		n.kill()
	}
}

// With --ack stream and no broker, a running master reports an unknown outcome, and a restarted one
// refuses writes outright. The write with the unknown outcome was stored, and is kept.
func TestAckStreamWithoutABroker(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	n := startNode(t, "--nats", broker.url, "--ack", "stream", "--ack-timeout", "1500ms")
	n.want("1", "incr", "n")

	broker.kill()
	n.mustRefuse("outcome of this write is unknown: JetStream did not acknowledge it within 1.5s", "incr", "n")

	// This request changes nothing, but its reply would reveal the unacknowledged write before it.
	n.mustRefuse("outcome of this write is unknown", "setnx", "n", "0")

	n.kill()
	n.start()
	n.mustRefuse("takes no writes yet: cannot reach NATS", "incr", "n")
	broker.start()
	n.awaitReply("1", "set", "k", "v")
	n.want("3", "incr", "n")
}

// A power cut loses the writes that LevelDB had not synced, and the master must get them back from the
// stream. The test imitates one by putting an older copy of the data folder back.
func TestAckStreamSurvivesAPowerCut(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	n := startNode(t, "--nats", broker.url, "--ack", "stream")

	// The master fetches the small loss message by message, and the large one through a consumer.
	total := 0
	for _, lost := range []int{10, scaled(600)} {
		n.signal(syscall.SIGSTOP)
		disk := t.TempDir()
		if err := os.CopyFS(disk, os.DirFS(n.dir)); err != nil {
			t.Fatal(err)
		}

		n.signal(syscall.SIGCONT)
		client := n.client()
		for range lost {
			testkit.MustDo(t, client, "incr", "n")
		}

		n.kill()
		if err := os.RemoveAll(n.dir); err != nil {
			t.Fatal(err)
		}

		if err := os.Rename(disk, n.dir); err != nil {
			t.Fatal(err)
		}
		n.start()
		total += lost
		n.awaitReply(fmt.Sprint(total), "incr", "n", "0")
	}
}

// A write is readable on a distant replica after `wait` on the master has counted it, or after `catchup`
// on the replica. Neither command succeeds for a replica that is cut off.
func TestWaitAndCatchupMakeAQuorum(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	network := testkit.StartNetworkProxy(t, master.natsAddr, 40*time.Millisecond)
	near := startNode(t, "--replica-of", master.feed)
	far := startNode(t, "--replica-of", "nats://"+network.Addr+"/main")
	near.awaitSync(master)
	far.awaitSync(master)

	client := master.client()
	wait := func(want, replicas, millis string) {
		t.Helper()
		if got := testkit.MustDo(t, client, "wait", replicas, millis)[0]; got != want {
			t.Fatalf("wait %s %s = %s, want %s", replicas, millis, got, want)
		}
	}

	for i := range 5 {
		testkit.MustDo(t, client, "set", "waited", fmt.Sprint(i))
		wait("2", "2", "60000")
		far.want(fmt.Sprint(i), "get", "waited")

		master.do("set", "caught", fmt.Sprint(i))
		far.do("catchup", "60000")
		far.want(fmt.Sprint(i), "get", "caught")
	}

	wait("2", "3", "100")

	network.Cut()
	far.awaitFollowing(sink.Disconnected, "")
	testkit.MustDo(t, client, "set", "waited", "alone")
	wait("1", "1", "60000")
	wait("1", "2", "200")
	far.mustRefuse("not caught up", "catchup", "200")

	network.Restore()
	wait("2", "2", "60000")
	far.want("alone", "get", "waited")
}

func TestWriteThatTheStreamCannotHoldIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		retention string
		maxBytes  int64
		size      int
	}{
		"larger than --retention":          {retention: "1MiB", size: 3 << 20},
		"larger than the stream, in parts": {retention: "64MiB", maxBytes: 1 << 20, size: 3 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := startNATS(t, "")
			master := startNode(t, "--nats", broker.url, "--ack", "stream", "--ack-timeout", "1m",
				"--retention", c.retention)
			replica := startNode(t, "--nats", broker.url, "--replica-of", "main")
			master.awaitReply("1", "set", "k", "v")

			if c.maxBytes > 0 {
				limitStream(t, openJetStream(t, broker.url), c.maxBytes)
			}

			master.mustRefuse("--retention", "set", "large", randomValue(rand.New(rand.NewPCG(7, 7)), c.size))
			// Later writes must succeed, whether or not they change anything.
			master.do("del", "absent")
			master.do("set", "k", "w")
			replica.mustEqual(master)
		})
	}
}

// limitStream sets the size limit of the stream of the feed "main".
func limitStream(t *testing.T, js jetstream.JetStream, maxBytes int64) {
	t.Helper()
	stream, err := js.Stream(t.Context(), "SSDBJET_main")
	if err != nil {
		t.Fatal(err)
	}
	config := stream.CachedInfo().Config
	config.MaxBytes = maxBytes
	if _, err := js.UpdateStream(t.Context(), config); err != nil {
		t.Fatal(err)
	}
}
