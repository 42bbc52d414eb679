package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// openJetStreamAsOperator is openJetStream with connection options, and with timeouts that are long enough
// for an operator's requests on a busy machine.
func openJetStreamAsOperator(t *testing.T, url string, options ...nats.Option) jetstream.JetStream {
	t.Helper()
	nc, err := nats.Connect(url, append(options, nats.Timeout(testkit.WaitTimeout))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(testkit.WaitTimeout))
	if err != nil {
		t.Fatal(err)
	}
	return js
}

// changeStream changes the settings of the stream of the feed "main", and creates it if necessary.
func changeStream(t *testing.T, js jetstream.JetStream, change func(*jetstream.StreamConfig)) {
	t.Helper()
	config := jetstream.StreamConfig{Name: "SSDBJET_main", Subjects: []string{"ssdbjet._.main.log"}}
	if stream, err := js.Stream(t.Context(), config.Name); err == nil {
		config = stream.CachedInfo().Config
	}
	change(&config)
	if _, err := js.CreateOrUpdateStream(t.Context(), config); err != nil {
		t.Fatal(err)
	}
}

// unseededRandomValue is like randomValue, but returns different bytes in every run.
func unseededRandomValue(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data) // Read never fails.
	return string(data)
}

// awaitPublishingReason waits until the node's publisher reports a reason that contains text.
func (n *node) awaitPublishingReason(text string) {
	n.t.Helper()
	n.await("trouble with "+text, func(s daemon.Status) bool {
		return len(s.Publishing) > 0 && strings.Contains(s.Publishing[0].Reason, text)
	})
}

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
		t.Errorf("the log does not blame the certificate:\n%s", log)
	}
}
