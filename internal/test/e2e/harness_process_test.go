package e2e

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This file starts, signals and stops child processes, and collects their output.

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
			const maxShown = 12000
			t.Logf("%q printed:\n%s", p.args, log[max(0, len(log)-maxShown):])
		}
	})
}

// launch starts the process with its current path and arguments, and does not wait for it.
func (p *process) launch() {
	p.t.Helper()
	cmd := exec.Command(p.path, p.args...)
	done := make(chan struct{})
	cmd.Stdout = &p.log
	cmd.Stderr = &p.log
	cmd.Env = append(os.Environ(), p.env...)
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
	testkit.Eventually(p.t, func() string {
		return testkit.Unless(strings.Contains(p.log.String(), text), "no %q in the log", text)
	})
}
