package e2e

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/broker"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// binary is the path of the ssdbjet command, which TestMain builds once for all tests.
var binary string

// brokerEnv names the environment variable that makes the test binary run as a NATS server. That gives
// each broker a process of its own, which a test can kill. The value is three lines: the data folder, the
// listen address and the configuration file.
const brokerEnv = "E2E_BROKER"

func TestMain(m *testing.M) {
	if options := os.Getenv(brokerEnv); options != "" {
		os.Exit(runBroker(options))
	}
	os.Exit(buildAndRun(m))
}

func buildAndRun(m *testing.M) int {
	// These tests mostly wait, so more of them run at once than there are cores. This is only a default: a
	// -parallel flag on the command line overrides it.
	_ = flag.Set("test.parallel", "6") // The testing package defines this flag.
	flag.Parse()
	dir, err := os.MkdirTemp("", "ssdbjet-e2e")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "ssdbjet")
	if out, err := exec.Command("go", slices.Concat([]string{"build"}, buildFlags, []string{"-o", binary, "../../../cmd/ssdbjet"})...).CombinedOutput(); err != nil {
		fmt.Printf("cannot build ssdbjet: %v\n%s", err, out)
		return 1
	}
	return m.Run()
}

// runBroker serves NATS until SIGTERM, and returns an exit status. encoded is the value of brokerEnv.
func runBroker(encoded string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	parts := strings.Split(encoded, "\n")
	b, err := broker.Start(broker.Options{Dir: parts[0], Listen: parts[1], ConfigFile: parts[2], Logger: slog.Default()})
	if err != nil {
		fmt.Println(err)
		return 1
	}
	fmt.Println("msg=ready")
	<-ctx.Done()
	b.Close()
	return 0
}

// scaled returns the size of a workload: full, or a tenth of it with -short.
func scaled(full int) int {
	if testing.Short() {
		return full / 10
	}
	return full
}

// outputBuffer collects what a process prints. A test may read it while the process writes.
type outputBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *outputBuffer) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *outputBuffer) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// process is a child process that a test can stop, kill and start again.
type process struct {
	t    testing.TB
	path string
	args []string
	env  []string
	// stdout receives the standard output if it is not nil. Otherwise log receives both streams.
	stdout io.Writer
	log    outputBuffer
	cmd    *exec.Cmd
	done   chan struct{}
}

// registerCleanup kills the process when the test ends. It fails the test if the log shows a panic or a
// data race, and prints the end of the log if the test has failed.
func (p *process) registerCleanup(t testing.TB) {
	p.t = t
	t.Cleanup(func() {
		p.kill()
		log := p.log.String()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "\ngoroutine ") {
			t.Error("a process has crashed or raced")
		}
		if t.Failed() {
			t.Logf("%q printed:\n%s", p.args, log[max(0, len(log)-12000):])
		}
	})
}

// launch starts the process with its current path and arguments, and does not wait for it.
func (p *process) launch() {
	p.t.Helper()
	cmd := exec.Command(p.path, p.args...)
	done := make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.Env = &p.log, &p.log, append(os.Environ(), p.env...)
	if p.stdout != nil {
		cmd.Stdout = p.stdout
	}
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.cmd = cmd
	p.done = done
	go func() {
		_ = cmd.Wait() // Callers read the exit status from cmd.ProcessState.
		close(done)
	}()
}

// start launches the process, and waits until it logs that it is ready. The log is kept across restarts,
// so start waits for one more such line than there was before.
func (p *process) start() {
	p.t.Helper()
	before := strings.Count(p.log.String(), "msg=ready")
	p.launch()
	testkit.Eventually(p.t, func() string {
		if !p.running() {
			p.t.Fatalf("%q ended at its start", p.args)
		}
		return testkit.Unless(strings.Count(p.log.String(), "msg=ready") > before, "%q is not ready", p.args)
	})
}

func (p *process) running() bool {
	select {
	case <-p.done:
		return false
	default:
		return p.cmd != nil
	}
}

func (p *process) signal(s syscall.Signal) {
	if p.running() {
		_ = p.cmd.Process.Signal(s) // The process may have ended since the check.
	}
}

// kill sends SIGKILL, and waits until the process has ended.
func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	if p.cmd != nil {
		<-p.done
	}
}

// stop sends SIGTERM, and fails the test unless the process exits with status 0.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	testkit.Eventually(p.t, func() string { return testkit.Unless(!p.running(), "%q does not stop", p.args) })
	if code := p.cmd.ProcessState.ExitCode(); code != 0 {
		p.t.Fatalf("%q stopped with status %d", p.args, code)
	}
}

// awaitLog waits until the process has printed text, in this run or an earlier one.
func (p *process) awaitLog(text string) {
	p.t.Helper()
	testkit.Eventually(p.t, func() string { return testkit.Unless(strings.Contains(p.log.String(), text), "no %q in the log", text) })
}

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

// writeFile writes text to a file in a new temporary folder, and returns the file's path.
func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// run runs an ssdbjet command in an empty folder, and waits until it exits.
func run(t testing.TB, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	return runWith(t, binary, args...)
}

// runWith is run with another build of ssdbjet.
func runWith(t testing.TB, program string, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()
	var out, errOut strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr, cmd.Dir, cmd.WaitDelay = &out, &errOut, t.TempDir(), time.Second
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("ssdbjet %q: %v\n%s", args, err, errOut.String())
	}
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

// mustRun is run for a command that must succeed. It returns the standard output.
func mustRun(t testing.TB, args ...string) string {
	t.Helper()
	return mustRunWith(t, binary, args...)
}

// mustRunWith is mustRun with another build of ssdbjet.
func mustRunWith(t testing.TB, program string, args ...string) string {
	t.Helper()
	stdout, stderr, status := runWith(t, program, args...)
	if status != 0 {
		t.Fatalf("ssdbjet %q ended with status %d: %s", args, status, stderr)
	}
	return stdout
}

// mustFail runs a command that must fail and print exactly one line, which must contain text. It returns
// the standard error.
func mustFail(t testing.TB, text string, args ...string) string {
	t.Helper()
	_, stderr, status := run(t, args...)
	// A test may repeat a flag to override one that it always passes. The command warns about that, and
	// the warning does not count as a line.
	lines := strings.Count(stderr, "\n") - strings.Count(stderr, "this flag takes one value")
	if status == 0 || lines != 1 || !strings.Contains(stderr, text) {
		t.Errorf("ssdbjet %q ended with status %d and %q; want a failure and one line with %q", args, status, stderr, text)
	}
	return stderr
}
