package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
	"github.com/ssdbjet/ssdbjet/source"
)

// These tests check the events that the tail and sink commands deliver to a file, to NATS and to Redis.

// checkConsumerSurvivesKills runs the tail or sink command under writes. It kills the command during COPY
// and in SYNC, and later makes it miss changes. After each phase the consumer's rows, which the function
// rows returns, must equal the master's. It returns the master.
func checkConsumerSurvivesKills(
	t *testing.T, out *os.File, rows func() []sinktest.Row, command string, flags ...string,
) *node {
	keys := max(scaled(4000), 1000)
	master := startNode(t, "--sync-speed", strconv.Itoa(keys*10), "--retention", "1MiB")
	testkit.Fill(t, master.client(), keys)
	master.do("hset", "\xff\x00", "\xfe\n", "\x80\r\n")
	master.do("setx", "timed\xff", "\x00\xff", "10000")
	rng := rand.New(rand.NewPCG(6, 6))
	sent := 0
	stopWrites := testkit.StartWriteLoad(t, master.client(), func() []string {
		sent++
		if sent > 2*keys {
			return []string{"qfront", "aa"} // More writes would slow the test on a fast machine.
		}
		return testkit.RandomWrite(rng, keys)
	})

	args := append([]string{command, master.feed}, flags...)
	for i, state := range []string{"COPY", "COPY", "SYNC"} {
		name := fmt.Sprint("run", i)
		p := startConsumer(t, out, name, args...)
		master.awaitConsumer(name, func(status source.SinkStatus) bool {
			return status.State == state || status.State == "SYNC"
		})
		p.kill()
	}

	equal := func(name string) {
		p := startConsumer(t, out, name, args...)
		stopWrites()
		master.awaitConsumerSync(name)
		p.stop()
		got := rows()
		if diff := eventtest.RowContents(got).Diff(master.contents()); diff != "" {
			t.Fatalf("%s: %s", name, diff)
		}
		if !slices.ContainsFunc(got, func(r sinktest.Row) bool { return r.Key == "timed\xff" && r.Deadline > 0 }) {
			t.Error("a deadline is lost")
		}
	}

	equal("after kills")
	master.do("hclear", "hash")
	master.do("qclear", "aa")
	master.do("zclear", "aa")
	master.do("qpop_front", "zz")
	overflowRetention(master)
	equal("after a gap")
	if sinks := master.status().Sinks; len(sinks) > 1 {
		t.Errorf("one consumer has %d lines in the status", len(sinks))
	}
	return master
}

// wantResets fails the test unless the events contain a second COPY, which the gap must have caused.
func wantResets(t *testing.T, events []eventtest.Event) {
	if n := strings.Count(fmt.Sprint(events), "reset "); n < 2 {
		t.Errorf("%d resets: the gap did not open a COPY", n)
	}
}

func TestEventsOfTailAddUpToTheMaster(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	out, err := os.OpenFile(filepath.Join(dir, "events"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()

	var events []eventtest.Event
	checkConsumerSurvivesKills(t, out, func() []sinktest.Row {
		lines, _ := os.ReadFile(out.Name())
		events = eventtest.ParseEvents(t, lines)
		return eventtest.Replay(events)
	}, "tail", "--checkpoint", filepath.Join(dir, "checkpoint"))
	wantResets(t, events)
}

func TestEventsOnNATSComeOnceAndInOrder(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	nc, err := nats.Connect(broker.url)
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()

	js, _ := jetstream.New(nc)
	var events []eventtest.Event
	checkConsumerSurvivesKills(t, nil, func() []sinktest.Row {
		reader, err := js.CreateOrUpdateConsumer(t.Context(), "EVENTS_shop", jetstream.ConsumerConfig{
			Durable:   "test",
			AckPolicy: jetstream.AckNonePolicy,
		})

		if err != nil {
			t.Fatal(err)
		}
		for goal := len(events) + int(reader.CachedInfo().NumPending); len(events) < goal; {
			batch, err := reader.Fetch(min(2000, goal-len(events)), jetstream.FetchMaxWait(testkit.WaitTimeout))
			if err != nil {
				t.Fatal(err)
			}
			for msg := range batch.Messages() {
				events = append(events, eventtest.ParseEvents(t, msg.Data())...)
			}
		}
		return eventtest.Replay(events)
	}, "sink", "--to", broker.url+"/shop")

	wantResets(t, events)
	seq := uint64(0)
	for _, e := range events {
		if e.Phase == "sync" && e.Seq <= seq {
			t.Fatalf("change %d comes after %d", e.Seq, seq)
		}
		seq = e.Seq
	}
}

// Besides surviving kills, the sink command must leave other users' keys alone, fill an emptied Redis
// again, and leave SYNC over a score that Redis cannot hold exactly.
func TestEventsKeepRedisEqual(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: testkit.StartRedis(t), ReadTimeout: testkit.WaitTimeout})
	defer client.Close()
	client.Set(t.Context(), "theirs", "v", 0)
	to := "redis://" + client.Options().Addr + "?typed=true"
	master := checkConsumerSurvivesKills(t, nil, func() []sinktest.Row {
		return eventtest.RedisRows(t, client, func(key string) (string, bool) {
			kind, name, typed := strings.Cut(key, ":")
			return name, typed && kind != "ssdbjet"
		})
	}, "sink", "--to", to)

	if client.Get(t.Context(), "theirs").Val() != "v" {
		t.Error("a foreign key is gone")
	}

	startConsumer(t, nil, "idle", "sink", master.feed, "--to", to)
	master.awaitConsumerSync("idle")
	client.FlushAll(t.Context())
	testkit.Eventually(t, func() string {
		return testkit.Unless(client.Exists(t.Context(), "kv:timed\xff").Val() == 1,
			"an emptied Redis is not filled again")
	})
	master.awaitConsumerSync("idle")

	master.do("zset", "z", "m", "9007199254740993")
	master.awaitConsumer("idle", func(status source.SinkStatus) bool {
		return status.State == "OUT_OF_SYNC" && strings.Contains(status.Reason, `zset "z" "m"`)
	})
}

