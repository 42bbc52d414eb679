package e2e

import (
	"net/http"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/syndtr/goleveldb/leveldb"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// This file collects the surface facts that need running nodes: JSON fields, routes, metrics and info
// fields.

// observeRunningNodes runs nodes in each role, and puts them in the states in
// which their optional fields and metrics appear.
func (s *surface) observeRunningNodes() {
	broker := startNATS(s.t, "")
	s.listenTo(broker)
	start := func(flags ...string) (*node, string) {
		web := testkit.FreeAddr(s.t)
		flags = append(flags, "--nats", broker.url, "--http", web, "--retention", "16MiB")
		return startNodeWith(s.t, s.program, flags...), "http://" + web
	}

	master, masterWeb := start()
	relay, relayWeb := start("--replica-of", "main", "--feed", "relayed")
	relay.awaitSync(master)

	s.observeEvents(master, broker.url)
	relay.awaitSync(master)
	s.observeTools(master, relay)
	s.observeNode("master", master, masterWeb)
	s.observeNode("replica", relay, relayWeb)

	s.await("json heartbeat .eager boolean", func() {
		writer := master.client()
		defer writer.Close()
		testkit.MustDo(s.t, writer, "set", "k", "v")
		testkit.MustDo(s.t, writer, "wait", "2", "10")
	})
	s.await("json ask .fresh boolean", func() { relay.do("catchup", "0") })

	s.observeFinding(relay, relayWeb)

	// The feed refuses a master that holds another dataset.
	foreign, _ := start()
	s.await("json heartbeat .refused boolean", func() {})
	foreign.stop()

	peer, _ := start("--feed", "west", "--mirror", "east")
	mirror, mirrorWeb := start("--feed", "east", "--mirror", "west")
	mustConverge(mirror, peer)
	s.observeNode("mirror", mirror, mirrorWeb)
	mirror.stop()
	s.await("json heartbeat .gone boolean", func() {})
	s.await("json report .gone boolean", func() {})

	sidecar, sidecarWeb := start("--feed", "side", "--upstream", "ssdb://"+master.addr)
	sidecar.awaitFollowing(sink.Sync, "")
	s.observeNode("sidecar", sidecar, sidecarWeb)
	s.observeTool("promote", "--force", "--addr", sidecar.addr)

	start("--feed", "group", "--failover")
	s.await("json lease .token string", func() {})

	// A background verification that cannot reach its source leaves its error in the status.
	relay.stop()
	relay.args = append(relay.args, "--verify-every", "10ms")
	master.stop()
	relay.start()
	s.await("json status .verify.error string", func() { s.recordJSON("status", relay.do("jet", "status")) })
}

// listenTo records the JSON messages and the events that pass through a broker.
func (s *surface) listenTo(broker *natsServer) {
	conn := openJetStream(s.t, broker.url).Conn()
	subscribe := func(subject string, handle nats.MsgHandler) {
		if _, err := conn.Subscribe(subject, handle); err != nil {
			s.t.Fatal(err)
		}
	}

	for subject, document := range map[string]string{"beat": "heartbeat", "ask": "ask", "report": "report"} {
		subscribe("ssdbjet._.*."+subject, func(msg *nats.Msg) {
			const envelopeSize = 8
			s.record("message %s begins with %q", document, msg.Data[:4])
			s.recordJSON(document, string(msg.Data[envelopeSize:]))
		})
	}

	subscribe("$KV.SSDBJET_group_lease.leader", func(msg *nats.Msg) {
		s.recordJSON("lease", string(msg.Data))
	})
	subscribe("shop.*.*", func(msg *nats.Msg) {
		s.record("event subject %s", msg.Subject)
		s.recordJSON("nats-event", string(msg.Data))
		// The other headers are publish conditions for the NATS server, and are not promised to consumers.
		for _, header := range []string{"Nats-Msg-Id", "Ssdbjet-Checkpoint"} {
			if msg.Header.Get(header) != "" {
				s.record("event header %s", header)
			}
		}
	})

	if err := conn.Flush(); err != nil {
		s.t.Fatal(err)
	}
}

// observeEvents records the events of tail and of a NATS target.
func (s *surface) observeEvents(master *node, natsURL string) {
	var events outputBuffer
	feed := natsURL + "/main"
	consumers := map[string]*process{
		"tail": launchConsumerWith(s.t, s.program, &events, "tail", "tail", feed),
		"nats": launchConsumerWith(s.t, s.program, new(outputBuffer), "nats", "sink", feed, "--to", natsURL+"/shop"),
	}

	for name := range consumers {
		master.awaitConsumerSync(name)
	}
	writeEveryOp(master, "observed")
	master.do("hset", "\xff", "field", "value")
	master.do("set", "large", strings.Repeat("x", 1<<20))
	master.do("del", "large")
	for name := range consumers {
		master.awaitConsumerSync(name)
	}

	s.recordJSON("status", master.do("jet", "status"))
	s.await("json nats-event .value_ref string", func() {})
	for _, p := range consumers {
		p.stop()
	}

	for line := range strings.Lines(events.String()) {
		s.recordJSON("event", line)
	}
}

// observeTool records what a command prints with --json.
func (s *surface) observeTool(command string, args ...string) {
	s.t.Helper()
	s.recordJSON(command, mustRunWith(s.t, s.program, append([]string{command, "--json"}, args...)...))
}

// observeTools runs the administrative commands that have a --json flag.
func (s *surface) observeTools(master, replica *node) {
	folder := s.t.TempDir()
	file := filepath.Join(folder, "backup")
	s.observeTool("status", "--addr", master.addr)
	s.observeTool("verify", "--addr", replica.addr)
	s.observeTool("backup", file, "--addr", master.addr)
	s.observeTool("restore", file, "--dir", filepath.Join(folder, "restored"))
	s.observeTool("resync", "--addr", replica.addr)
	replica.awaitSync(master)

	db, err := leveldb.OpenFile(filepath.Join(folder, "leveldb"), nil)
	if err != nil {
		s.t.Fatal(err)
	}

	if err := db.Put([]byte("key"), []byte("value"), nil); err != nil {
		s.t.Fatal(err)
	}
	if err := db.Close(); err != nil {
		s.t.Fatal(err)
	}
	s.observeTool("import", "leveldb", filepath.Join(folder, "leveldb"), "--dir", filepath.Join(folder, "imported"))
}

// observeFinding corrupts a row of a relay, and records how verify and the relay report it.
func (s *surface) observeFinding(relay *node, web string) {
	relay.do("catchup", "0")
	relay.tamperString("k", "rot")
	relay.awaitFollowing(sink.Sync, "")
	verdict, _, status := runWith(s.t, s.program, "verify", "--json", "--addr", relay.addr)
	s.recordJSON("verify", verdict)
	s.record("cli ssdbjet verify ends with status %d after a finding", status)
	relay.awaitFollowing(sink.OutOfSync, "verify")
	s.observeRoutes("unhealthy replica", web)
	s.await("json heartbeat .trouble string", func() {})
	s.await("json report .reason string", func() {})
}

var (
	redisInfoField = regexp.MustCompile(`(?m)^([a-z_]+|slave0):`)
	ssdbInfoField  = regexp.MustCompile(`(?m)^(?:([a-z_.]+)$|    ([a-z_]+) *:)`)
)

// observeNode records the HTTP routes and the info fields of a healthy node.
func (s *surface) observeNode(role string, n *node, web string) {
	n.await("good health", func(status daemon.Status) bool {
		hasFollower := role == "master" || role == "mirror"
		return status.Healthy && (!hasFollower || len(status.Sinks) > 0)
	})

	s.observeRoutes(role, web)
	info, err := redisClient(s.t, n.addr).Info(s.t.Context()).Result()
	if err != nil {
		s.t.Fatal(err)
	}

	for _, match := range redisInfoField.FindAllStringSubmatch(info, -1) {
		s.record("info resp %s", match[1])
	}
	lines := strings.Join(testkit.MustDo(s.t, n.client(), "info"), "\n")
	for _, match := range ssdbInfoField.FindAllStringSubmatch(lines, -1) {
		// A build without a version prints "devel", which looks like the name of a field.
		if field := match[1] + match[2]; field != "devel" {
			s.record("info native %s", field)
		}
	}
}

var surfaceRoutes = []string{
	"/", "/page.css", "/page.js", "/status", "/metrics", "/healthz",
	"/healthz?role=master", "/healthz?role=replica", "/healthz?role=sidecar", "/healthz?role=unknown",
}

// observeRoutes records each route's status code, and the content of /status and /metrics.
func (s *surface) observeRoutes(role, web string) {
	for _, route := range surfaceRoutes {
		status, body := httpGet(s.t, web+route)
		s.record("http GET %s gets %d from the %s", route, status, role)
		if status == http.StatusOK && route == "/status" {
			s.recordJSON("http-status", body)
		}
		if status == http.StatusOK && route == "/metrics" {
			s.recordMetrics(body)
		}
	}
}

var (
	metricType   = regexp.MustCompile(`(?m)^# TYPE (ssdbjet_\w+) (\w+)$`)
	metricSample = regexp.MustCompile(`(?m)^(ssdbjet_\w+)\{(.*)\} `)
	metricLabel  = regexp.MustCompile(`(\w+)="((?:[^"\\]|\\.)*)"`)
)

// recordMetrics records the name, type and labels of each metric in Prometheus's text format.
func (s *surface) recordMetrics(exposition string) {
	for _, match := range metricType.FindAllStringSubmatch(exposition, -1) {
		s.record("metric %s is a %s", match[1], match[2])
	}
	for _, sample := range metricSample.FindAllStringSubmatch(exposition, -1) {
		for _, label := range metricLabel.FindAllStringSubmatch(sample[2], -1) {
			s.record("metric %s has the label %s", sample[1], label[1])
			if label[1] == "state" || label[1] == "access" {
				s.record("metric %s has the label %s", sample[1], label[0])
			}
		}
	}
}
