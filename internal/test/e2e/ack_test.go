package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// mustRefuse fails the test unless the request gets an error that contains text.
func (n *node) mustRefuse(text string, args ...string) {
	n.t.Helper()
	if reply, err := n.try(args...); err == nil || !strings.Contains(err.Error(), text) {
		n.t.Fatalf("%q on %s = %v, %v; want an error with %q", args, n.addr, reply, err, text)
	}
}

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
	nats := startNATS(t, "")
	n := startNode(t, "--nats", nats.url, "--ack", "stream", "--ack-timeout", "1500ms")
	n.want("1", "incr", "n")
	nats.kill()
	n.mustRefuse("outcome of this write is unknown: JetStream did not acknowledge it within 1.5s", "incr", "n")
	// This request changes nothing, but its reply would reveal the unacknowledged write before it.
	n.mustRefuse("outcome of this write is unknown", "setnx", "n", "0")

	n.kill()
	n.start()
	n.mustRefuse("takes no writes yet: cannot reach NATS", "incr", "n")
	nats.start()
	n.awaitReply("1", "set", "k", "v")
	n.want("3", "incr", "n")
}

// A power cut loses the writes that LevelDB had not synced, and the master must get them back from the
// stream. The test imitates one by putting an older copy of the data folder back.
func TestAckStreamSurvivesAPowerCut(t *testing.T) {
	t.Parallel()
	nats := startNATS(t, "")
	n := startNode(t, "--nats", nats.url, "--ack", "stream")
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
	link := testkit.StartNetworkLink(t, master.natsAddr, 40*time.Millisecond)
	near, far := startNode(t, "--replica-of", master.feed), startNode(t, "--replica-of", "nats://"+link.Addr+"/main")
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

	link.Cut()
	far.awaitFollowing(sink.Disconnected, "")
	testkit.MustDo(t, client, "set", "waited", "alone")
	wait("1", "1", "60000")
	wait("1", "2", "200")
	far.mustRefuse("not caught up", "catchup", "200")
	link.Restore()
	wait("2", "2", "60000")
	far.want("alone", "get", "waited")
}

// BenchmarkAck measures each mode's throughput and latency for writes of 100 bytes without pipelining. The
// broker is embedded, except that "stream-x3" uses a cluster of three processes.
func BenchmarkAck(b *testing.B) {
	for _, mode := range []string{"local", "fsync", "stream", "stream-x3"} {
		b.Run(mode, func(b *testing.B) {
			args := []string{"--ack", mode}
			if mode == "stream-x3" {
				args = []string{"--ack", "stream", "--nats", startBrokers(b).url(), "--stream-replicas", "3"}
			}
			n := startNode(b, args...)
			n.awaitReply("1", "set", "k", "v")
			for _, clients := range []int{1, 50} {
				b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) { timeWrites(b, n, clients) })
			}
		})
	}
}

// timeWrites spreads b.N writes over concurrent clients, and reports their rate and latency.
func timeWrites(b *testing.B, n *node, clients int) {
	value := strings.Repeat("v", 100)
	times := make([]time.Duration, b.N)
	var next atomic.Int64
	var all sync.WaitGroup
	for range clients {
		client := n.client()
		all.Go(func() {
			defer client.Close()
			for i := next.Add(1) - 1; i < int64(len(times)); i = next.Add(1) - 1 {
				began := time.Now()
				reply, err := client.Do(b.Context(), "set", strconv.FormatInt(i*7919%1_000_003, 10), value)
				times[i] = time.Since(began)
				if err != nil || reply.Err() != nil {
					b.Error(err, reply.Err())
					return
				}
			}
		})
	}
	all.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "writes/s")
	slices.Sort(times)
	b.ReportMetric(float64(times[b.N/2].Microseconds()), "p50-µs")
	b.ReportMetric(float64(times[b.N*99/100].Microseconds()), "p99-µs")
	b.ReportMetric(0, "ns/op")
}