// This test runs `tail --until-synced` with filters and checkpoints, and then checks the errors of tail
// and sink for bad flags.
func TestEventsExportsAndFilters(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	checkpoint := filepath.Join(t.TempDir(), "checkpoint")
	export := func(want string, flags ...string) []eventtest.Event {
		t.Helper()
		lines := mustRun(t, append([]string{"tail", master.feed, "--until-synced"}, flags...)...)
		events := eventtest.ParseEvents(t, []byte(lines))
		if got := fmt.Sprint(events); got != want {
			t.Errorf("tail %q printed %s, want %s", flags, got, want)
		}
		return events
	}

	master.do("set", "user:1", "a")
	master.do("hset", "user:2", "f", "b")
	master.do("hset", "other", "user:3", "c")
	export("[reset hset user:2 f=b set user:1=a synced]", "--match", "user:*")
	export("[reset set user:1=a synced]", "--type", "kv,queue")
	export("[]", "--from", "now", "--checkpoint", checkpoint)
	for _, value := range []string{"1", "2", "3"} {
		master.do("set", "k", value)
	}

	master.do("qpush", "q", "item")
	master.do("qpop", "q")
	events := export("[set k=1 set k=2 set k=3 qpush_back q=item qpop_front q]", "--checkpoint", checkpoint)
	s := master.status()
	push := events[3]
	pop := events[4]
	atPosition := pop.Seq == s.Position.Seq && pop.Epoch == s.Position.Epoch.String()
	if pop.Key != push.Key || !atPosition || pop.Origin != s.Node.String() || pop.Feed != "main" {
		t.Errorf("the last event is %#v at %v", pop, s.Position)
	}

	e := export("[reset set k=3 synced]", "--match", "k")[1]
	if e.Origin != s.Node.String() || e.Origin == binlog.NodeID(0).String() {
		t.Errorf("a copied row is from %s", e.Origin)
	}

	// The checkpoint does not belong to this new master's dataset.
	master = startNode(t)
	_, log, status := run(t, "tail", master.feed, "--checkpoint", checkpoint, "--until-synced", "--timeout", "1s")
	if status == 0 || !strings.Contains(log, "--replace") {
		t.Errorf("another dataset gave status %d and %s", status, log)
	}

	export("[reset synced]", "--checkpoint", checkpoint, "--replace")
	export("[reset synced]", "--checkpoint", checkpoint, "--resync")

	closedAddr := testkit.FreeAddr(t)
	for text, args := range map[string][]string{
		"--type is":         {"tail", "--type", "list"},
		"--from is":         {"tail", "--from", "start"},
		"was made with":     {"tail", "--checkpoint", checkpoint, "--type", "kv"},
		"folder must exist": {"tail", "--checkpoint", filepath.Join(t.TempDir(), "no", "checkpoint")},
		"give --to":         {"sink"},
		"subject prefix":    {"sink", "--to", "nats://u:hunter2@" + closedAddr + "/a.*"},
		"percent-encode":    {"sink", "--to", "redis://:hunter2/x@" + closedAddr},
		"that Redis runs":   {"sink", "--to", "redis://:hunter2@" + closedAddr, "--until-synced", "--timeout", "1ms"},
	} {
		log := mustFail(t, text, append(args, master.feed, "--log-level", "error")...)
		if strings.Contains(log, "hunter2") {
			t.Errorf("a password is printed: %s", log)
		}
	}
}

// Three tails follow one master: one is never read, one loses its reader, and one is healthy. Neither of
// the first two may delay the master or the third.
func TestEventsStalledReaderSlowsNobody(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	_, full := eventsPipe(t)
	r, w := eventsPipe(t)
	stalled := startConsumer(t, full, "stalled", "tail", master.feed)
	brief := startConsumer(t, w, "brief", "tail", master.feed, "--log-level", "warn")
	checkpoint := filepath.Join(t.TempDir(), "checkpoint")
	startConsumer(t, nil, "quick", "tail", master.feed, "--checkpoint", checkpoint)
	master.awaitConsumerSync("quick")
	mustFail(t, "another tail is using", "tail", master.feed, "--checkpoint", checkpoint, "--until-synced")
	master.awaitConsumerSync("stalled")
	master.awaitConsumerSync("brief")

	if line, _ := bufio.NewReader(r).ReadBytes('\n'); !bytes.Contains(line, []byte(`"reset"`)) {
		t.Errorf("the first line is %s", line)
	}
	r.Close()
	testkit.Eventually(t, func() string { return testkit.Unless(!brief.running(), "tail outlives its reader") })
	if brief.cmd.ProcessState.ExitCode() != 0 || brief.log.String() != "" {
		t.Errorf("a closed pipe gave %v and %q", brief.cmd.ProcessState, brief.log.String())
	}

	testkit.Fill(t, master.client(), 10_000)
	master.awaitConsumerSync("quick")
	master.awaitConsumer("stalled", func(status source.SinkStatus) bool {
		return status.Kind == "tail" && status.LagChanges > 10_000 && status.LagSeconds > 0
	})
	stalled.stop()
}
