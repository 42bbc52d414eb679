package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests run replication on brokers that have quotas, request limits or a stream that an operator
// made.

func TestReplicationKeepsToTheBrokersLimits(t *testing.T) {
	t.Parallel()
	account := func(limits string) string {
		const config = "accounts { APP { jetstream { %s }, users = [{user: app, password: secret}] } }\nno_auth_user: app"
		return fmt.Sprintf(config, limits)
	}

	for name, c := range map[string]struct {
		config string
		stream func(*jetstream.StreamConfig)
		args   []string
	}{
		"small requests":  {config: "jetstream { limits { max_request_batch: 1000, max_ack_pending: 1 } }"},
		"single messages": {config: "jetstream { limits { max_request_batch: 1 } }"},
		"a server of 1G":  {config: "jetstream { max_file: 1G }"},
		"small streams": {
			config: account("max_mem: 0, max_bytes_required: true, disk_max_stream_bytes: 100M, max_ack_pending: 1"),
		},
		"a quota of retention": {config: account("max_file: 3MB"), args: []string{"--retention", "3MiB"}},
		"an operator's stream": {stream: func(c *jetstream.StreamConfig) {
			c.ConsumerLimits = jetstream.StreamConsumerLimits{InactiveThreshold: 10 * time.Second, MaxAckPending: 1}
			c.SubjectTransform = &jetstream.SubjectTransformConfig{Source: ">", Destination: "kept.>"}
			c.Storage = jetstream.MemoryStorage
			c.FirstSeq = 1000
			c.AllowDirect = true
			c.DenyPurge = true
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := startNATS(t, c.config)
			if c.stream != nil {
				changeStream(t, openJetStreamAsOperator(t, broker.url), c.stream)
			}

			master := startNode(t, append(c.args, "--nats", broker.url)...)
			replica := startNode(t, "--nats", broker.url, "--replica-of", "main")
			replica.awaitFollowing(sink.Sync, "")
			for i := range 8 {
				master.do("set", "large", unseededRandomValue(600<<10))
				master.do("set", "round", strconv.Itoa(i))
				replica.awaitReply(strconv.Itoa(i), "get", "round")
			}
			if link := replica.mustEqual(master); link.OutOfSyncCount != 0 {
				t.Errorf("the replica had to copy again: %+v", link)
			}
		})
	}
}

// A --retention above the broker's quota prevents a new stream, and the status says so. If the stream
// exists already, the master keeps publishing and only logs a warning.
func TestARetentionBeyondTheQuotaIsNamedButStopsNoStream(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "jetstream { max_file: 100MB }")
	master := startNode(t, "--nats", broker.url, "--retention", "200MiB")
	master.awaitPublishingReason("lower --retention")

	for _, retention := range []string{"50MiB", "200MiB"} {
		master.stop()
		master.args[len(master.args)-1] = retention
		master.start()
		master.do("set", "k", retention)
		if events := mustRun(t, "tail", broker.url+"/main", "--until-synced"); !strings.Contains(events, retention) {
			t.Errorf("with a retention of %s the feed holds %s", retention, events)
		}
	}
	master.awaitLog("refuses a size of 200 MiB for --retention")
}

func TestAStreamWithTooFewCopiesAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	changeStream(t, openJetStreamAsOperator(t, broker.url), func(c *jetstream.StreamConfig) {
		c.Storage = jetstream.MemoryStorage
	})
	master := startNode(t, "--nats", broker.url, "--ack", "stream", "--stream-replicas", "3")
	if _, err := master.try("set", "k", "v"); err == nil {
		t.Fatal("the write was acknowledged")
	}
	master.awaitPublishingReason("num_replicas: 1")
	master.awaitPublishingReason("storage: memory")
}
