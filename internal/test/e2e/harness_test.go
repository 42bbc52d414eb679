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

// binary is the ssdbjet command, built once for all tests.
var binary string

// brokerEnv makes the test binary a NATS server, so that a test can kill one.
const brokerEnv = "E2E_BROKER"

func TestMain(m *testing.M) {
	if options := os.Getenv(brokerEnv); options != "" {
		os.Exit(runBroker(options))
	}
	os.Exit(buildAndRun(m))
}

func buildAndRun(m *testing.M) int {
	// These tests mostly wait, so more run at once than there are cores.
	_ = flag.Set("test.parallel", "6") // the flag exists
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

// scaled returns full, or a tenth of it with -short.
func scaled(full int) int {
	if testing.Short() {
		return full / 10
	}
	return full
}

// outputBuffer is what a process has printed.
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

// process is a server that a test can stop, kill and start again.
type process struct {
	t    testing.TB
	path string
	args []string
	env  []string
	// stdout takes the standard output in place of log, if it is not nil.
	stdout io.Writer
	log    outputBuffer
	cmd    *exec.Cmd
	done   chan struct{}
}

// registerCleanup ends the process with the test, and shows its log if that has failed.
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

// launch starts the process with its path and arguments as they now are.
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
		_ = cmd.Wait() // stop reads the exit status
		close(done)
	}()
}

// start launches the process, and waits until it is ready.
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
		_ = p.cmd.Process.Signal(s) // it may have ended since
	}
}

// kill is kill -9.
func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	if p.cmd != nil {
		<-p.done
	}
}

// stop sends SIGTERM, and wants a clean exit.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	testkit.Eventually(p.t, func() string { return testkit.Unless(!p.running(), "%q does not stop", p.args) })
	if code := p.cmd.ProcessState.ExitCode(); code != 0 {
		p.t.Fatalf("%q stopped with status %d", p.args, code)
	}
}

// awaitLog waits until the process has printed text.
func (p *process) awaitLog(text string) {
	p.t.Helper()
	testkit.Eventually(p.t, func() string { return testkit.Unless(strings.Contains(p.log.String(), text), "no %q in the log", text) })
}

// natsServer is a NATS server with JetStream, in a process of its own.
type natsServer struct {
	process
	dir, addr, url string
}

// newNATS returns one that has not started, with config as its configuration file
// if that is not empty.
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

// startNATS starts one on a free port.
func startNATS(t testing.TB, config string) *natsServer {
	t.Helper()
	s := newNATS(t, testkit.FreeAddr(t), config)
	s.start()
	return s
}

func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// run runs an ssdbjet command to its end.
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

// mustFail is run for a command that must fail with one line that holds text.
func mustFail(t testing.TB, text string, args ...string) string {
	t.Helper()
	_, stderr, status := run(t, args...)
	// A test may override a flag that it always gives, which earns a warning.
	lines := strings.Count(stderr, "\n") - strings.Count(stderr, "this flag takes one value")
	if status == 0 || lines != 1 || !strings.Contains(stderr, text) {
		t.Errorf("ssdbjet %q ended with status %d and %q; want a failure and one line with %q", args, status, stderr, text)
	}
	return stderr
}
