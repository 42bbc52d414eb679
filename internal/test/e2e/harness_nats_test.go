package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This file starts NATS servers, and gives tests direct access to their streams.

// natsServer is a NATS server with JetStream, in a process of its own.
type natsServer struct {
	process
	dir, addr, url string
}

// newNATS returns a NATS server that has not started. config is the text of its configuration file, and
// may be empty.
func newNATS(t testing.TB, addr, config string) *natsServer {
	t.Helper()
	s := &natsServer{dir: t.TempDir(), addr: addr, url: "nats://" + addr}
	if config != "" {
		config = writeFile(t, "nats.conf", config)
	}
	s.path = os.Args[0]
	s.args = []string{"-test.run=NATS"}
	s.env = []string{brokerEnv + "=" + s.dir + "\n" + s.addr + "\n" + config}
	s.registerCleanup(t)
	return s
}

// startNATS starts a NATS server on a free port. config is as for newNATS.
func startNATS(t testing.TB, config string) *natsServer {
	t.Helper()
	s := newNATS(t, testkit.FreeAddr(t), config)
	s.start()
	return s
}

// clusterConfigs returns the configurations of three clustered NATS servers, named 0 to 2. The servers do
// not advertise each other, so a client cannot bypass a connection that a test has cut.
func clusterConfigs(t testing.TB) (configs []string) {
	routes := []string{testkit.FreeAddr(t), testkit.FreeAddr(t), testkit.FreeAddr(t)}
	for i, route := range routes {
		const config = "server_name: \"%d\"\n" +
			"cluster {name: test, listen: %q, no_advertise: true, routes: [\"nats://%s\"]}\n"
		configs = append(configs, fmt.Sprintf(config, i, route, strings.Join(routes, `", "nats://`)))
	}
	return configs
}

// brokers is one NATS server, or the servers of a NATS cluster.
type brokers []*natsServer

// startBrokers starts a NATS cluster of three servers.
func startBrokers(t testing.TB) (b brokers) {
	for _, config := range clusterConfigs(t) {
		b = append(b, startNATS(t, config))
	}
	return b
}

func (b brokers) addrs() (addrs []string) {
	for _, s := range b {
		addrs = append(addrs, s.addr)
	}
	return addrs
}

func (b brokers) url() string { return "nats://" + strings.Join(b.addrs(), ",") }

// openJetStream connects to a broker. The connection is closed when the test ends.
func openJetStream(t *testing.T, url string) jetstream.JetStream {
	t.Helper()
	nc, err := nats.Connect(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	if err != nil {
		t.Fatal(err)
	}
	return js
}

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
