package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests run nodes against brokers with unsuitable streams, with accounts, or with TLS.

// A stream with interest retention and no consumer acknowledges each message and then drops it.
func TestNoWriteIsAcknowledgedByAStreamThatKeepsNothing(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	js := openJetStreamAsOperator(t, broker.url)
	changeStream(t, js, func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy })
	master := startNode(t, "--nats", broker.url, "--ack", "stream")
	if _, err := master.try("set", "k", "v"); err == nil {
		t.Fatal("the write was acknowledged")
	}

	master.awaitPublishingReason("retention: interest")

	changeStream(t, js, func(c *jetstream.StreamConfig) { c.Retention = jetstream.LimitsPolicy })
	master.awaitReply("1", "set", "k", "v")

	// The master must also notice the change while it is busy. It is never idle here, so nothing else
	// prompts it to inspect the stream.
	changeStream(t, js, func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy })
	testkit.Eventually(t, func() string {
		_, err := master.try("set", "k", "v")
		return testkit.Unless(err != nil, "writes are still acknowledged")
	})
	master.awaitPublishingReason("retention: interest")
}

func TestAnEmbeddedBrokerWithAccountsCarriesTheFeed(t *testing.T) {
	t.Parallel()
	const system = "$SYS { users = [{user: admin, password: secret}] }"
	for _, accounts := range []string{
		"APP { jetstream: enabled, users = [{user: app, password: secret}] }",
		"OTHER { jetstream: enabled }, SSDBJET { jetstream: enabled, users = [{user: app, password: secret}] }",
	} {
		master := startNode(t, "--nats-config", writeFile(t, "nats.conf", "accounts { "+system+", "+accounts+" }"))
		master.do("set", "k", "v")
		replica := startNode(t, "--replica-of", "nats://app:secret@"+master.natsAddr+"/main")
		replica.mustEqual(master)
		replica.awaitLog("--nats-listen has no effect")
	}
}

func TestATLSFailureIsNamedInTheFirstWarning(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	broker := startNATS(t, fmt.Sprintf("tls { cert_file: %q, key_file: %q, timeout: 30 }", cert, key))
	replica := startNode(t, "--replica-of", "tls://"+broker.addr+"/main")
	replica.awaitLog("cannot reach NATS")
	if log := replica.log.String(); !strings.Contains(log, "certificate") || !strings.Contains(log, "?ca=") {
		t.Errorf("the log does not name the certificate:\n%s", log)
	}
}
