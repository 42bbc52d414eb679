package e2e

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/source"
)

// This file runs the tail and sink commands, and waits for them through their master's status.

// startConsumer starts the tail or sink command, with the given --name. Its standard output goes to out,
// or is discarded if out is nil.
func startConsumer(t testing.TB, out *os.File, name string, args ...string) *process {
	t.Helper()
	p := &process{path: binary, args: append(slices.Clone(args), "--name", name), done: make(chan struct{})}
	p.registerCleanup(t)
	p.cmd = exec.Command(p.path, p.args...)
	p.cmd.Stderr = &p.log
	if out != nil {
		p.cmd.Stdout = out
	}

	if err := p.cmd.Start(); err != nil {
		close(p.done)
		t.Fatal(err)
	}

	go func() {
		_ = p.cmd.Wait() // Callers read the exit status from cmd.ProcessState.
		close(p.done)
	}()
	return p
}

// launchConsumerWith starts the tail or sink command of the given build, with its standard output going to
// events. Unlike with startConsumer, the output survives a restart by launch.
func launchConsumerWith(t *testing.T, program string, events *outputBuffer, name string, args ...string) *process {
	t.Helper()
	p := &process{path: program, args: append(slices.Clone(args), "--name", name), stdout: events}
	p.registerCleanup(t)
	p.launch()
	return p
}

// awaitConsumer waits until the node lists a sink with the given name whose status satisfies ok.
func (n *node) awaitConsumer(name string, ok func(source.SinkStatus) bool) {
	n.t.Helper()
	n.await("the consumer "+name+" as wanted", func(s daemon.Status) bool {
		return slices.ContainsFunc(s.Sinks, func(status source.SinkStatus) bool {
			return status.Name == name && ok(status)
		})
	})
}

// awaitConsumerSync waits until the named sink reports SYNC at or beyond the node's current position.
func (n *node) awaitConsumerSync(name string) {
	n.t.Helper()
	at := n.status().Position
	n.awaitConsumer(name, func(status source.SinkStatus) bool {
		return status.State == "SYNC" && status.Position.Seq >= at.Seq
	})
}

// eventsPipe returns a pipe that is closed when the test ends.
func eventsPipe(t testing.TB) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		r.Close()
		w.Close()
	})
	return r, w
}
