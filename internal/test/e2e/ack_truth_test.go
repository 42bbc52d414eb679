package e2e

import (
	"math/rand/v2"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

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
			nats := startNATS(t, "")
			master := startNode(t, "--nats", nats.url, "--ack", "stream", "--ack-timeout", "1m", "--retention", c.retention)
			replica := startNode(t, "--nats", nats.url, "--replica-of", "main")
			master.awaitReply("1", "set", "k", "v")
			if c.maxBytes > 0 {
				limitStream(t, openJetStream(t, nats.url), c.maxBytes)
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
