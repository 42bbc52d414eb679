package natssink

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// cluster is three NATS servers with an events stream of three copies, which an
// operator made. Its testEnv is connected to the stream's leader.
type cluster struct {
	testEnv
	servers   []*testServer
	followers []*testServer
}

func startCluster(t *testing.T) cluster {
	var c cluster
	routes := []string{testkit.FreeAddr(t), testkit.FreeAddr(t), testkit.FreeAddr(t)}
	for i, route := range routes {
		config := fmt.Sprintf(
			"server_name: s%d\ncluster {name: test, listen: %q, no_advertise: true, routes: [\"nats://%s\"]}",
			i, route, strings.Join(routes, `", "nats://`))
		c.servers = append(c.servers, startServer(t, config))
	}
	js := newTestEnvAt(t, c.servers[0].ClientURL()).js
	var leader string
	testkit.Eventually(t, func() string {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		config := jetstream.StreamConfig{Name: streamName, Subjects: []string{"shop.main.>"}, Replicas: 3}
		stream, err := js.CreateStream(ctx, config)
		if err != nil {
			return err.Error()
		}
		leader = stream.CachedInfo().Cluster.Leader
		return testkit.Unless(leader != "", "the stream has no leader")
	})
	for _, s := range c.servers {
		if s.Name() == leader {
			c.testEnv = newTestEnvAt(t, s.ClientURL())
		} else {
			c.followers = append(c.followers, s)
		}
	}
	return c
}

// awaitReplicas waits until every server holds the stream up to a message.
func (c cluster) awaitReplicas(last uint64) {
	c.Helper()
	for _, s := range c.servers {
		testkit.Eventually(c, func() string {
			info, err := s.Jsz(nil)
			if err != nil {
				return err.Error()
			}
			return testkit.Unless(info.Messages == last, "%s holds %d of %d messages", s.Name(), info.Messages, last)
		})
	}
}

// copyMarkers is the number of messages that mark the beginning and the end of a COPY.
const copyMarkers = 2

// A follower here is a NATS server that holds a copy of the stream, and does not lead it.
func TestFollowerCatchesUpAfterCopy(t *testing.T) {
	t.Parallel()
	// EVENTS_TEST_ROWS=120000 runs this with a COPY of a realistic size.
	rows := 3000
	if text := os.Getenv("EVENTS_TEST_ROWS"); text != "" {
		rows = must(strconv.Atoi(text))
	}
	c := startCluster(t)
	target, _ := c.openTarget()
	c.followers[0].stop()
	copied := c.apply(target, eventtest.CopyBatch(numberedRows(rows, 100)...))
	c.followers[0].start(t)
	c.apply(target, eventtest.CommitBatch(copied, kv("a", "1"), kv("b", "2"), kv("c", "3")))
	c.awaitReplicas(uint64(rows) + copyMarkers + 3)

	// No message may have this header. Each replica checks it separately, and stops for
	// good if it does not match.
	stream := must(c.js.Stream(t.Context(), streamName))
	for seq := uint64(1); seq < 10; seq++ {
		header := must(stream.GetMsg(t.Context(), seq)).Header
		if header.Get(jetstream.ExpectedLastMsgIDHeader) != "" {
			t.Fatalf("message %d has the headers %v", seq, header)
		}
	}
}

func TestOverlappingSinksOnACluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	one, _ := c.openTarget()
	late, _ := c.openTarget()
	first := c.apply(one, eventtest.CopyBatch(kv("deleted", "1")))

	const firstCopyMessages = 1 + copyMarkers

	// The stream now has three messages that late has not seen. If NATS checked each of its
	// messages alone, the fourth would expect the right number, and would be stored.
	other := eventtest.CopyBatch(numberedRows(40, 1)...)
	other.Checkpoint.Position.Seq = 4
	if err := late.Apply(t.Context(), other); err == nil {
		t.Error("a sink published after messages that it had not seen")
	}

	// Now both publish the same feed at once, and each resumes from the stream's end.
	const commits, changes = 10, 40
	feed := []binlog.Batch{first}
	for range commits {
		feed = append(feed, eventtest.CommitBatch(feed[len(feed)-1], numberedRows(changes, 1)...))
	}
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()
	var sinks sync.WaitGroup
	for _, target := range []*Target{one, late} {
		sinks.Go(func() {
			for ctx.Err() == nil {
				checkpoint, err := target.Checkpoint(ctx)
				for next := checkpoint.Position.Seq/changes + 1; err == nil && next <= commits; next++ {
					err = target.Apply(ctx, feed[next])
				}
				if err == nil {
					return
				}
			}
			t.Error("a sink never reached the feed's end")
		})
	}
	sinks.Wait()

	c.awaitReplicas(firstCopyMessages + commits*changes)
	var got, want []uint64
	for i, e := range c.eventsAfter(firstCopyMessages) {
		got = append(got, e.Seq)
		want = append(want, uint64(i)+1)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the stream holds the changes %v", got)
	}
}
