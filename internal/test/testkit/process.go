package testkit

import (
	"context"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const (
	startTimeout      = time.Minute
	startPollInterval = 10 * time.Millisecond
)

// serverProcess is a running SSDB or Redis.
type serverProcess struct {
	name string
	cmd  *exec.Cmd
	// output may be read only after exited is closed.
	output strings.Builder
	exited chan struct{}
}

// startServerProcess starts cmd. name is what failure messages call the server.
func startServerProcess(t testing.TB, name string, cmd *exec.Cmd) *serverProcess {
	t.Helper()
	p := &serverProcess{name: name, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout = &p.output
	cmd.Stderr = &p.output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	return p
}

// waitUntilReady calls probe until it succeeds. The test fails if the process
// exits first, or if startTimeout passes.
func (p *serverProcess) waitUntilReady(t testing.TB, probe func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		err := probe(ctx)
		if err == nil {
			return
		}
		select {
		case <-p.exited:
			t.Fatalf("%s exited while starting:\n%s", p.name, p.output.String())
		case <-ctx.Done():
			t.Fatalf("%s does not answer: %v", p.name, err)
		case <-time.After(startPollInterval):
		}
	}
}

// kill ends the process at once, and waits until it has exited.
func (p *serverProcess) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}
