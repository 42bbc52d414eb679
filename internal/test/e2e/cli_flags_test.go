package e2e

import (
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests check how the command treats environment variables, repeated flags and SIGHUP.

func TestUnknownVariablesGetAWarning(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.env = []string{
		"SSDBJET_REPLICAOF=nats://user:s3cret@127.0.0.1:1/main", "ssdbjet_http=127.0.0.1:1", "SSDBJET_PORT=8888",
		// Other subcommands read these variables, so they cause no warning.
		"SSDBJET_ADDR=127.0.0.1:1", "SSDBJET_UNTIL_SYNCED=true",
		// Kubernetes sets these for services named ssdbjet and ssdbjet-master. They cause no warning
		// either.
		"SSDBJET_SERVICE_HOST=127.0.0.1", "SSDBJET_SERVICE_PORT=8888", "SSDBJET_SERVICE_PORT_HTTP=80",
		"SSDBJET_PORT_8888_TCP=tcp://127.0.0.1:8888",
		"SSDBJET_PORT_8888_TCP_PROTO=tcp",
		"SSDBJET_PORT_8888_TCP_PORT=8888",
		"SSDBJET_PORT_8888_TCP_ADDR=127.0.0.1",
		"SSDBJET_MASTER_PORT=tcp://127.0.0.1:8888",
		"SSDBJET_MASTER_SERVICE_HOST=127.0.0.1",
	}

	n.start()
	log := n.log.String()
	for _, want := range []string{
		"name=SSDBJET_REPLICAOF nearest=SSDBJET_REPLICA_OF",
		"name=ssdbjet_http nearest=SSDBJET_HTTP\n",
		"name=SSDBJET_PORT ",
	} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %q", want)
		}
	}

	if strings.Count(log, "nearest=") != 3 || strings.Contains(log, "s3cret") {
		t.Error("the log has a false alarm, or a variable's value")
	}
}

// wantPasswords fails the test unless the node accepts the first list of passwords and refuses the second.
func wantPasswords(t *testing.T, n *node, taken, refused []string) {
	t.Helper()
	for _, password := range taken {
		mustRun(t, "status", "--addr", n.addr, "--auth", password)
	}
	for _, password := range refused {
		mustFail(t, "does not take this password", "status", "--addr", n.addr, "--auth", password)
	}
}

// Passwords may come from repeated flags, from files or from the environment. Spaces and commas are part
// of a password, and a flag overrides the environment.
func TestEveryGivenPasswordIsAccepted(t *testing.T) {
	t.Parallel()
	const withSpaces = " two words, and a comma "
	flags := newNode(t, "--auth", "first", "--auth", withSpaces)
	flags.env = []string{"SSDBJET_AUTH=overridden"}
	flags.start()
	wantPasswords(t, flags, []string{"first", withSpaces}, []string{"overridden", "two", strings.TrimSpace(withSpaces)})

	files := startNode(t, "--auth-file", writeFile(t, "one, two", "\r\nfirst\r\n  \r\n"),
		"--auth-file", writeFile(t, "other", withSpaces+"\r\n"))
	wantPasswords(t, files, []string{"first", withSpaces}, nil)
	if strings.Count(files.log.String(), "ends with a space") != 1 {
		t.Error("the log should warn of the spaces in one file")
	}

	variable := newNode(t)
	variable.env = []string{"SSDBJET_AUTH=" + withSpaces}
	variable.start()
	wantPasswords(t, variable, []string{withSpaces}, []string{"two", " two words"})
}

func TestValuesThatAreIgnoredGetAWarning(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--feed", "dropped", "--feed=main", "--ack", "local", "--ack", "local",
		"--allow", "127.0.0.1", "--allow", "::1",
		"--auth", "s3cret", "--auth-file", writeFile(t, "password", "right"))
	log := n.log.String()
	if strings.Count(log, "flag=--") != 2 || !strings.Contains(log, "flag=--feed") ||
		!strings.Contains(log, "flag=--auth") || strings.Contains(log, "s3cret") {
		t.Error("the log should warn of --feed and --auth, without their values")
	}
	wantPasswords(t, n, []string{"right"}, []string{"s3cret"})

	_, log, _ = run(t, "tail", n.feed, "--until-synced", "--match", "a*", "--match", "b*")
	if !strings.Contains(log, "flag=--match") {
		t.Errorf("tail logged %s", log)
	}
}

func TestSIGHUPFailsTailButStopsNoService(t *testing.T) {
	t.Parallel()
	if signal.Ignored(syscall.SIGHUP) {
		// Under nohup the signal is ignored, and child processes would inherit that. A handler is not
		// inherited, so installing one gives them the default behaviour.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}

	master := startNode(t)
	sink := startConsumer(t, nil, "sink", "sink", master.feed, "--to", "nats://"+master.natsAddr+"/events")
	tail := startConsumer(t, nil, "tail", "tail", master.feed)
	master.awaitConsumerSync("sink")
	master.awaitConsumerSync("tail")

	tail.signal(syscall.SIGHUP)
	testkit.Eventually(t, func() string { return testkit.Unless(!tail.running(), "tail outlives its terminal") })
	if status := tail.cmd.ProcessState.ExitCode(); status != 1 {
		t.Fatalf("tail ended with status %d", status)
	}

	for _, service := range []*process{sink, &master.process} {
		service.signal(syscall.SIGHUP)
		service.awaitLog("SIGHUP")
	}

	master.do("set", "k", "v")
	master.awaitConsumerSync("sink")
	sink.stop()
	master.stop()
}
